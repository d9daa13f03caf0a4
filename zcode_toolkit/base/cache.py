"""What is slow to work out, kept between commands. Any of it may be deleted, damaged or out of date at any time.

So whoever loads a value checks it against the store that it describes, and can do without it.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from zcode_toolkit.base.files import make_folder, own_folder

_FORMAT = 1  # Raise it when any cached value changes its shape or its meaning.
_MOST_FILES = 200  # Of each kind. The oldest go first.


def folder() -> Path:
    return own_folder() / "cache"


def _path(kind: str, name: str) -> Path:
    key = f"{_FORMAT} {sys.version_info[:2]} {name}"  # Each Python has its own `marshal`.
    return folder() / kind / hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "big")


def load(kind: str, name: str) -> Any:
    """None if there is nothing sound under that name."""
    with suppress(OSError):
        data = _path(kind, name).read_bytes()
        if len(data) > 4 and data[:4] == _checksum(data[4:]):
            return marshal.loads(data[4:])
    return None


def save(kind: str, name: str, value: Any) -> None:
    """`value` is made of built-in types alone. A write that is cut short, or meets another, fails its checksum."""
    path = _path(kind, name)
    body = marshal.dumps(value)
    with suppress(OSError):
        make_folder(path.parent)
        is_new = not path.exists()
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines([_checksum(body), body])
        if is_new:
            for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_FILES]:
                old.unlink()
