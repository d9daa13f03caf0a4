"""Following live logs. Reads only what is new, and never writes or locks."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import zstandard

from dsh_format import Damage, LineSplitter, check_tail, find_frames, unpack_all
from zcode_toolkit.base.errors import MAX_LOG, ToolError
from zcode_toolkit.base.files import shown
from zcode_toolkit.base.jsonio import loads
from zcode_toolkit.dsh.legacy import read_header
from zcode_toolkit.dsh.rules.checker import Checker
from zcode_toolkit.dsh.rules.findings import Finding
from zcode_toolkit.dsh.store import Store
from zcode_toolkit.repair.scan import logs_in, placement

_RECENT = 3600  # Seconds. Such a log is read once at the start, so that its next record is judged at once.


class Follower:
    """The rules on order need what came before, so a log is read from its start once; after that, only new frames."""

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self.offset = 0
        self._splitter, self._decoder = LineSplitter(), zstandard.ZstdDecompressor()
        self._checker: Checker | None = None
        self._stuck = False

    def advance(self, size: int) -> list[Finding]:
        found: list[Finding] = []
        if self._stuck or size > MAX_LOG:
            return found
        with self._path.open("rb") as file:
            file.seek(self.offset)
            data = file.read(size - self.offset)
        try:
            for line in self._lines(data):
                if self._checker is None:
                    self._checker = Checker(read_header(loads(line.decode(errors="replace"))), self._store.attachment)
                    found += placement(self._store, self._path, self._checker.header)
                else:
                    self._checker.feed_line(line, lambda text: loads(text.decode(errors="replace")))
        except (ToolError, ValueError) as error:
            self._stuck = True
            found.append(Finding(error.code if isinstance(error, Damage) else "unreadable", str(error)))
        found = (self._checker.take_faults() if self._checker else []) + found
        for finding in found:
            finding.session, finding.file = (
                self._checker.header["id"] if self._checker else self._path.parent.name,
                shown(self._path),
            )
        return [finding for finding in found if finding.is_damage]

    def _lines(self, data: bytes) -> Iterator[bytes]:
        if self._path.suffix != ".zstd":
            self.offset += len(data)
            yield from filter(bytes.strip, self._splitter.feed(data))
            return
        frames = find_frames(data)
        for start, end in zip([0, *frames.ends], frames.ends):
            try:
                lines = self._splitter.feed(unpack_all(data[start:end], self._decoder))
                yield from lines
                if not self.offset and len(lines) != 1:
                    raise Damage("shared-header-frame", "the first frame is not exactly the header line")
            except zstandard.ZstdError:
                raise Damage("corrupt-frame", f"the frame at byte {self.offset} cannot be decoded") from None
            self.offset += end - start
        check_tail(data, frames, self.offset - frames.end)


class Watcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._followers: dict[Path, Follower] = {}
        self._seen: dict[Path, tuple[int, int]] = {}
        for path in logs_in(store):
            with suppress(OSError):
                state = path.stat()
                self._seen[path] = state.st_ino, state.st_size
                if state.st_mtime > time.time() - _RECENT:
                    self._follower(path)

    def __len__(self) -> int:
        return len(self._seen)

    def _follower(self, path: Path) -> Follower:
        if path not in self._followers:
            self._followers[path] = Follower(self._store, path)
            if path in self._seen:  # What was there before we started is for `scan` to report.
                self._followers[path].advance(self._seen[path][1])
        return self._followers[path]

    def poll(self) -> Iterator[Finding]:
        for path in logs_in(self._store):
            with suppress(OSError):
                state, before = path.stat(), self._seen.get(path)
                if before == (state.st_ino, state.st_size):
                    continue
                follower = self._follower(path)
                if before and (before[0] != state.st_ino or state.st_size < follower.offset):
                    follower = self._followers[path] = Follower(self._store, path)  # Replaced, as by a repair.
                self._seen[path] = state.st_ino, state.st_size
                yield from follower.advance(state.st_size)
