"""How two twins stand to each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from zcode_toolkit.base.jsonio import dumps
from zcode_toolkit.model.conversation import (
    NOTE,
    PROMPT,
    SUMMARY,
    Block,
    Call,
    Content,
    Conversation,
    Entry,
    Message,
    Step,
    is_kind,
    is_news,
    is_work,
    messages,
    one_line,
    progress,
    steps,
)
from zcode_toolkit.model.marks import LOCAL, MERGED, NEW, Mark, StepProgress, digest

IN_STEP, AHEAD, BEHIND, DIVERGED = "in step", "ahead", "behind", "diverged"
NOT_MOVED, UNKNOWN = "not moved", "unknown"


@dataclass
class Side:
    """What one twin has that the other lacks."""

    synced: int  # The ref up to which the other has all of it.
    fresh: list[Entry]  # Entries after that, in reading order.
    late: list[Entry]  # What has since been added to steps that were carried unfinished.
    orphans: list[Entry]  # Entries that the other had too, and has since rewound or removed.
    set_aside: list[Entry] = field(default_factory=list)  # Those that it rewound only for a retry that got no reply.
    half_merged: bool = False  # It has taken in the other's turns, and the other has not yet taken these.

    @property
    def has_news(self) -> bool:
        return bool(self.late) or any(map(is_news, self.fresh))

    @property
    def has_work(self) -> bool:
        """News that is more than a turn with no reply."""
        return bool(self.late) or any(map(is_work, self.fresh))

    @property
    def latest(self) -> tuple[bool, int]:
        """How recent its news is. A notice that woke the session unasked ranks below anything that the user did."""
        news = filter(is_news, self.late + self.fresh)
        return max(((not is_kind(entry, NOTE), entry.time) for entry in news), default=(False, 0))


def recognise_retries(one: Conversation, other: Conversation) -> None:
    """Give each retried prompt the key under which the twin already has it, so that it arrives once."""
    theirs = {entry.key for entry in other.entries}
    mine = {entry.key for entry in one.entries}
    for prompt in messages(one.entries, PROMPT):
        if prompt.retry and prompt.key not in theirs:
            known = [key for key in prompt.retry.prompts if key in theirs and key not in mine]
            if known:
                prompt.key = known[-1]
    for child, twin in paired_children(one, other):
        if twin:
            recognise_retries(child, twin)


def _awaiting_retry(conversation: Conversation) -> frozenset[str]:
    """The keys that a Retry has rewound, if nothing has answered it. Failing again, it has replaced nothing."""
    for entry in sorted(conversation.entries, key=lambda entry: -entry.ref):
        if is_work(entry):
            break
        if isinstance(entry, Message) and entry.retry:
            return entry.retry.discarded
    return frozenset()


def _came_by_merge(entry: Entry, other: Conversation) -> bool:
    return entry.mark is not None and MERGED in entry.mark.flags and _copied_from(entry, other)


def _stands_for(entry: Entry) -> str:
    """The key of the original. For what completes an unfinished step, that step's."""
    if entry.mark and entry.mark.progress:
        return StepProgress.parse(entry.mark.progress).key
    return entry.key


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
    """Entries before the last one that both have were left out on purpose, and are not news.

    What came by a merge does not count as that last one. If `one` went on with A and then took in the twin's B, both
    have B, but A may still be to be carried: the merge was killed, or its other half was undone.
    """
    theirs = {entry.key for entry in other.entries}
    shared = [entry for entry in one.entries if entry.key in theirs]
    synced = max((entry.ref for entry in shared if not _came_by_merge(entry, other)), default=-1)
    found = Side(synced, [], _late_entries(one, other), [])
    awaiting_retry = _awaiting_retry(other)
    for entry in one.entries:
        if entry.key in theirs:
            continue
        original = _stands_for(entry)
        if original in other.rewound and original not in theirs:
            (found.set_aside if original in awaiting_retry else found.orphans).append(entry)
        elif entry.mark and _copied_from(entry, other):
            if _is_stranded(entry.mark, other):
                found.orphans.append(entry)
        elif entry.ref >= synced:  # Not just above it: one ZCode message can hold several steps.
            found.fresh.append(entry)
    found.fresh[:0] = _overtaken(one, theirs, other.rewound, synced)
    merged_at = max((entry.ref for entry in one.entries if _came_by_merge(entry, other)), default=-1)
    found.half_merged = any(entry.ref < merged_at for entry in found.fresh if is_work(entry))
    if not found.half_merged:  # A turn with no reply that the merge went past.
        found.fresh = [entry for entry in found.fresh if entry.ref > merged_at]
    return found


def _overtaken(one: Conversation, theirs: set[str], rewound: set[str], synced: int) -> list[Entry]:
    """Replies that were still empty at a sync, which carried the prompt before them and a notice after them."""
    found: list[Entry] = []
    for before, entry, after in zip(one.entries, one.entries[1:], one.entries[2:]):
        if entry.key in theirs or entry.key in rewound or entry.ref >= synced or entry.mark or not entry.live:
            continue
        if isinstance(entry, Step) and is_news(entry) and isinstance(after, Message) and before.key in theirs:
            found.append(entry)
    return found


def can_take_back(twin: Conversation, source: Conversation) -> bool:
    """Whether `twin` can follow a rewind of `source` and lose nothing of its own."""
    found = side(twin, source)
    if found.has_work:
        return False
    for entry in found.orphans:
        was_rewound = _stands_for(entry) in source.rewound  # Else ours may be the only copy.
        own_work = is_work(entry) and not _copied_from(entry, source)
        if not was_rewound or own_work or not entry.live or is_kind(entry, SUMMARY):
            return False
    return True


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
        found[-1].failure = step.failure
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
    """A turn with no reply is news only if the other has no work, nor a later turn like it."""
    if one.orphans or other.orphans or (one.has_work and other.has_work):
        return DIVERGED
    if one.has_work or other.has_work:
        return AHEAD if one.has_work else BEHIND
    if one.has_news and other.has_news:
        return AHEAD if one.latest >= other.latest else BEHIND
    if one.has_news:
        return AHEAD
    return BEHIND if other.has_news else IN_STEP


def reversed_standing(found: str) -> str:
    """The same standing, as the twin sees it."""
    return {AHEAD: BEHIND, BEHIND: AHEAD}.get(found, found)


def are_twins(one: Conversation, other: Conversation) -> bool:
    """Whether either was made as a copy of the other. A handoff is none."""
    return any(
        copy.origin and copy.origin.action == NEW and copy.origin.came_from(source.id)
        for copy, source in ((one, other), (other, one))
    )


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


def family_pairs(one: Conversation, other: Conversation) -> Iterator[tuple[Conversation, Conversation]]:
    """These twins, then the twins among their subagents."""
    yield one, other
    for child, twin in paired_children(one, other):
        if twin:
            yield from family_pairs(child, twin)


def family_side(one: Conversation, other: Conversation) -> Side:
    """Of a session with its subagents, which can go on while their parent rests. `synced` is the parent's."""
    sides = []
    for member, twin in family_pairs(one, other):
        sides.append(side(member, twin))
        lone = [entry for child in lone_children(member, twin) for entry in child.entries]
        sides.append(Side(-1, lone, [], []))
    return Side(
        synced=sides[0].synced,
        fresh=[entry for found in sides for entry in found.fresh],
        late=[entry for found in sides for entry in found.late],
        orphans=[entry for found in sides for entry in found.orphans],
        half_merged=any(found.half_merged for found in sides),
    )


def family_standing(one: Conversation, other: Conversation) -> str:
    return standing(family_side(one, other), family_side(other, one))


def combined(standings: set[str]) -> str:
    """One standing for a family. A parent that is ahead with a subagent that is behind has diverged."""
    moving = standings - {IN_STEP}
    if len(moving) > 1:
        return DIVERGED
    return moving.pop() if moving else IN_STEP
