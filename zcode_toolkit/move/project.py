"""The conversations of the project that the user is in, and which of them they mean when they name none."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.paths import workspace_key
from zcode_toolkit.model.client import Session
from zcode_toolkit.model.names import NotFound
from zcode_toolkit.move.standing import last_worked_on, worked
from zcode_toolkit.move.stores import Stores, top_level


class Recent(NamedTuple):
    """One conversation, be it one session or a pair."""

    session: Session  # Where it was last worked on.
    twin: Session | None
    time: int


class Project(NamedTuple):
    folder: Path
    conversations: list[Recent]  # Newest first.


def _key(folder: str | Path) -> tuple[str, ...]:
    return workspace_key(os.path.realpath(folder))


def _repository(here: Path) -> Path | None:
    """A home folder that is kept in git is not one project."""
    found = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
    return None if found == Path.home().resolve() else found


def _sessions_around(here: Path, sessions: list[Session]) -> tuple[Path, list[Session]]:
    """All in this repository; else those of the nearest folder, from here upwards, that has any."""
    keys = {cwd: _key(cwd) for cwd in {session.cwd for session in sessions} if cwd}
    if root := _repository(here):
        prefix = _key(root)
        if inside := [session for session in sessions if keys.get(session.cwd, ())[: len(prefix)] == prefix]:
            return root, inside
    home = Path.home().resolve()
    above = [folder for folder in here.parents if folder != home and folder not in home.parents]
    for folder in (here, *above):
        key = _key(folder)
        if found := [session for session in sessions if keys.get(session.cwd) == key]:
            return folder, found
    return root or here, []


def project(stores: Stores, here: Path) -> Project:
    left_behind = set(stores.pairs.left_behind())
    listed = [session for client in stores.clients for session in client.list() if session.listed]
    folder, sessions = _sessions_around(here.resolve(), [session for session in listed if session not in left_behind])
    found: dict[object, Recent] = {}
    for session in sessions:
        pair = stores.pairs.of(session)
        if pair is None:
            if _has_conversation(session):
                found[session] = Recent(session, None, worked(session).time)
        elif pair not in found:
            last = last_worked_on(pair.sessions)
            found[pair] = Recent(last, pair.twin_of(last), worked(last).time)
    return Project(folder, sorted(found.values(), key=lambda recent: -recent.time))


def surrounding_session(stores: Stores) -> Session | None:
    """The session whose shell this runs in, if any. A subagent's stands for its parent's."""
    named = {client: name for client in stores.clients if (name := os.environ.get(client.session_variable, "").strip())}
    for client, name in named.items():
        if session := client.with_id(name):
            return top_level(session)
    for client, name in named.items():  # Switching some other conversation instead would be worse.
        raise NotFound(f"{client.session_variable} is {name}, which is not in {client}. Name a session.")
    return None


def last_in_project(stores: Stores, here: Path) -> Session:
    folder, conversations = project(stores, here)
    if conversations:
        return conversations[0].session
    raise NotFound(
        f"No session of either client works in {folder}. Run this in the project's folder, or name a session by part "
        "of its title."
    )


def _has_conversation(session: Session) -> bool:
    """Both clients make a session as soon as its tab is opened."""
    try:
        return session.client.tip(session) is not None or bool(session.client.read(session, children=False).entries)
    except (ToolError, OSError):
        return True  # Passing over it would switch some other conversation. Reading it again names the cause.
