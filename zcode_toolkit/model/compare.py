"""How two twins stand to each other."""

from __future__ import annotations

from dataclasses import dataclass, replace

from zcode_toolkit.base.jsonio import dumps
from zcode_toolkit.model.conversation import (
    NOTE,
    Block,
    Call,
    Content,
    Conversation,
    Entry,
    Message,
    Step,
    is_news,
    one_line,
    progress,
    steps,
)
from zcode_toolkit.model.marks import LOCAL, Mark, StepProgress, digest

IN_STEP, AHEAD, BEHIND, DIVERGED = "in step", "ahead", "behind", "diverged"
NOT_MOVED, UNKNOWN = "not moved", "unknown"


@dataclass
class Side:
    """What one twin has that the other lacks."""

    synced: int  # The ref of its last entry that the other has too.
    fresh: list[Entry]  # Entries after that, in reading order.
    late: list[Entry]  # What has since been added to steps that were carried unfinished.
    orphans: list[Entry]  # Its copies of entries that the other has since rewound or removed.

    @property
    def has_news(self) -> bool:
        return bool(self.late) or any(map(is_news, self.fresh))


def _copied_from(entry: Entry, other: Conversation) -> bool:
    return entry.mark is not None and entry.mark.batch.came_from(other.id)


def _is_stranded(mark: Mark, other: Conversation) -> bool:
    """Whether our copy of an entry that `other` no longer has shows that it was removed there."""
    if LOCAL in mark.flags:  # It never was there.
        return False
    if mark.progress:  # A reply that was still streaming may have been discarded and retried. That is no rewind.
        return False
    overwritten_since = other.origin is not None and other.origin.stamp > mark.batch.stamp
    return not overwritten_since


def side(one: Conversation, other: Conversation) -> Side:
    theirs = {entry.key for entry in other.entries}
    synced = max((entry.ref for entry in one.entries if entry.key in theirs), default=-1)
    fresh: list[Entry] = []
    orphans: list[Entry] = []
    for entry in one.entries:
        if entry.key in theirs:
            continue
        if entry.key in other.rewound:
            orphans.append(entry)
        elif entry.mark and _copied_from(entry, other):
            if _is_stranded(entry.mark, other):
                orphans.append(entry)
        elif entry.ref >= synced:  # Not just above it: one ZCode message can hold several steps.
            fresh.append(entry)
    return Side(synced, fresh, _late_entries(one, other), orphans)


def _late_entries(one: Conversation, other: Conversation) -> list[Entry]:
    carried: dict[str, StepProgress] = {}
    for entry in other.entries:
        if entry.mark and entry.mark.progress and _copied_from(entry, one):
            how_far = StepProgress.parse(entry.mark.progress)
            carried[how_far.key] = how_far
    return [entry for step in steps(one.entries) if step.key in carried for entry in _late(step, carried[step.key])]


def _late(step: Step, carried: StepProgress) -> list[Entry]:
    """The twin's copy of `step` stays as it is, so what it lacks is told after it.

    Say "Deploy" was carried with its call still running, and the step now reads "Deploying now." with a result. The
    twin gets a note with that result, then a step that says "ing now.".
    """
    found: list[Entry] = []
    for index, call in enumerate(step.calls[: carried.calls]):
        if carried.was_waiting(index) and call.answered:
            found.append(_late_result(step, index, call))
    now = progress(step)
    if blocks := _later_blocks(step, carried):
        found.append(replace(step, key=digest(now), blocks=blocks, usage=None))
    for entry in found:
        entry.live = step.live
        entry.local = True
        entry.amends = now
    return found


def _late_result(step: Step, index: int, call: Call) -> Message:
    outcome = "failed" if call.failed else "finished"
    asked = call.raw or dumps(call.arguments)  # They may still have been streaming at the last sync.
    intro = f"[The interrupted call above, {call.name} {one_line(asked, 300)}, has since {outcome}. Its result:]"
    content: Content = [intro, *call.result]
    return Message(digest(f"{step.key} result {index}"), call.time, step.ref, kind=NOTE, content=content)


def _later_blocks(step: Step, carried: StepProgress) -> list[Block]:
    later_calls = step.calls[carried.calls :]
    to_skip = carried.characters
    blocks: list[Block] = []
    for block in step.blocks:
        if isinstance(block, str):
            if len(block) > to_skip:
                blocks.append(block[to_skip:])
            to_skip = max(0, to_skip - len(block))
        elif isinstance(block, Call) and block in later_calls:
            blocks.append(block)
    return blocks


def standing(one: Side, other: Side) -> str:
    if one.orphans or other.orphans or (one.has_news and other.has_news):
        return DIVERGED
    if one.has_news:
        return AHEAD
    return BEHIND if other.has_news else IN_STEP


def reversed_standing(found: str) -> str:
    """The same standing, as the twin sees it."""
    return {AHEAD: BEHIND, BEHIND: AHEAD}.get(found, found)


def are_twins(one: Conversation, other: Conversation) -> bool:
    """Whether either was made from the other."""
    return any(copy.origin and copy.origin.came_from(source.id) for copy, source in ((one, other), (other, one)))


def paired_children(one: Conversation, other: Conversation | None) -> list[tuple[Conversation, Conversation | None]]:
    """Each subagent of `one`, with its twin among those of `other`."""
    theirs = other.children if other else []
    by_source = {child.origin.source: child for child in theirs if child.origin}
    by_digest = {digest(child.id): child for child in theirs}
    found = []
    for child in one.children:
        copy = by_source.get(digest(child.id))
        original = by_digest.get(child.origin.source) if child.origin else None
        found.append((child, copy or original))
    return found


def lone_children(one: Conversation, other: Conversation) -> list[Conversation]:
    """Subagents that have said something, and have no twin. An unreadable one of the other's may be that twin."""
    if any(code == "child-not-moved" for _, code in other.changes):
        return []
    return [child for child, twin in paired_children(one, other) if not twin and any(map(is_news, child.entries))]


def family_standing(one: Conversation, other: Conversation) -> str:
    """Of two sessions with their subagents, which can go on while their parent rests."""
    found = {standing(side(one, other), side(other, one))}
    if lone_children(one, other):
        found.add(AHEAD)
    if lone_children(other, one):
        found.add(BEHIND)
    found.update(family_standing(child, twin) for child, twin in paired_children(one, other) if twin)
    return combined(found)


def combined(standings: set[str]) -> str:
    """One standing for a family. A parent that is ahead with a subagent that is behind has diverged."""
    moving = standings - {IN_STEP}
    if len(moving) > 1:
        return DIVERGED
    return moving.pop() if moving else IN_STEP
