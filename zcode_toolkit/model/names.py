"""Finding a session by the name that a user gives, and making the id of a new one."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.text import printable

SAFE_ID = re.compile(r"[A-Za-z0-9_-]{1,120}")  # What both clients accept; DSH's title cache is the strictest.
LEFT_BEHIND = "(left behind) "  # Begins the title of a session whose conversation goes on in a newer twin.
_MOST_SHOWN = 20
_LONGEST_GAP = 32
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


def matching(name: str, sessions: Sequence[S]) -> list[S]:
    """The best fits: the id; else the start of an id; else the exact title; else it or a part of it, in any case."""
    if exact := [session for session in sessions if session.id == name]:
        return exact
    if not name:
        return []
    starts = (name, f"session-{name}", f"sess_{name}")
    wanted = name.casefold()
    listed = [session for session in sessions if getattr(session, "listed", True)]
    if by_id := [session for session in sessions if session.id.startswith(starts)]:
        # "add" and "cafe" are words, and may begin some other session's id by chance.
        word = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)" if len(name) > 2 else rf"^{re.escape(wanted)}$")
        return by_id + [one for one in listed if one not in by_id and word.search(one.title.casefold())]
    in_part = [session for session in listed if wanted in session.title.casefold()]
    return (
        [session for session in sessions if session.title == name]
        or [session for session in in_part if session.title.casefold() == wanted]
        or [session for session in in_part if not session.title.startswith(LEFT_BEHIND)]
        or in_part
    )


def ambiguous(name: str, found: Sequence[Listed]) -> ToolError:
    lines = [f'"{printable(name)}" fits {len(found)} sessions. Name one by more of its title, or by its id:']
    lines += [f"  {printable(session.id)}  {printable(session.title)}" for session in found[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"  and {len(found) - _MOST_SHOWN} more")
    return ToolError("\n".join(lines))


def find_session(name: str, sessions: Sequence[S], where: str, advice: str) -> S:
    found = matching(name, sessions)
    if not found:
        raise NotFound(f'No session "{name}" in {where}. {advice}')
    if len(found) > 1:
        raise ambiguous(name, found)
    return found[0]


def derived_id(prefix: str, seed: str, taken: Callable[[str], bool] = lambda _: False) -> str:
    """The first free id of a fixed series, so that a preview names the id that `--commit` then uses."""
    attempt = 0
    while taken(found := _in_series(prefix, seed, attempt)):
        attempt += 1
    return found


def ids_in_use(prefix: str, seed: str, exists: Callable[[str], bool]) -> list[str]:
    """Those of the series that `derived_id` draws on. Copies that were undone have left gaps in it."""
    found = []
    attempt = last_found = 0
    while attempt - last_found < _LONGEST_GAP:
        if exists(name := _in_series(prefix, seed, attempt)):
            found.append(name)
            last_found = attempt
        attempt += 1
    return found


def _in_series(prefix: str, seed: str, attempt: int) -> str:
    return f"{prefix}{uuid.uuid5(_NAMESPACE, f'{seed!a}#{attempt}')}"


def is_derived(session_id: str) -> bool:
    """Whether it looks like one of ours. The clients' own are random: version 4, where ours are version 5."""
    return re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-5[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$", session_id) is not None
