"""The briefing: the facts of a session within a budget of characters, each with a pointer to check it by."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import NamedTuple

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


class _Level(NamedTuple):
    """How much detail a page has."""

    items: int  # In a list.
    characters: int  # Of a request.


DEFAULT_BUDGET = 14_000
_LEVELS = (_Level(40, 2000), _Level(20, 1000), _Level(10, 500), _Level(5, 250), _Level(2, 120), _Level(0, 60))
_ROOMY_LEVELS = 4  # The first ones, which still say enough to be worth leaving room for the conversation itself.
_CLOSING_ROOM = 260  # For the last two headings and the line on what was left out.
_EXCHANGES = 8
_EXCHANGE = 1200  # Characters of one.
_SHORT = 400  # Characters of the longest earlier prompt that is quoted.
_SUMMARY = "## Last compaction summary"
_EARLIER = "## Earlier prompts (they may hold more constraints)"


class TooSmall(ToolError):
    def __init__(self, facts: Facts, budget: int, needed: int) -> None:
        super().__init__(
            f"The briefing needs {needed:,} characters for its frame, the commands to ask about and "
            f"{counted(len(facts.constraints), 'standing constraint')}, "
            f"and the budget is {budget:,}. A constraint is never cut, so nothing was written. "
            f"Pass --budget {needed + 2000}."
        )
        self.needed = needed


def recall_command(conversation: Conversation) -> str:
    """Spelled out in full: the new session's shell may have another PATH, and another console encoding."""
    script = Path(__file__).resolve().parents[2] / "zcode_tool.py"
    return shell_line([sys.executable, "-X", "utf8", str(script), "recall", *conversation.address])


class _Page:
    def __init__(self, conversation: Conversation, facts: Facts, whole: bool, level: _Level) -> None:
        self._conversation = conversation
        self.omitted = 0  # List items.
        self.cut = 0  # Texts.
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
            if request is None:
                text = "none"
            elif heading == LATEST and request == facts.original:
                text = self.quote(request.ref, SAME, level.characters)
            else:
                text = self.quote(request.ref, request.text, level.characters)
            self.lines += ["", heading, text]
        self.lines += ["", CONSTRAINTS, *self._list(facts.constraints, len(facts.constraints))]
        self.lines += ["", "## Task board"]
        for column, claims in facts.board.items():
            self.lines += [f"### {column}", *self._list(claims, level.items)]
        self.lines += ["", FILES, *self._list(facts.files, 2 * level.items)]
        self.lines += ["", ERRORS, *self._list(facts.errors, level.items)]

    def quote(self, ref: int, text: str, room: int) -> str:
        """Later lines are quoted, so that none can pass for a heading of the briefing."""
        body = text.strip().replace("\n", "\n> ")
        if len(body) > room:
            self.cut += 1
            body = body[:room].rstrip() + " [… cut]"
        return f"{pointer(self._conversation, ref)} {body}"

    def _list(self, claims: list[Claim], most: int) -> list[str]:
        """The first `most` claims, and every risky one."""
        if not claims:
            return ["none"]
        lines = []
        for index, claim in enumerate(claims):
            if index < most or claim.risky:
                line = f"- {pointer(self._conversation, claim.ref)} {claim.text}"
                if claim.risky:
                    line += f" ({ASK_FIRST})"
                lines.append(line.replace("\n", "\n> "))
        if omitted := len(claims) - len(lines):
            self.omitted += omitted
            lines.append(f"- and {omitted} more")
        return lines

    @property
    def size(self) -> int:
        return sum(map(len, self.lines)) + len(self.lines) + _CLOSING_ROOM


def _fullest_page(conversation: Conversation, facts: Facts, whole: bool, budget: int) -> _Page:
    """One that leaves a quarter of the budget for the conversation itself, or else any that fits."""
    pages = [_Page(conversation, facts, whole, level) for level in _LEVELS]
    for page in pages[:_ROOMY_LEVELS]:
        if page.size <= budget * 0.75:
            return page
    for page in pages:
        if page.size <= budget:
            return page
    raise TooSmall(facts, budget, pages[-1].size)


def _is_spoken(entry: Entry) -> bool:
    """A prompt or a reply with words in it, and not an earlier briefing."""
    if not (is_kind(entry, PROMPT) or isinstance(entry, Step)):
        return False
    text = entry_text(entry)
    return bool(text.strip()) and not text.startswith(TITLE)


def _last_exchanges(page: _Page, spoken: list[Entry], room: int) -> list[str]:
    """The newest that fit, oldest first."""
    lines: list[str] = []
    for entry in reversed(spoken[-_EXCHANGES:]):
        if room < 140:
            break
        speaker = "Assistant" if isinstance(entry, Step) else "User"
        line = page.quote(entry.ref, f"{speaker}: {entry_text(entry)}", min(_EXCHANGE, room - 40))
        lines.insert(0, line)
        room -= len(line) + 1
    return lines


def _earlier_prompts(conversation: Conversation, entries: list[Entry], room: int) -> list[str]:
    """Constraints are found by wording, which misses some. Whatever room is left goes to the user's own words."""
    lines = []
    for prompt in messages(entries, PROMPT):
        text = entry_text(prompt)
        if len(text) > _SHORT:
            continue
        line = f"- {pointer(conversation, prompt.ref)} {' '.join(text.split())}"
        if len(line) < room:
            lines.append(line)
            room -= len(line) + 1
    return lines


def _left_out(page: _Page, unseen: int, has_summary: bool) -> str:
    gone = ["all tool output and reasoning"]
    if unseen:
        gone.append(counted(unseen, "earlier message"))
    if page.omitted:
        gone.append(counted(page.omitted, "list item"))
    if page.cut:
        gone.append(f"the end of {counted(page.cut, 'text')} marked as cut")
    if has_summary and _SUMMARY not in page.lines:
        gone.append("the last compaction summary")
    return f"Left out: {'; '.join(gone)}. `recall` has it all."


def briefing(conversation: Conversation, budget: int, entries: list[Entry] | None = None) -> str:
    """Of the whole conversation, or of its first `entries`. The same input gives the same text."""
    whole = entries is None
    if entries is None:
        entries = conversation.entries
    facts = gather(conversation, entries, whole and conversation.turn_open)
    if whole:
        facts.board["To do"] += [Claim(ref, f"Queued, never sent: {words}") for ref, words in conversation.queued]
    page = _fullest_page(conversation, facts, whole, budget)

    summary = max(messages(entries, SUMMARY), key=lambda entry: entry.ref, default=None)
    summary_room = (budget - page.size) * 3 // 5 - 40
    if summary and summary_room > 100:
        page.lines += ["", _SUMMARY, page.quote(summary.ref, entry_text(summary), summary_room)]

    spoken = [entry for entry in facts.closed if _is_spoken(entry)]
    room = budget - page.size
    recent = _last_exchanges(page, spoken, room)
    room -= sum(len(line) + 1 for line in recent)
    between = spoken[1 : len(spoken) - len(recent)]  # The first is the original request, which is on the page.
    earlier = _earlier_prompts(conversation, between, room - len(_EARLIER))
    if earlier:
        page.lines += ["", _EARLIER, *earlier]
    page.lines += ["", "## Last exchanges", *(recent or ["none"])]

    unseen = len(spoken) - len(recent) - len(earlier)
    return "\n".join([*page.lines, "", _left_out(page, unseen, summary is not None)])


def fold_summary(conversation: Conversation, entries: list[Entry], token_budget: int) -> str:
    """For turns that a move folds away. It grows to hold every constraint, and the move says if it then overflows."""
    try:
        return briefing(conversation, min(DEFAULT_BUDGET, token_budget // 2), entries)
    except TooSmall as error:
        return briefing(conversation, error.needed, entries)
