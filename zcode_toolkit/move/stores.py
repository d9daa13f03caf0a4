"""Both clients at once, and naming a session in either."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from functools import cached_property

from zcode_toolkit.base.errors import MAX_CHILD_DEPTH, ToolError
from zcode_toolkit.dsh.client import DshClient
from zcode_toolkit.model.client import Client, Session
from zcode_toolkit.model.conversation import CLIENT_NAMES, Conversation
from zcode_toolkit.model.marks import now
from zcode_toolkit.model.names import NotFound, ambiguous, matching
from zcode_toolkit.move.journal import Journal
from zcode_toolkit.move.pairs import Pairs
from zcode_toolkit.zcode.client import ZCodeClient


class Stores(ExitStack):
    """One command's view of the clients. Each store is opened only when it is needed."""

    def __init__(self, db: str | None = None, root: str | None = None) -> None:
        super().__init__()
        self.zcode = ZCodeClient(db, self)
        self.dsh = DshClient(root)
        self.callback(lambda: self.dsh.store.index.save())
        self.clients: tuple[Client, ...] = (self.zcode, self.dsh)
        self.stamp = now()

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.clients)

    @cached_property
    def journal(self) -> Journal:
        return Journal(" ".join(map(str, self.clients)))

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

    def refresh(self) -> None:
        """After a write. Sessions and pairs from before it must be looked up again."""
        vars(self).pop("pairs", None)
        for client in self.clients:
            client.refresh()

    def find(self, name: str) -> Session:
        return self.find_all(name)[0]

    def find_all(self, name: str) -> list[Session]:
        """The session of this name in either client, or both twins if the name fits both."""
        sessions = [session for client in self.clients for session in client.list()]
        if not any(session.id == name for session in sessions):
            for client in self.clients:
                if found := client.find_file(name):
                    return [found]
        fits = matching(name, sessions)
        if not fits:
            return [self._unlisted(name)]
        if len(fits) == 1:
            return fits
        pairs = {self.pairs.leading(session) for session in fits}
        pair = pairs.pop()
        if pairs or pair is None:
            raise ambiguous(name, fits)
        return list(pair.sessions)

    def _unlisted(self, name: str) -> Session:
        """Such as a deleted session, by its full id."""
        for client in self.clients:
            if client.list() or os.path.exists(name):
                with suppress(NotFound):
                    return client.find(name)
        raise NotFound(f'No session "{name}" in {self.zcode} or {self.dsh}. See `zcode-tool list`.')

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


def top_level(session: Session) -> Session:
    """The session itself, or the one whose subagent it is."""
    for _ in range(MAX_CHILD_DEPTH):
        parent = session.client.with_id(session.parent) if session.parent else None
        if parent is None:
            break
        session = parent
    return session
