"""`Stores` as it was when it handed out each client's own records."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple, Union

import zcode_common
from zcode_read import Database, Session
from zcode_toolkit.dsh.sessions import source_of, stored_of
from zcode_toolkit.dsh.source import Source, stored_source
from zcode_toolkit.dsh.store import Stored
from zcode_toolkit.model import client as protocol
from zcode_toolkit.model.compare import NOT_MOVED
from zcode_toolkit.model.conversation import DSH, Conversation
from zcode_toolkit.move import standing, stores
from zcode_toolkit.move.pairs import Pair
from zcode_toolkit.zcode.client import row_of
from zcode_toolkit.zcode.selection import Selection

__all__ = ["Link", "Named", "Stores"]

Named = Union[Session, Source]


class Link(NamedTuple):
    stamp: int
    zcode: Session
    dsh: Stored


def _link(pair: Pair) -> Link:
    return Link(pair.stamp, row_of(pair.first), stored_of(pair.second))


class Stores(ExitStack):
    def __init__(self, db: str | None = None, root: str | None = None) -> None:
        super().__init__()
        self.current = self.enter_context(stores.Stores(db, root))
        self.dsh = self.current.dsh.store

    @property
    def stamp(self) -> int:
        return self.current.stamp

    @stamp.setter
    def stamp(self, stamp: int) -> None:
        self.current.stamp = stamp

    @property
    def zcode(self) -> zcode_common.Store:
        return self.current.zcode.store

    @property
    def database(self) -> Database:
        return self.current.zcode.database

    @property
    def selections(self) -> list[Selection]:
        return self.current.zcode.selections

    def session(self, named: Named | Stored) -> protocol.Session:
        if isinstance(named, Session):
            return self.current.zcode.find(named.id)
        return self.current.dsh.session_of(named if isinstance(named, Source) else stored_source(named))

    def pair(self, link: Link) -> Pair:
        return Pair(link.stamp, self.session(link.zcode), self.session(link.dsh))

    def _by_id(self, client: str, session_id: str) -> protocol.Session | None:
        return next((session for session in self.current.client(client).list() if session.id == session_id), None)

    def link(self, client: str, session_id: str) -> Link | None:
        session = self._by_id(client, session_id)
        pair = self.current.pairs.of(session) if session else None
        return _link(pair) if pair else None

    def zcode_twin(self, dsh_id: str) -> Session | None:
        if link := self.link(DSH, dsh_id):
            return link.zcode
        copy = self.current.pairs.copy_of(dsh_id)
        return row_of(copy) if copy and copy.client is self.current.zcode else None

    def pairs(self) -> list[Link]:
        return [_link(pair) for pair in self.current.pairs.current()]

    def standing(self, link: Link) -> str:
        return standing.standing(self.current.pairs, self.pair(link))

    def status(self, client: str, session_id: str) -> str:
        session = self._by_id(client, session_id)
        return standing.status(self.current, session) if session else NOT_MOVED

    def find(self, name: str, twins: bool = False) -> Named:
        session = self.current.find(name)
        return source_of(session) if session.client is self.current.dsh else row_of(session)

    def stored(self, source: Source) -> Stored | None:
        session = self.session(source)
        return stored_of(session) if session.in_store else None

    def read(self, named: Named, children: bool = True, salvage: bool = False) -> Conversation:
        return self.current.read(self.session(named), children, salvage)
