"""Before each prompt: take in what the session's twin has done meanwhile. Mostly that is nothing, and must be quick."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from zcode_toolkit.base.files import make_folder, own_folder
from zcode_toolkit.model.client import CannotAppend, Session
from zcode_toolkit.model.compare import AHEAD, IN_STEP, family_side, family_standing
from zcode_toolkit.model.conversation import Tip
from zcode_toolkit.model.marks import digest, half_merged
from zcode_toolkit.move.standing import read_pair
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.switch import bring_over
from zcode_toolkit.move.sync import Choices, again_if_stale, from_side
from zcode_toolkit.move.write import UNCHANGED, Outcome


class _Memo:
    """A cache: the twins' tips when it was last found that they have nothing for this session."""

    def __init__(self, session: Session) -> None:
        self._path: Path = own_folder() / "cache" / "tips" / digest(f"{session.client} {session.id}")

    def has(self, tips: str) -> bool:
        with suppress(OSError):
            return self._path.read_bytes() == tips.encode()
        return False

    def keep(self, tips: str) -> None:
        with suppress(OSError):
            make_folder(self._path.parent)
            self._path.write_bytes(tips.encode())


def _twins_tips(stores: Stores, session: Session) -> list[Tip | None]:
    """Found without going through the other store, which would take as long as the user has sessions."""
    last = session.client.last_batch(session, since=session.updated)  # Only if it ends in one.
    sources = {batch.source for batch in (session.origin, last) if batch}
    twins = stores.other(session.client.name).likely_twins(session.id, sources)
    return [twin.client.tip(twin) for twin in twins]


def _has_them(session: Session, tips: list[Tip | None]) -> bool:
    """Whether the tips alone show that the session has all that its twins have."""
    others = [end for end in tips if end is None or end.merged or end.copied_from != digest(session.id)]
    if not others:
        return True
    last = session.client.last_batch(session)
    if last is None or session.client.tip(session) is None:
        return False
    return all(end and last.through in (end.value, half_merged(end.value)) for end in others)


def take_in(stores: Stores, session: Session, choices: Choices) -> Outcome | None:
    """None if there was nothing new. It never makes a fresh twin: the user is about to work in this one."""
    tips = _twins_tips(stores, session)
    memo, summary = _Memo(session), " ".join(end.value if end else "?" for end in tips)
    if not tips or memo.has(summary):
        return None
    outcome = None
    try:
        if not _has_them(session, tips):
            outcome = again_if_stale(lambda: _take_in(stores, session, choices))
    except CannotAppend:
        memo.keep(summary)  # That will not change until the twin does.
        raise
    if None not in tips:
        memo.keep(summary)
    return outcome


def _take_in(stores: Stores, session: Session, choices: Choices) -> Outcome | None:
    pair = stores.pairs.of(session)
    if pair is None or not stores.pairs.is_current(pair):
        return None
    mine, theirs = from_side(read_pair(pair), session.client.name)
    if family_standing(mine, theirs) in (IN_STEP, AHEAD):
        return None
    if family_side(theirs, mine).orphans and not family_side(theirs, mine).has_work:  # The rewind was made here.
        return None
    outcome = bring_over(stores, pair, theirs, mine, choices)
    return None if outcome.action == UNCHANGED else outcome
