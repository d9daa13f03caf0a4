"""The briefing: the facts of a session within a budget of characters, each with a pointer to check it by."""

from __future__ import annotations

import sys
from pathlib import Path

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.text import counted, shell_line
from zcode_toolkit.handoff.facts import (
    ASK_FIRST,
    CONSTRAINTS,
    ERRORS,
    FILES,
    LATEST,
    ORIGINAL,
    SAME,
    TITLE,
    Claim,
    Facts,
    gather,
)
from zcode_toolkit.model.conversation import (
    CLIENT_NAMES,
    PROMPT,
    SUMMARY,
    Conversation,
    Entry,
    Step,
    entry_text,
    is_kind,
    messages,
    one_line,
    pointer,
)

DEFAULT_BUDGET = 14_000
_LEVELS = ((40, 2000), (20, 1000), (10, 500), (5, 250), (2, 120), (0, 60))  # Items in a list, characters of a request.
_CLOSING_ROOM = 260  # For the last two headings and the line on what was left out.
_EXCHANGE, _EXCHANGES = 1200, 8  # Characters of one, and how many.
_SHORT = 400
_EARLIER = "## Earlier prompts (they may hold more constraints)"


class TooSmall(ToolError):
    def __init__(self, facts: Facts, budget: int, needed: int) -> None:
        super().__init__(
            f"The briefing needs {needed:,} characters for its frame, the commands to ask about and "
            f"{counted(len(facts.constraints), 'standing constraint')}, "
            f"and the budget is {budget:,}. A constraint is never cut, so nothing was written. Pass --budget "
            f"{needed + 2000}."
        )
        self.needed = needed


def recall_command(conversation: Conversation) -> str:
    """Spelled out in full: the new session's shell may have another PATH, and another console encoding."""
    script = Path(__file__).resolve().parents[2] / "zcode_tool.py"
    return shell_line([sys.executable, "-X", "utf8", str(script), "recall", *conversation.address])


class _Page:
    def __init__(self, conversation: Conversation, facts: Facts, whole: bool, items: int, characters: int) -> None:
        self._conversation, self._items = conversation, items
        self.omitted = self.cut = 0
        command = recall_command(conversation)
        scope = "This continues" if whole else "The messages after this one override it. It covers only the start of"
        self.lines = [
            TITLE,
            f'{scope} the {CLIENT_NAMES[conversation.client]} session "{one_line(conversation.title, 80)}". '
            "Check a claim before you rely on it: the number in its pointer is N below.",
            f"    {command} --seq N",
            f"    {command} --search TEXT",
        ]
        for heading, request in ((ORIGINAL, facts.original), (LATEST, facts.latest)):
            repeated = heading != ORIGINAL and request is not None and request == facts.original
            text = (
                "none" if request is None else self.quote(request.ref, SAME if repeated else request.text, characters)
            )
            self.lines += ["", heading, text]
        self.lines += ["", CONSTRAINTS, *self._list(facts.constraints, len(facts.constraints)), "", "## Task board"]
        for column, claims in facts.board.items():
            self.lines += [f"### {column}", *self._list(claims, items)]
        self.lines += ["", FILES, *self._list(facts.files, 2 * items)]
        self.lines += ["", ERRORS, *self._list(facts.errors, items)]

    def quote(self, ref: int, text: str, room: int) -> str:
        """Later lines are quoted, so that none can pass for a heading of the briefing."""
        body = text.strip().replace("\n", "\n> ")
        if len(body) > room:
            self.cut += 1
            body = body[:room].rstrip() + " [… cut]"
        return f"{pointer(self._conversation, ref)} {body}"

    def _list(self, claims: list[Claim], most: int) -> list[str]:
        shown = [claim for index, claim in enumerate(claims) if index < most or claim.risky]
        self.omitted += len(claims) - len(shown)
        lines = [
            f"- {pointer(self._conversation, one.ref)} {one.text}{f' ({ASK_FIRST})' if one.risky else ''}"
            for one in shown
        ]
        lines = [line.replace("\n", "\n> ") for line in lines]
        return lines + [f"- and {len(claims) - len(shown)} more"] * (len(shown) < len(claims)) or ["none"]

    @property
    def size(self) -> int:
        return sum(map(len, self.lines)) + len(self.lines) + _CLOSING_ROOM


def briefing(conversation: Conversation, budget: int, entries: list[Entry] | None = None) -> str:
    """Of the whole conversation, or of its first `entries`. The same input gives the same text."""
    whole = entries is None
    facts = gather(conversation, conversation.entries if entries is None else entries, whole and conversation.turn_open)
    if whole:
        facts.board["To do"] += [Claim(ref, f"Queued, never sent: {words}") for ref, words in conversation.queued]
    pages = [_Page(conversation, facts, whole, *level) for level in _LEVELS]
    page = next(
        (page for share in (0.75, 1) for page in pages[: 4 if share < 1 else None] if page.size <= budget * share), None
    )
    if page is None:
        raise TooSmall(facts, budget, pages[-1].size)
    summaries = messages(conversation.entries if entries is None else entries, SUMMARY)
    summary = max(summaries, key=lambda entry: entry.ref, default=None)
    room = (budget - page.size) * 3 // 5 - 40
    if summary and room > 100:
        page.lines += ["", "## Last compaction summary", page.quote(summary.ref, entry_text(summary), room)]
    spoken = [
        one for one in facts.closed if (is_kind(one, PROMPT) or isinstance(one, Step)) and entry_text(one).strip()
    ]
    spoken = [entry for entry in spoken if not entry_text(entry).startswith(TITLE)]
    recent: list[str] = []
    room = budget - page.size
    for entry in reversed(spoken[-_EXCHANGES:]):
        if room < 140:
            break
        speaker = "Assistant" if isinstance(entry, Step) else "User"
        recent.append(page.quote(entry.ref, f"{speaker}: {entry_text(entry)}", min(_EXCHANGE, room - 40)))
        room -= len(recent[-1]) + 1
    # Constraints are found by wording, which misses some. Whatever room is left goes to the user's own words.
    earlier: list[str] = []
    room -= len(_EARLIER)
    for entry in messages(spoken[1 : len(spoken) - len(recent)], PROMPT):
        line = f"- {pointer(conversation, entry.ref)} {' '.join(entry_text(entry)[: _SHORT + 1].split())}"
        if len(entry_text(entry)) <= _SHORT and len(line) < room:
            earlier.append(line)
            room -= len(line) + 1
    page.lines += ["", _EARLIER, *earlier] if earlier else []
    page.lines += ["", "## Last exchanges", *(reversed(recent) if recent else ["none"])]
    unseen = len(spoken) - len(recent) - len(earlier)
    gone = [
        "all tool output and reasoning",
        counted(unseen, "earlier message") * bool(unseen),
        counted(page.omitted, "list item") * bool(page.omitted),
        f"the end of {counted(page.cut, 'text')} marked as cut" * bool(page.cut),
        "the last compaction summary" * bool(summary and "## Last compaction summary" not in page.lines),
    ]
    return "\n".join([*page.lines, "", f"Left out: {'; '.join(filter(None, gone))}. `recall` has it all."])


def fold_summary(conversation: Conversation, entries: list[Entry], token_budget: int) -> str:
    """For turns that a move folds away. It grows to hold every constraint, and the move says if it then overflows."""
    try:
        return briefing(conversation, min(DEFAULT_BUDGET, token_budget // 2), entries)
    except TooSmall as error:
        return briefing(conversation, error.needed, entries)
