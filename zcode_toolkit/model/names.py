"""Finding a session by the name that a user gives, and making the id of a new one."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from zcode_toolkit.base.errors import ToolError

SAFE_ID = re.compile(r"[A-Za-z0-9_-]{1,120}")  # What both clients accept; DSH's title cache is the strictest.
_NAMESPACE = uuid.UUID("7f0c2a54-6b1e-4c0e-9d53-5a3c1e8b7d21")


class Listed(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def title(self) -> str: ...


S = TypeVar("S", bound=Listed)


class NotFound(ToolError):
    """No session has this name."""


class NoSuchPointer(ToolError):
    def __init__(self, session_id: str, ref: int, first: int, last: int) -> None:
        super().__init__(f"{session_id} has nothing at {ref}; its pointers run from {first} to {last}. Try --search.")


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
