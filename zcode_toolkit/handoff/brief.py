"""The briefing: the facts of a session within a budget of characters, each with a pointer to check it by."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.secrets import masked
from zcode_toolkit.base.text import counted, shell_line
from zcode_toolkit.handoff import claims as headings
from zcode_toolkit.handoff.claims import ASK_FIRST, LATER, SAME, TITLE, Claim
from zcode_toolkit.handoff.facts import Facts, gather
from zcode_toolkit.handoff.words import runs
from zcode_toolkit.model.conversation import (
    CLIENT_NAMES,
    SUMMARY,
    Conversation,
    Entry,
    entry_text,
    messages,
    one_line,
    pointer,
)

DEFAULT_BUDGET = 14_000
_LEFT_OUT = "Left out: tool output, reasoning, pasted material, and what is counted above. `recall` has it all."
_COUNT_ROOM = len("- and 99999 more\n")
_NO_POINTER = -1


class TooSmall(ToolError):
    def __init__(self, facts: Facts, budget: int, needed: int) -> None:
        rules = sum(claim.binding and not claim.follows for claim in facts.constraints)
        super().__init__(
            f"The briefing needs {needed:,} characters for its frame, the commands to ask about and "
            f"{counted(rules, 'standing constraint')}, "
            f"and the budget is {budget:,}. A constraint is never cut, so nothing was written. "
            f"Pass --budget {needed + 2000}."
        )
        self.needed = needed


def recall_command(conversation: Conversation) -> str:
    """Spelled out in full: the new session's shell may have another PATH, and another console encoding."""
    script = Path(__file__).resolve().parents[2] / "zcode_tool.py"
    return shell_line([sys.executable, "-X", "utf8", str(script), "recall", *conversation.address])


class _Section:
    """Its lines stand in the order of its claims. They are admitted by rank, and those of equal rank in that order."""

    def __init__(
        self, conversation: Conversation, heading: str, claims: Sequence[Claim], optional: bool = False
    ) -> None:
        self.heading = heading
        self.is_shown = bool(claims) or not optional
        self._lines = [_line(conversation, claim) for claim in claims]
        self._kept = {at for at, claim in enumerate(claims) if claim.binding or claim.risky}
        self._waiting = sorted(set(range(len(claims))) - self._kept, key=lambda at: (-claims[at].rank, at))
        self._ranks = [claim.rank for claim in claims]

    @property
    def size(self) -> int:
        kept = sum(len(self._lines[at]) + 1 for at in self._kept)
        return len(self.heading) + 2 + _COUNT_ROOM + kept if self.is_shown else 0

    def admit(self, room: float, least_rank: float = 0) -> int:
        """Returns how much of the room that took."""
        used = 0
        for at in self._waiting:
            cost = len(self._lines[at]) + 1
            if at not in self._kept and used + cost <= room and self._ranks[at] >= least_rank:
                self._kept.add(at)
                used += cost
        return used

    def lines(self) -> list[str]:
        if not self.is_shown:
            return []
        left_out = len(self._lines) - len(self._kept)
        body = [self._lines[at] for at in sorted(self._kept)] + ([f"- and {left_out} more"] if left_out else [])
        gap = [] if self.heading.startswith("###") else [""]
        return [*gap, self.heading, *(body or ["none"])]


def _line(conversation: Conversation, claim: Claim) -> str:
    """Later lines are quoted, so that none can pass for a heading of the briefing."""
    where = "" if claim.ref == _NO_POINTER else f"{pointer(conversation, claim.ref)} "
    lead = f"  - {LATER} " if claim.follows else "- "
    mark = f" ({ASK_FIRST})" if claim.risky else ""
    return f"{lead}{where}{claim.text}{mark}".replace("\n", "\n> ")


def _frame(conversation: Conversation, whole: bool) -> list[str]:
    command = recall_command(conversation)
    scope = "This continues" if whole else "The messages after this one override it. It covers only the start of"
    return [
        TITLE,
        f'{scope} the {CLIENT_NAMES[conversation.client]} session "{one_line(masked(conversation.title), 80)}". '
        "Check a claim before you rely on it: the number in its pointer is N below.",
        f"    {command} --seq N",
        f"    {command} --search TEXT",
    ]


def _request(claim: Claim | None, room: int) -> list[Claim]:
    if claim is None:
        return []
    text = claim.text if len(claim.text) <= room else claim.text[:room].rstrip() + " [… cut]"
    return [Claim(claim.ref, text, binding=True)]


def _summary(conversation: Conversation, entries: list[Entry]) -> list[Claim]:
    summaries = [entry for entry in messages(entries, SUMMARY) if entry.key not in conversation.undone]
    last = max(summaries, key=lambda entry: entry.ref, default=None)
    return [Claim(last.ref, run) for run in runs(masked(entry_text(last)))] if last else []


def _sections(
    conversation: Conversation, facts: Facts, entries: list[Entry], request_room: int, note: str, git: Sequence[str]
) -> dict[str, _Section]:
    original = _request(facts.original, request_room)
    latest = _request(facts.latest, request_room)
    if facts.latest and facts.latest == facts.original:
        latest = [Claim(facts.latest.ref, SAME, binding=True)]
    shown = {claim.ref: " ".join(claim.text.split()) for claim in [*latest, *original]}
    words = [
        one for one in facts.constraints if one.binding or " ".join(one.text.split()) not in shown.get(one.ref, "")
    ]
    named = {claim.text for claim in facts.files}
    changes = [Claim(_NO_POINTER, line) for line in git if line[3:] not in named]
    always = {
        headings.ORIGINAL: original,
        headings.LATEST: latest,
        headings.STOPPED: facts.stopped,
        headings.CONSTRAINTS: words,
        **{f"### {column}": claims for column, claims in facts.board.items()},
        headings.FILES: facts.files,
        headings.ERRORS: facts.errors,
        headings.CONCLUSIONS: facts.conclusions,
    }
    notes = [Claim(_NO_POINTER, note, binding=True)] if note else []
    found = {headings.NOTE: _Section(conversation, headings.NOTE, notes, optional=True)}
    found.update((heading, _Section(conversation, heading, claims)) for heading, claims in always.items())
    for heading, claims in ((headings.GIT, changes), (headings.SUMMARY, _summary(conversation, entries))):
        found[heading] = _Section(conversation, heading, claims, optional=True)
    return found


# In this order, each section may take this share of the budget, for its claims of at least this rank.
_HELPINGS = (
    (headings.ERRORS, 0.1, 0),
    ("### In progress", 0.04, 0),
    ("### To do", 0.06, 0),
    ("### Blocked", 0.02, 0),
    (headings.STOPPED, 0.07, 0),
    (headings.GIT, 0.03, 0),
    (headings.FILES, 0.05, 0),
    (headings.CONCLUSIONS, 0.12, 0.9),
    (headings.CONSTRAINTS, 1, 0.55),
    ("### Done", 0.02, 0),
    (headings.CONCLUSIONS, 0.2, 0.7),
    (headings.CONSTRAINTS, 0.15, 0),
    (headings.SUMMARY, 0.08, 0),
    (headings.CONCLUSIONS, 1, 0.4),
    (headings.CONSTRAINTS, 1, 0),
    *(
        (heading, 1, 0)
        for heading in (headings.ERRORS, "### In progress", "### To do", "### Blocked", headings.STOPPED)
    ),
    (headings.FILES, 1, 0),
    (headings.SUMMARY, 1, 0),
    (headings.GIT, 0.05, 0),
    ("### Done", 0.05, 0),
    (headings.CONCLUSIONS, 0.1, 0.2),
)


def briefing(
    conversation: Conversation, budget: int, entries: list[Entry] | None = None, note: str = "", git: Sequence[str] = ()
) -> str:
    """Of the whole conversation, or of its first `entries`. The same input gives the same text."""
    whole = entries is None
    if entries is None:
        entries = conversation.entries
    facts = gather(conversation, entries, whole and conversation.turn_open)
    if whole:
        facts.board["To do"] += [Claim(ref, f"Queued, never sent: {masked(text)}") for ref, text in conversation.queued]
    else:
        facts.stopped = [claim for claim in facts.stopped if not claim.binding]
    frame = _frame(conversation, whole)
    for request_room in (max(60, budget // 12), 60):
        sections = _sections(conversation, facts, entries, request_room, note, git)
        needed = len("\n".join([*frame, "", headings.BOARD, "", _LEFT_OUT])) + sum(
            one.size for one in sections.values()
        )
        if needed <= budget:
            break
    else:
        raise TooSmall(facts, budget, needed)
    room = budget - needed
    for heading, share, least_rank in _HELPINGS:
        room -= sections[heading].admit(min(room, share * budget), least_rank)
    lines = frame
    for section in sections.values():
        lines += ["", headings.BOARD] if section.heading == "### Done" else []
        lines += section.lines()
    return "\n".join([*lines, "", _LEFT_OUT])


def fold_summary(conversation: Conversation, entries: list[Entry], token_budget: int) -> str:
    """For turns that a move folds away. It grows to hold every constraint, and the move says if it then overflows."""
    try:
        return briefing(conversation, min(DEFAULT_BUDGET, token_budget // 2), entries)
    except TooSmall as error:
        return briefing(conversation, error.needed, entries)
