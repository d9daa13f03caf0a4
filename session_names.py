"""Naming a session, and choosing the directory that its copy works in."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from session_errors import ToolError

_WINDOWS_PATH = re.compile(r"[A-Za-z]:([\\/]|$)|\\\\")
_NAMESPACE = uuid.UUID("7f0c2a54-6b1e-4c0e-9d53-5a3c1e8b7d21")


class Listed(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def title(self) -> str: ...


S = TypeVar("S", bound=Listed)


class NotFound(ToolError):
    """No session has this name."""


class NoDirectory(ToolError):
    """A copy would have no directory to work in."""


def find_session(name: str, sessions: Sequence[S], where: str, advice: str) -> S:
    """The session with this id, this unique start of an id, or this exact title."""
    starts = (name, f"session-{name}", f"sess_{name}")
    found = [session for session in sessions if session.id == name]
    if name and not found:
        found = [session for session in sessions if session.id.startswith(starts) or session.title == name]
    if not found:
        raise NotFound(f'No session "{name}" in {where}. {advice}')
    if len(found) > 1:
        shown = [f"  {session.id}  {session.title}" for session in found[:20]]
        more = [f"  and {len(found) - 20} more"] if len(found) > 20 else []
        raise ToolError("\n".join([f'"{name}" fits {len(found)} sessions. Name one by its id:', *shown, *more]))
    return found[0]


def derived_id(prefix: str, seed: str, taken: Callable[[str], bool] = lambda _: False) -> str:
    """The first free id of a fixed series, so that a preview names the id that `--commit` then uses."""
    attempt = 0
    while taken(found := f"{prefix}{uuid.uuid5(_NAMESPACE, f'{seed!a}#{attempt}')}"):
        attempt += 1
    return found


def is_windows_path(path: str) -> bool:
    return bool(_WINDOWS_PATH.match(path))


def is_absolute_here(path: str) -> bool:
    return is_windows_path(path) or path.startswith(("/", "\\")) if os.name == "nt" else path.startswith("/")


def _parts(path: str) -> list[str]:
    return re.split(r"[\\/]+" if is_windows_path(path) else "/+", path.rstrip("\\/" if is_windows_path(path) else "/"))


def workspace_key(path: str) -> tuple[str, ...]:
    """Equal for two spellings of one workspace. Windows paths ignore case and the kind of slash."""
    return tuple(_parts(path.lower() if is_windows_path(path) else path))


def typed_path(path: str) -> str:
    """A directory as the user typed it, which may belong to another machine."""
    return path if is_windows_path(path) or path.startswith("/") else os.path.abspath(os.path.expanduser(path))


def remap(path: str, mappings: Iterable[tuple[str, str]]) -> str:
    """Apply the longest OLD=NEW whose OLD is `path` or a folder above it."""
    key = workspace_key(path)
    for old, new in sorted(mappings, key=lambda pair: -len(pair[0])):
        prefix = workspace_key(old)
        if path and key[: len(prefix)] == prefix:
            return os.path.join(typed_path(new), *_parts(path)[len(prefix) :])
    return path


def target_directory(stored: str, chosen: str | None, mappings: Iterable[tuple[str, str]], known: Iterable[str]) -> str:
    """Where the copy works, spelled as the target already spells it: both clients compare directories as text."""
    path = os.path.abspath(os.path.expanduser(chosen)) if chosen else remap(stored, mappings)
    if not (is_absolute_here(path) and os.path.isdir(path)):
        cause = f"The directory {path} does not exist here" if path else "The session names no directory"
        raise NoDirectory(f"{cause}, so the copy could not run a turn. Pass --cwd PATH with the project's folder.")
    path = os.path.abspath(path)
    return next((other for other in known if workspace_key(other) == workspace_key(path)), path)
