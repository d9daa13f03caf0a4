"""Titles: a rename follows to the twin, and a twin that is left behind says so. Each change is noted for `undo`."""

from __future__ import annotations

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import mend_surrogates
from zcode_toolkit.model.client import Session
from zcode_toolkit.model.conversation import CLIENT_NAMES, Conversation
from zcode_toolkit.model.names import LEFT_BEHIND
from zcode_toolkit.model.request import Request
from zcode_toolkit.move.journal import Rename
from zcode_toolkit.move.pairs import Pair
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.write import Outcome


def _rename(stores: Stores, session: Session, rename: Rename, time: int, request: Request, outcome: Outcome) -> bool:
    """A title is not worth failing for: the next switch tries again."""
    if request.commit:
        try:
            session.client.check_writable(session, request.safety)
            stores.journal.note_rename(rename)
            session.client.rename(session, rename.after, time, request.safety)
        except (ToolError, OSError) as error:
            outcome.report.warn(
                f'{session.id} is not yet titled "{rename.after}" in {CLIENT_NAMES[rename.client]}: {error}'
            )
            return False
        outcome.written = True
    outcome.renamed.append({"client": rename.client, "id": rename.id, "from": rename.before, "to": rename.after})
    return True


def follow_rename(
    stores: Stores, pair: Pair, twins: tuple[Conversation, Conversation], request: Request, outcome: Outcome
) -> None:
    """The later title wins. One that says "left behind" never does: its pair is back in use."""
    loser, winner = sorted(twins, key=lambda twin: (not twin.title.startswith(LEFT_BEHIND), twin.title_time))
    title, _ = mend_surrogates(winner.title)
    if winner.origin and winner.title_time == winner.origin.stamp:  # Chosen with --title, for the copy alone.
        return
    if title == mend_surrogates(loser.title)[0] or not pair.first.listed or not stores.pairs.is_current(pair):
        return
    rename = Rename(stores.stamp, loser.client, loser.id, loser.title, loser.title_time, title)
    if _rename(stores, pair.side(loser.client), rename, winner.title_time, request, outcome):
        outcome.title = title


def mark_left_behind(stores: Stores, session: Session, request: Request, outcome: Outcome) -> None:
    if session.title.startswith(LEFT_BEHIND):
        return
    try:
        known = stores.read(session, children=False)
        title, time = known.title, known.title_time
    except (ToolError, OSError):
        title, time = session.title, 0
    rename = Rename(stores.stamp, session.client.name, session.id, title, time, LEFT_BEHIND + title)
    _rename(stores, session, rename, time, request, outcome)
