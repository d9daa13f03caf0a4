"""Both clients at once, and naming a session in either."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from functools import cached_property

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.dsh.client import DshClient
from zcode_toolkit.model.client import Client, Session
from zcode_toolkit.model.conversation import CLIENT_NAMES, Conversation
from zcode_toolkit.model.marks import now
from zcode_toolkit.model.names import NotFound
from zcode_toolkit.move.pairs import Pair, Pairs
from zcode_toolkit.zcode.client import ZCodeClient


class Stores(ExitStack):
    """One command's view of the clients. Each store is opened only when it is needed."""

    def __init__(self, db: str | None = None, root: str | None = None) -> None:
        super().__init__()
        self.zcode = ZCodeClient(db, self)
        self.dsh = DshClient(root)
        self.clients: tuple[Client, ...] = (self.zcode, self.dsh)
        self.stamp = now()

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.clients)

    def client(self, name: str) -> Client:
        return next(client for client in self.clients if client.name == name)

    def other(self, name: str) -> Client:
        """The client that a session of this one moves to."""
        return next(client for client in self.clients if client.name != name)

    def require(self) -> None:
        for client in self.clients:
            client.require()

    def read(self, session: Session, children: bool = True, salvage: bool = False) -> Conversation:
        return session.client.read(session, children, salvage)

    def find(self, name: str, twins: bool = False) -> Session:
        """A session of either client. With `twins`, a title that a pair shares names the pair."""
        for client in self.clients:
            if any(session.id == name for session in client.list()):
                return client.find(name)
        if twins and (pair := self._pair_titled(name)):
            return pair.first
        found = []
        for client in self.clients:
            if client.list() or os.path.exists(name):
                with suppress(NotFound):
                    found.append(client.find(name))
        if not found:
            raise NotFound(
                f'No session "{name}" in {self.zcode} or {self.dsh}. See `zcode2dsh list` and `dsh2zcode list`.'
            )
        if len(found) > 1:
            places = " and ".join(f"{session.id} in {CLIENT_NAMES[session.client.name]}" for session in found)
            raise ToolError(f'"{name}" fits {places}. Name one by its id.')
        return found[0]

    def _pair_titled(self, title: str) -> Pair | None:
        """The one current pair, if every session with this title is in it or was once a twin of one that is."""
        titled = [one for client in self.clients for one in client.list() if one.listed and one.title == title]
        pairs = [self.pairs.of(session) for session in titled]
        current = [pair for pair in self.pairs.current() if pair in pairs]
        if len(current) != 1:
            return None
        related = all(pair and set(pair.sessions) & set(current[0].sessions) for pair in pairs)
        return current[0] if related else None

    def find_in(self, client: Client, name: str) -> Session:
        """A session of this client, which may also be named by its twin."""
        try:
            return client.find(name)
        except NotFound as error:
            missing = error
        copy = self.pairs.copy_of(name)
        if copy and copy.client is client:
            return copy
        try:
            named = self.other(client.name).find(name)
        except ToolError:
            raise missing from None
        twin = self.pairs.twin(named)
        if twin is None:
            whose = CLIENT_NAMES[named.client.name]
            raise NotFound(f'"{name}" is a {whose} session with no copy in {client}. `sync` makes one.')
        return twin
