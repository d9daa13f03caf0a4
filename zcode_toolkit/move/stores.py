"""Both stores at once: which sessions are twins, and how they stand, read from the marks inside them."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import NamedTuple, Union

import zcode_common
from zcode_read import MOVED_CHILDREN, Database, Session
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.dsh import store as dsh_store
from zcode_toolkit.dsh.load import load
from zcode_toolkit.dsh.lookup import last_batch, stored_tip
from zcode_toolkit.dsh.source import Source, find_source, stored_source
from zcode_toolkit.dsh.store import Stored
from zcode_toolkit.model.compare import AHEAD, BEHIND, DIVERGED, IN_STEP, NOT_MOVED, combined, family_standing
from zcode_toolkit.model.conversation import DSH, ZCODE, Conversation
from zcode_toolkit.model.marks import NEW, Batch, digest, now
from zcode_toolkit.model.names import NotFound
from zcode_toolkit.zcode.selection import Selection, used_selections

Named = Union[Session, Source]


class Link(NamedTuple):
    stamp: int
    zcode: Session
    dsh: Stored


class Stores(ExitStack):
    """Each store is opened only when it is needed."""

    def __init__(self, db: str | None = None, root: str | None = None) -> None:
        super().__init__()
        self._db = db
        self.dsh = dsh_store.Store(root)
        self.stamp = now()

    @cached_property
    def zcode(self) -> zcode_common.Store:
        return zcode_common.Store(self._db)

    @cached_property
    def database(self) -> Database:
        return Database(self.zcode, self.enter_context(self.zcode.reading()))

    @cached_property
    def selections(self) -> list[Selection]:
        return used_selections(self.database)

    @cached_property
    def _imports(self) -> dict[str, list[tuple[Batch, Session]]]:
        """The ZCode sessions that we made, by the digest of their source."""
        found: dict[str, list[tuple[Batch, Session]]] = {}
        for session in self._sessions.values():
            origin = self.database.origin(session.id)
            if origin and origin.action == NEW:
                found.setdefault(origin.source, []).append((origin, session))
        return found

    @cached_property
    def _sessions(self) -> dict[str, Session]:
        sessions = self.database.sessions.values() if self.zcode.path.is_file() else ()
        return {digest(session.id): session for session in sessions if not session.deleted}

    @cached_property
    def _links(self) -> dict[tuple[str, str], Link]:
        """The newest link of each session, by client and id."""
        links = []
        for stored in self.dsh.all:
            origin = stored.origin
            if origin and origin.action == NEW and origin.source in self._sessions:
                links.append(Link(origin.stamp, self._sessions[origin.source], stored))
            links += [Link(batch.stamp, session, stored) for batch, session in self._imports.get(digest(stored.id), ())]
        links.sort(key=lambda link: link.stamp)
        return {key: link for link in links for key in ((ZCODE, link.zcode.id), (DSH, link.dsh.id))}

    def link(self, client: str, session_id: str) -> Link | None:
        return self._links.get((client, session_id))

    def zcode_twin(self, dsh_id: str) -> Session | None:
        """Also of a session that is not in DSH's store, such as one in a zip."""
        if link := self.link(DSH, dsh_id):
            return link.zcode
        made = self._imports.get(digest(dsh_id))
        return max(made, key=lambda pair: pair[0].stamp)[1] if made else None

    def pairs(self) -> list[Link]:
        """Top-level twins that are each other's newest."""
        mutual = [
            link
            for (client, _), link in self._links.items()
            if client == DSH and self.link(ZCODE, link.zcode.id) is link
        ]
        return [link for link in mutual if link.zcode.listed and not link.dsh.parent]

    def standing(self, link: Link) -> str:
        """Of the ZCode side, judged from the ends of both sessions wherever that is certain."""
        family, found = [link], set()
        for member in family:
            found.add(self._standing_by_tips(member))
            children = [self.link(DSH, child.id) for child in self.dsh.children(member.dsh.id)]
            moved = [child for child in self.database.children(member.zcode.id) if child.kind in MOVED_CHILDREN]
            found.update([""] if None in children or len(moved) != len(children) else [])
            family += [child for child in children if child and child not in family]
        if "" in found:
            return family_standing(self.database.read(link.zcode), load(stored_source(link.dsh)))
        return combined(found)

    def _standing_by_tips(self, link: Link) -> str:
        ours, theirs = self.database.tip(link.zcode), stored_tip(link.dsh)
        if not (ours and theirs):
            return ""
        received, sent = ours.copied_from == digest(link.dsh.id), theirs.copied_from == digest(link.zcode.id)
        if ours.value == theirs.value and not (link.zcode.rewound and received):
            return IN_STEP
        from_elsewhere = (ours.copied_from and not received) or (theirs.copied_from and not sent)
        if link.zcode.rewound or from_elsewhere or (received and sent):
            return ""
        if received or sent:
            return BEHIND if received else AHEAD
        into_zcode = self.database.last_batch(link.zcode.id)
        if into_zcode and into_zcode.through == theirs.value:
            return AHEAD
        into_dsh = last_batch(link.dsh, into_zcode.stamp if into_zcode else 0)
        if into_dsh and into_dsh.through == ours.value:
            return BEHIND
        pair = digest(link.zcode.id), digest(link.dsh.id)
        return DIVERGED if all(batch.source in pair for batch in (into_zcode, into_dsh) if batch) else ""

    def status(self, client: str, session_id: str) -> str:
        """For a list, which one unreadable twin must not stop."""
        with suppress(ToolError, OSError):
            link = self.link(client, session_id)
            found = self.standing(link) if link else NOT_MOVED
            return {AHEAD: BEHIND, BEHIND: AHEAD}.get(found, found) if client == DSH else found
        return "unknown"

    def _pair_titled(self, title: str) -> Link | None:
        """The one current pair, if every session with this title is in it or was once a twin of one that is."""
        links = [self.link(ZCODE, one.id) for one in self._sessions.values() if one.title == title and one.listed]
        links += [self.link(DSH, one.id) for one in self.dsh.children("") if one.title == title]
        current = [link for link in self.pairs() if link in links]
        if len(current) != 1:
            return None
        related = all(link and (link.zcode == current[0].zcode or link.dsh is current[0].dsh) for link in links)
        return current[0] if related else None

    def find(self, name: str, twins: bool = False) -> Named:
        """A session of either client. With `twins`, a title that a pair shares names the pair."""
        if name.startswith("sess_") and self.zcode.path.is_file() and name in self.database.sessions:
            return self.database.sessions[name]
        if name in self.dsh.by_id or os.path.isfile(name):
            return find_source(name, self.dsh)
        if twins and (pair := self._pair_titled(name)):
            return pair.zcode
        found: list[Named] = []
        with suppress(NotFound):
            found.append(find_source(name, self.dsh))
        if self.zcode.path.is_file():
            with suppress(NotFound):
                found.append(self.database.find(name))
        if not found:
            raise NotFound(
                f'No session "{name}" in {self.zcode} or {self.dsh}. See `zcode2dsh list` and `dsh2zcode list`.'
            )
        first, last = found[0], found[-1]
        if isinstance(first, Source) and isinstance(last, Session) and last.id != name:
            other = self.stored(first)
            raise ToolError(
                f'"{name}" fits {last.id} in ZCode and {other.id if other else name} in DSH. Name one by its id.'
            )
        return last

    def stored(self, source: Source) -> Stored | None:
        return next((session for session in self.dsh.all if session.path == source.path), None)

    def read(self, named: Named, children: bool = True, salvage: bool = False) -> Conversation:
        return load(named, salvage, children) if isinstance(named, Source) else self.database.read(named, children)
