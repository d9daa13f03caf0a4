"""Titles: a rename follows to the twin, and a twin that is left behind says so. Each change is noted for `undo`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from zcode_toolkit.base.errors import MISSHAPEN, ToolError
from zcode_toolkit.base.files import own_folder, publish
from zcode_toolkit.base.jsonio import dumps, loads, mend_surrogates
from zcode_toolkit.model.client import Session
from zcode_toolkit.model.conversation import CLIENT_NAMES, Conversation
from zcode_toolkit.model.marks import digest
from zcode_toolkit.model.names import LEFT_BEHIND
from zcode_toolkit.model.report import Report
from zcode_toolkit.model.request import Request
from zcode_toolkit.move.pairs import Pair
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.write import Outcome

_MOST_NOTED = 1000


class Rename(NamedTuple):
    """A stored format; see docs/formats.md."""

    stamp: int
    client: str
    id: str
    before: str
    before_time: int
    after: str


def _notes_path(stores: Stores) -> Path:
    """A title is no message, so it can carry no mark. What it was is noted outside the stores."""
    return own_folder() / "renames" / f"{digest(' '.join(map(str, stores.clients)))}.json"


def noted_renames(stores: Stores) -> list[Rename]:
    with suppress(OSError, *MISSHAPEN):
        return [Rename(**note) for note in loads(_notes_path(stores).read_text("utf-8"))["renames"]]
    return []


def note_renames(stores: Stores, renames: list[Rename]) -> None:
    notes = [rename._asdict() for rename in renames[-_MOST_NOTED:]]
    publish(_notes_path(stores), [dumps({"format": 1, "renames": notes}).encode("utf-8", "backslashreplace")])


def _rename(stores: Stores, session: Session, rename: Rename, time: int, request: Request, outcome: Outcome) -> bool:
    """A title is not worth failing for: the next switch tries again."""
    if request.commit:
        try:
            session.client.check_writable(session, request.safety)
            note_renames(stores, [*noted_renames(stores), rename])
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


def mark_namesakes(stores: Stores, pair: Pair, request: Request, outcome: Outcome) -> None:
    """Earlier twins that could not be marked at the time, and that a sidebar still shows under the same title."""
    for session in stores.pairs.left_behind():
        if stores.pairs.leading(session) == pair and session.title == pair.side(session.client.name).title:
            quiet = replace(outcome, report=Report())  # Why it cannot be marked was said when it was left behind.
            mark_left_behind(stores, session, request, quiet)
            outcome.written = quiet.written
