"""Provenance: the mark on each message that we write. Its text is a stored format; see docs/architecture.md."""

from __future__ import annotations

import hashlib
import re
import time
from functools import lru_cache
from typing import Any, NamedTuple

from zcode_toolkit.base.errors import ToolError

PREFIX = "zt1."
NEW, APPEND, HANDOFF = "n", "a", "h"
LOCAL, REMINDER = "L", "R"

_BATCH = re.compile(r"zt1\.([nah])([0-9]{1,15})\.([0-9a-f]{16})\.([0-9a-f]{16})\.([0-9a-f]{16})")
_LATER_FORMAT = re.compile(r"zt[2-9]\.[a-z][0-9]+\.")
_PROGRESS = re.compile(r"(?:[0-9a-f]{16}-[0-9]{1,12}-[0-9]{1,6}-[0-9a-f]+)?")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def now() -> int:
    return time.time_ns() // 1_000_000


class Batch(NamedTuple):
    """One write into one session. All the sessions that a command writes share its stamp."""

    action: str
    stamp: int
    owner: str  # Digest of the session written to. A fork copies marks, and is told apart by this.
    peer: str  # Digest of the session read from.
    through: str  # The peer's tip when it was read.

    def text(self) -> str:
        return f"{PREFIX}{self.action}{self.stamp}.{self.owner}.{self.peer}.{self.through}"

    def mark(self, key: str, flags: str = "", progress: str = "") -> str:
        return f"{self.text()}.{key}.{flags}.{progress}"


class Mark(NamedTuple):
    batch: Batch
    key: str
    flags: str
    progress: str  # How much of an unfinished step had been carried; see `session_model.progress`.


@lru_cache(maxsize=256)
def _parse_batch(text: str) -> Batch | None:
    found = _BATCH.fullmatch(text)
    return Batch(found[1], int(found[2]), found[3], found[4], found[5]) if found else None


def parse_mark(value: Any) -> Mark | None:
    if type(value) is not str or not value.startswith("zt"):
        return None
    if _LATER_FORMAT.match(value):
        raise ToolError("A newer zcode-tool wrote this session. Upgrade zcode-tool, then run the command again.")
    head, *rest = value.rsplit(".", 3)
    batch = _parse_batch(head)
    return Mark(batch, *rest) if batch and rest[0].isalnum() and _PROGRESS.fullmatch(rest[2]) else None


def own_batch(value: Any, session_id: str) -> Batch | None:
    """The batch of a mark that was written into this very session."""
    mark = parse_mark(value)
    return mark.batch if mark and mark.batch.owner == digest(session_id) else None
