"""One function for each client, where there is now one for both."""

from __future__ import annotations

from dataclasses import replace

from zcode_read import Session
from zcode_tool_retired.move_stores import Stores
from zcode_toolkit.dsh.store import Stored
from zcode_toolkit.handoff.brief import fold_summary
from zcode_toolkit.model.conversation import Conversation
from zcode_toolkit.model.request import Request
from zcode_toolkit.move.copy import already_there, copy
from zcode_toolkit.move.write import Outcome, write

__all__ = ["already_in_dsh", "already_in_zcode", "export", "finish_dsh", "finish_zcode", "write_dsh", "write_zcode"]


def summarising(request: Request) -> Request:
    """A budget used to bring its own briefing."""
    return replace(request, summarise=request.summarise or fold_summary)


def write_dsh(stores: Stores, source: Conversation, request: Request, base: Conversation | None = None) -> Outcome:
    return write(stores.current, stores.current.dsh, source, summarising(request), base)


def write_zcode(
    stores: Stores, source: Conversation, request: Request, base: Conversation | None = None, twin: bool = True
) -> Outcome:
    return write(stores.current, stores.current.zcode, source, summarising(request), base, twin)


def already_in_dsh(stores: Stores, session: Session, request: Request) -> Outcome | None:
    return already_there(session.id, stores.current.pairs.twin(stores.session(session)), request)


def already_in_zcode(stores: Stores, dsh_id: str, request: Request) -> Outcome | None:
    twin = stores.zcode_twin(dsh_id)
    return already_there(dsh_id, stores.session(twin) if twin else None, request)


def finish_dsh(stores: Stores, twin: Stored, request: Request) -> None:
    if request.commit:
        stores.current.dsh.finish_write(stores.session(twin), request.safety)


def finish_zcode(stores: Stores, twin: Session, request: Request) -> None:
    if request.commit:
        stores.current.zcode.finish_write(stores.session(twin), request.safety)


def export(stores: Stores, session: Session, request: Request) -> Outcome:
    return copy(stores.current, stores.session(session), summarising(request))
