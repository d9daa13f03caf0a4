"""Putting a session into DSH's store. `dsh_undo` takes it out again."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import zstandard

from dsh_format import LOCK_NAME, VERSION, LineSplitter, Log, packer, unpack
from dsh_from_zcode import Built, LogBuilder, new_header
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import (
    Busy,
    file_chunks,
    is_locked,
    lock,
    make_folder,
    one_writer,
    publish,
    remove_empty,
    shown,
    stamp_text,
)
from zcode_toolkit.base.jsonio import MAX_SAFE_INTEGER, Json
from zcode_toolkit.dsh.lookup import last_batch
from zcode_toolkit.dsh.read import log_facts
from zcode_toolkit.dsh.rules.checker import Checker, check_log
from zcode_toolkit.dsh.sidebar import Registry, forget_title, refresh_title, write_title
from zcode_toolkit.dsh.store import Store, Stored
from zcode_toolkit.model.delivery import Delivery, Options
from zcode_toolkit.model.report import Report

# Faults of the twin that an append neither causes nor makes worse, and that DSH opens in spite of.
_TOLERATED = ("half-surrogate", "block-type")


def _held(folder: Path) -> str:
    return f"DSH has the session {folder.name} open, so nothing was written. Quit DSH, then run this again."


@contextmanager
def session_lock(folder: Path) -> Iterator[None]:
    """DSH's own lock on a session. Leaves no lock file where there was none."""
    path = folder / LOCK_NAME
    existed = path.exists()
    with lock(path, _held(folder)):
        try:
            yield
        finally:
            if not existed:
                path.unlink(missing_ok=True)


def backup_path(log: Path, stamp: int) -> Path:
    return log.with_name(f"{log.name}.{stamp_text(stamp)}.bak")


def fingerprint(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_size, found.st_mtime_ns


def whole_lines(log: Log) -> list[bytes | memoryview]:
    """A log's bytes, ready to be continued: a torn tail is cut back to its whole lines, as DSH would."""
    if log.plain:
        return [b"".join(line + b"\n" for line in log.lines()) if log.torn or log.data[-1:] != b"\n" else log.data]
    view, splitter, lines = memoryview(log.data), LineSplitter(), []
    with suppress(zstandard.ZstdError):
        for chunk in unpack(view[log.frames.end :]):
            lines += splitter.feed(chunk)
    return [view[: log.frames.end], *([packer(False)(b"\n".join([*lines, b""]))] if lines else [])]


@dataclass
class Write:
    """One log to create, replace or continue."""

    path: Path
    built: Built
    kept: list[bytes | memoryview]  # What stays of the existing log.
    seen: tuple[int, int] | None  # The file as it was when this was planned.

    @property
    def replaces(self) -> bool:
        return self.seen is not None and not self.kept


def require_current(session: Stored) -> None:
    if session.header.get("version") != VERSION:
        raise ToolError(
            f"The DSH session {session.id} is still in format v{session.header.get('version')}, and only "
            f"v{VERSION} can be "
            "added to. Open it once in DSH 0.2 or later, which upgrades it, or make a fresh twin with `sync "
            "--from zcode`."
        )


def prepare(
    store: Store, delivery: Delivery, plain: bool, options: Options, report: Report, parent: Json | None = None
) -> list[Write]:
    """Build and check the logs of a session and its subagents, children first. Writes nothing."""
    stored = store.by_id[delivery.target_id] if delivery.existing else None
    header = stored.header if stored else new_header(delivery, parent)
    writes = [write for child in delivery.children for write in prepare(store, child, plain, options, report, header)]
    if not delivery.new:
        return writes
    path = stored.path if stored else store.log_path(delivery.cwd, delivery.target_id)
    seen, kept, checker = fingerprint(path), [], Checker(header)
    if stored and delivery.existing:
        require_current(stored)
        log = Log.at(path)
        findings, checked = check_log(log)
        faults = [found for found in findings if found.is_damage and found.code not in _TOLERATED]
        if faults or checked is None:
            raise ToolError(f"{log.name} is damaged ({faults[0].text()}). Run `dsh repair {stored.id}` first.")
        if checked.next_seq != log_facts(delivery.existing).events:
            # DSH appends a moment after it opens a session. While it holds the lock, a plain rerun would not help.
            raise Busy(_held(path.parent)) if is_locked(path.with_name(LOCK_NAME)) else _changed(path)
        checked.take_faults()
        kept, checker, plain = whole_lines(log), checked, log.plain
    return [*writes, Write(path, LogBuilder(delivery, checker, plain, options, report).build(), kept, seen)]


def _changed(path: Path) -> ToolError:
    return ToolError(f"{shown(path)} changed while this was being prepared, so nothing was written. Run this again.")


def apply(store: Store, writes: list[Write], stamp: int) -> Registry:
    """Attachments first and the main log last, so that whatever DSH can list is whole."""
    make_folder(store.sessions)
    with one_writer(store.home), ExitStack() as stack:
        made: list[Path] = []
        for write in writes:
            stack.callback(remove_empty, write.path.parent, store.sessions)
            make_folder(write.path.parent)
            stack.enter_context(session_lock(write.path.parent))
            if fingerprint(write.path) != write.seen:
                raise _changed(write.path)
        try:
            for write in writes:
                _store_attachments(store, write.built, made)
            for write in writes:
                _store_log(store, write, stamp, made)
        except BaseException:
            if all(fingerprint(write.path) == write.seen for write in writes if write.seen or write is writes[-1]):
                for path in reversed(made):  # No log that DSH lists refers to any of these.
                    path.unlink(missing_ok=True)
                    remove_empty(path.parent, store.home)
            raise
        return _list_in_sidebar(store, writes, stamp)


def _store_attachments(store: Store, built: Built, made: list[Path]) -> None:
    for reference, media in built.attachments:
        path = store.attachment_path(reference)
        assert path is not None
        if not _matches(store.attachment(reference), reference):
            data = media.read()
            if data is None or not _matches(data, reference):
                raise ToolError(f"The attachment {media.name} changed while it was being read. Run this again.")
            made += [] if path.exists() else [path]
            publish(path, [data])


def _matches(data: bytes | None, reference: Json) -> bool:
    return data is not None and f"sha256:{hashlib.sha256(data).hexdigest()}" == reference["attachmentId"]


def _store_log(store: Store, write: Write, stamp: int, made: list[Path]) -> None:
    if write.replaces:
        made.append(backup_path(write.path, stamp))
        publish(made[-1], file_chunks(write.path))
    forget_title(store, write.built.header["id"])
    made += [] if write.seen else [write.path]
    # An append goes through a copy too. Written in place, a kill could leave half of it, which DSH would then keep.
    publish(write.path, [*write.kept, *write.built.frames])


def _list_in_sidebar(store: Store, writes: list[Write], stamp: int) -> Registry:
    registry = Registry(store, stamp)
    for write in writes:
        header = write.built.header
        if not write.kept and "origin" not in header:
            registry.add(header["id"], header["cwd"])
    registry.save()
    for built in (write.built for write in writes):
        write_title(store, built.header, built.title, built.last_seq, built.inherited)
    return registry


def finish_listing(store: Store, session: Stored, stamp: int) -> None:
    """List a session that a killed run had written. Its title record is written last, so its absence tells."""
    if not store.title_cache(session.id).exists() and (session.origin or last_batch(session, MAX_SAFE_INTEGER)):
        with one_writer(store.home):
            registry = Registry(store, stamp)
            if session.origin and not session.parent and os.path.isdir(session.cwd):
                registry.add(session.id, session.cwd)
            registry.save()
            for member in (*store.children(session.id), session):
                if member.origin or member is session:
                    refresh_title(store, member.path)
