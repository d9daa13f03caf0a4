"""One line of a briefing, and the headings under which lines stand. A later briefing reads an earlier one by these."""

from __future__ import annotations

from typing import NamedTuple

TITLE = "# Handoff briefing"
NOTE = "## Note from the user"
ORIGINAL = "## Original request"
LATEST = "## Latest request"
SAME = "(The original one.)"
STOPPED = "## Where the work stopped"
CONSTRAINTS = "## Standing constraints (among all that the user said, in their own words; later ones override)"
CONCLUSIONS = "## What the agent concluded"
BOARD = "## Task board"
FILES = "## Files changed"
GIT = "## Git, now"
ERRORS = "## Errors still open"
SUMMARY = "## Last compaction summary"
FIRST_PROMPT = (
    "Carry on from the briefing above: what is in progress first, then what is to do. Keep to its constraints."
)
ASK_FIRST = "ask before running"
LATER = "Later"


class Claim(NamedTuple):
    ref: int
    text: str
    risky: bool = False
    rank: float = 0  # Where not all fit, the highest stay.
    binding: bool = False  # It is never left out.
    follows: bool = False  # It is what the user later said of the claim before it.
