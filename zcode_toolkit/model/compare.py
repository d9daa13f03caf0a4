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
)
from zcode_toolkit.model.marks import LOCAL, digest

IN_STEP, AHEAD, BEHIND, DIVERGED, NOT_MOVED = "in step", "ahead", "behind", "diverged", "not moved"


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
    return entry.mark is not None and entry.mark.batch.peer == digest(other.id)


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
            # A reply that was still streaming may have been discarded and retried. That is no rewind.
            overwritten = other.origin is not None and other.origin.stamp > entry.mark.batch.stamp
            if LOCAL not in entry.mark.flags and not entry.mark.progress and not overwritten:
                orphans.append(entry)
        elif entry.ref >= synced:  # One ZCode message can hold several steps.
            fresh.append(entry)
    carried = {
        entry.mark.progress.partition("-")[0]: entry.mark.progress
        for entry in other.entries
        if entry.mark and entry.mark.progress and _copied_from(entry, one)
    }
    unfinished = [entry for entry in one.entries if isinstance(entry, Step) and entry.key in carried]
    return Side(synced, fresh, [entry for step in unfinished for entry in _late(step, carried[step.key])], orphans)


def _late(step: Step, carried: str) -> list[Entry]:
    """The twin's copy of `step` stays as it is, so what it lacks is told after it."""
    now = progress(step)
    _, said, called, waiting = carried.split("-")
    skip, made = int(said), step.calls
    found: list[Entry] = []
    for index, call in enumerate(made[: int(called)]):
        if int(waiting, 16) >> index & 1 and call.answered:
            outcome = "failed" if call.failed else "finished"
            asked = call.raw or dumps(call.arguments)  # They may still have been streaming at the last sync.
            intro = (
                f"[The interrupted call above, {call.name} {one_line(asked, 300)}, has since {outcome}. Its result:]"
            )
            content: Content = [intro, *call.result]
            found.append(Message(digest(f"{step.key} result {index}"), call.time, step.ref, kind=NOTE, content=content))
    more: list[Block] = []
    later = made[int(called) :]
    for block in step.blocks:
        if isinstance(block, str):
            more += [block[skip:]] if block[skip:] else []
            skip = max(0, skip - len(block))
        elif isinstance(block, Call) and block in later:
            more.append(block)
    if more:
        found.append(replace(step, key=digest(now), blocks=more, usage=None))
    for entry in found:
        entry.live, entry.local, entry.amends = step.live, True, now
    return found


def standing(one: Side, other: Side) -> str:
    if one.orphans or other.orphans or (one.has_news and other.has_news):
        return DIVERGED
    return AHEAD if one.has_news else BEHIND if other.has_news else IN_STEP


def are_linked(one: Conversation, other: Conversation) -> bool:
    pairs = (one, other), (other, one)
    return any(copy.origin is not None and copy.origin.peer == digest(source.id) for copy, source in pairs)


def paired_children(one: Conversation, other: Conversation | None) -> list[tuple[Conversation, Conversation | None]]:
    theirs = other.children if other else []
    copies = {child.origin.peer: child for child in theirs if child.origin}
    originals = {digest(child.id): child for child in theirs}
    return [
        (child, copies.get(digest(child.id)) or originals.get(child.origin.peer if child.origin else ""))
        for child in one.children
    ]


def lone_children(one: Conversation, other: Conversation) -> list[Conversation]:
    """Subagents that have said something, and have no twin. An unreadable one of the other's may be that twin."""
    if any(code == "child-not-moved" for _, code in other.changes):
        return []
    return [child for child, twin in paired_children(one, other) if not twin and any(map(is_news, child.entries))]


def family_standing(one: Conversation, other: Conversation) -> str:
    """Of two sessions with their subagents, which can go on while their parent rests."""
    found = {standing(side(one, other), side(other, one))}
    found.update([AHEAD] if lone_children(one, other) else [], [BEHIND] if lone_children(other, one) else [])
    return combined(found | {family_standing(child, twin) for child, twin in paired_children(one, other) if twin})


def combined(standings: set[str]) -> str:
    moving = standings - {IN_STEP}
    return IN_STEP if not moving else moving.pop() if len(moving) == 1 else DIVERGED
