"""`switch`: make the twin or bring it up to date, whatever has happened to the pair."""

from __future__ import annotations

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.model.client import CannotAppend, Session
from zcode_toolkit.model.compare import AHEAD, BEHIND, IN_STEP, family_side, family_standing
from zcode_toolkit.model.conversation import CLIENT_NAMES, Conversation, is_work
from zcode_toolkit.move.pairs import Pair
from zcode_toolkit.move.standing import last_worked_on, read_pair
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.sync import (
    Choices,
    Twins,
    can_follow,
    carry,
    carry_back,
    finish,
    fresh_twin,
    in_step,
    require_in_store,
)
from zcode_toolkit.move.write import EXISTS, Outcome


def switch(stores: Stores, session: Session, choices: Choices, to: str | None = None, leaving: bool = False) -> Outcome:
    """`leaving` says that the user is in this session now, which settles the way where the pair does not."""
    require_in_store(session)
    pair = stores.pairs.of(session)
    if pair is None:
        if to == session.client.name:
            return Outcome(EXISTS, to, session.id, session.id, session.title, session.cwd, session.path)
        return carry(stores, stores.read(session), choices)
    named_source = stores.other(to).name if to else None
    try:
        twins = read_pair(pair)
    except ToolError as error:
        readable = pair.side(named_source) if named_source else last_worked_on(pair.sessions)
        return _around_damage(stores, pair, readable, choices, error)
    leaving = leaving or not stores.pairs.is_current(pair)  # A left-behind twin is named for the sake of its work.
    source_client = named_source or _source_of(twins, session.client.name if leaving else None)
    source, target = twins if twins[0].client == source_client else twins[::-1]
    try:
        outcome = _bring_over(stores, pair, source, target, choices)
    except CannotAppend:  # Planning uses a conversation up, so it is read again.
        return fresh_twin(stores, pair, stores.read(pair.side(source.client)), choices)
    return finish(stores, pair, twins, choices.request, outcome)


def _around_damage(stores: Stores, pair: Pair, source: Session, choices: Choices, error: ToolError) -> Outcome:
    """A twin that cannot be read is left behind, unless it is the one that the user is coming from."""
    try:
        conversation = stores.read(source)
    except ToolError:
        other = CLIENT_NAMES[pair.twin_of(source).client.name]
        raise ToolError(
            f"{error} To go on from what {other} has instead: `switch --to {source.client.name}`."
        ) from None
    return fresh_twin(stores, pair, conversation, choices)


def _source_of(twins: Twins, leaving: str | None) -> str:
    """The client that the user is coming from."""
    first, second = twins
    found = family_standing(first, second)
    sides = {first.client: family_side(first, second), second.client: family_side(second, first)}
    if found in (AHEAD, BEHIND):
        ahead = first if found == AHEAD else second
        if not sides[ahead.client].half_merged:
            return ahead.client
    elif found != IN_STEP:
        busy = [client for client, side in sides.items() if side.has_work]
        if len(busy) == 1:
            return busy[0]
        if not busy:  # One side lacks turns that both had. If it rewound them, that is the news; else it lost them.
            holder, other = twins if sides[first.client].orphans else twins[::-1]
            return other.client if _was_rewound(holder, other) else holder.client
    return leaving or max(twins, key=_own_work_time).client


def _was_rewound(holder: Conversation, other: Conversation) -> bool:
    rewound = {key for member in other.family() for key in member.rewound}
    return any(entry.key in rewound for entry in family_side(holder, other).orphans)


def _own_work_time(conversation: Conversation) -> int:
    entries = [entry for member in conversation.family() for entry in member.entries]
    return max((entry.time for entry in entries if is_work(entry) and not entry.mark), default=0)


def _bring_over(stores: Stores, pair: Pair, source: Conversation, target: Conversation, choices: Choices) -> Outcome:
    """Raises `CannotAppend` where only a fresh twin will do."""
    coming, there = family_side(source, target), family_side(target, source)
    lost_there = bool(coming.orphans) and not _was_rewound(source, target)
    has_question = coming.has_news and not there.has_work and not coming.orphans
    rewound_here = bool(there.orphans) and _was_rewound(target, source)
    if coming.has_work or has_question or lost_there or rewound_here:
        if not can_follow(target, source):
            raise CannotAppend("The twins have rewound turns that cannot be taken back.")
        outcome = carry(stores, source, choices, target)
    else:
        outcome = in_step(pair, choices.request)
        outcome.client, outcome.source_id, outcome.target_id = target.client, source.id, target.id
    if there.has_work and (coming.has_work or there.half_merged) and not coming.orphans:
        _other_half(stores, pair, target.client, choices, outcome)
    return outcome


def _other_half(stores: Stores, pair: Pair, source_client: str, choices: Choices, outcome: Outcome) -> None:
    """The client that the user leaves may still be running. That must not hold up the switch."""
    try:
        outcome.other_half = carry_back(stores, pair, source_client, choices)
        outcome.written = outcome.written or outcome.other_half.written
    except ToolError as error:
        left = CLIENT_NAMES[stores.other(source_client).name]
        outcome.report.warn(f"{left} gets the turns that it lacks at the next switch. For now: {error}")
