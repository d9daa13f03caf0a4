"""Taking our last write out of DSH's store: a whole session, or one sync."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dsh_format import LOCK_NAME, Damage, Log, newest_log, unpack_all
from dsh_import import backup_path, fingerprint, session_lock
from zcode_toolkit.base.errors import MISSHAPEN, ToolError
from zcode_toolkit.base.files import UNFINISHED, file_chunks, one_writer, publish, remove_empty, replace, stamp_text
from zcode_toolkit.base.jsonio import Json, object_or_empty
from zcode_toolkit.dsh.load import load
from zcode_toolkit.dsh.lookup import references
from zcode_toolkit.dsh.read import log_facts
from zcode_toolkit.dsh.rules.shapes import ROLES, message_of
from zcode_toolkit.dsh.sidebar import Registry, forget_title, refresh_title
from zcode_toolkit.dsh.source import stored_source
from zcode_toolkit.dsh.store import Store, Stored
from zcode_toolkit.model.conversation import is_news
from zcode_toolkit.model.marks import APPEND, PREFIX, Batch, now, own_batch, parse_mark
from zcode_toolkit.model.names import NotFound, find_session

# The log as it was, while it is being removed or cut. DSH ignores the name. It is deleted last, so that the rerun of a
# rollback that was killed finishes that rollback, and does not go on to undo the write before it.
_LEAVING = "undo.zcode-tool"


@dataclass
class Removal:
    session: Stored
    seen: tuple[int, int] | None
    keep: int = 0  # Bytes of the log that stay.
    restore: Path | None = None  # The log that an --overwrite replaced.
    continued: bool = False

    @property
    def begun(self) -> bool:
        """Only the tidying up of an earlier, interrupted rollback is left."""
        return self.session.path.name == _LEAVING

    def describe(self) -> str:
        if self.begun:
            return f"what an interrupted rollback had left of {self.session.id}"
        if self.restore:
            return f"the export over {self.session.id}, putting {self.restore.name} back"
        return f"the last sync of {self.session.id}" if self.keep else f"the session {self.session.id}"


@dataclass
class Undo:
    store: Store
    stamp: int
    removals: list[Removal] = field(default_factory=list)  # Parents before their children.
    copy: Path | None = None


def _batches(session: Stored) -> Iterator[Batch]:
    with suppress(Damage):
        log = Log.at(session.path)
        for line in log.lines():
            if PREFIX.encode() in line:
                with suppress(*MISSHAPEN):
                    if batch := _batch_of(log.parse(line), session.id):
                        yield batch


def _batch_of(event: Json, session_id: str) -> Batch | None:
    return own_batch(message_of(event)["id"], session_id) if event["type"] in ROLES else None


def _family(root_id: str, everyone: list[Stored]) -> list[Stored]:
    family = [session for session in everyone if session.id == root_id]
    for member in family:
        family += [other for other in everyone if other.parent == member.id and other not in family]
    return family


def _live_log(folder: Path) -> Path | None:
    name = newest_log(os.listdir(folder))
    return folder / name if name else None


def plan(store: Store, name: str) -> Undo:
    leaving = [Stored(store, folder / _LEAVING) for folder, names in store.folders() if _LEAVING in names]
    try:
        root = store.find(name)
    except NotFound:
        root = find_session(name, leaving, str(store), "See `dsh2zcode list`.")
    last = {session: [None, *_batches(session)][-1] for session in _family(root.id, store.all + leaving)}
    stamps = [batch.stamp for session, batch in last.items() if batch and session in leaving]
    stamps = stamps or [batch.stamp for batch in last.values() if batch]
    if not stamps:
        raise ToolError(f"zcode-tool wrote nothing into {root.id}, so there is nothing to undo.")
    undo, gone = Undo(store, max(stamps)), set()
    for session, batch in last.items():
        removal = Removal(session, fingerprint(session.path))
        if removal.begun:
            gone.update([] if _live_log(session.path.parent) else [session.id])
            if all(other.session.id != session.id for other in undo.removals):
                undo.removals.append(removal)
        elif batch and (session.parent in gone or batch.stamp == undo.stamp):  # Never a child that DSH started.
            removal.continued = _continued(session, batch)
            if batch.action == APPEND and session.parent not in gone:
                removal.keep = _start_of(session, batch)
            elif backup_path(session.path, batch.stamp).is_file():
                removal.restore = backup_path(session.path, batch.stamp)
            else:
                gone.add(session.id)
            undo.removals.append(removal)
    return undo


def _continued(session: Stored, batch: Batch) -> bool:
    """Merely opening a session appends bookkeeping, so this goes by the conversation."""
    try:
        conversation = load(stored_source(session), children=False)
    except ToolError:
        return True
    end = max((entry.ref for entry in conversation.entries if entry.mark and entry.mark.batch == batch), default=-1)
    queued = any(not parse_mark(object_or_empty(item).get("id")) for item in log_facts(conversation).queued)
    settings = ("goal", "title") if batch.action == APPEND else ("goal",)
    edited = any(conversation.state_times.get(name, 0) > batch.stamp for name in settings)
    return (
        queued or edited or any(entry.ref > end and not entry.mark and is_news(entry) for entry in conversation.entries)
    )


def _start_of(session: Stored, batch: Batch) -> int:
    """Where an append begins. It began a frame, and put one of its marks into that frame."""
    log, needle = Log.at(session.path), f'"id":"{batch.text()}.'.encode()
    if log.plain:  # Back from its first message, over the events that opened its turn.
        start = log.data.rfind(b"\n", 0, log.data.index(needle)) + 1
        openers = re.compile(rb'\{"type":"(turn/start|step/start|compaction/start|compaction/summary)"')
        while openers.match(log.data, before := log.data.rfind(b"\n", 0, start - 1) + 1):
            start = before
        return start
    for start, end in zip([0, *log.frames.ends], log.frames.ends):
        text = unpack_all(log.data[start:end])
        if needle in text:
            earlier = [log.parse(line) for line in text[: text.index(needle)].split(b"\n")[:-1]]
            if start and all(event["type"] not in ROLES or "error" in event["data"] for event in earlier):
                return start
            break
    raise ToolError(
        f"{log.name} was rewritten after that sync, so the sync cannot be cut off cleanly. It is left as it is."
    )


def apply(undo: Undo, force: bool) -> None:
    store, stamp = undo.store, now()
    with one_writer(store.home), ExitStack() as stack:
        for removal in undo.removals:
            folder = removal.session.path.parent
            stack.callback(remove_empty, folder, store.sessions)
            stack.enter_context(session_lock(folder))
            if fingerprint(removal.session.path) != removal.seen:
                raise ToolError(f"{removal.session.id} changed just now, so nothing was undone. Run this again.")
        if force and any(removal.continued for removal in undo.removals):
            # Outside `sessions`: a second folder with the same id would stop DSH from listing anything.
            undo.copy = store.home / "zcode-tool-backups" / stamp_text(stamp)
            for path in (removal.session.path for removal in undo.removals):
                publish(undo.copy / path.relative_to(store.sessions), file_chunks(path))
        for removal in undo.removals:
            if removal.keep or removal.restore:
                publish(removal.session.path.with_name(_LEAVING), file_chunks(removal.session.path))
        leaving = [_detach(store, removal) for removal in undo.removals]
        _remove_attachments(store, leaving)
        registry = Registry(store, stamp)
        for removal in undo.removals:
            if live := _live_log(removal.session.path.parent):
                refresh_title(store, live)
            else:
                registry.remove(removal.session.id)
        registry.save()
        for path in reversed(leaving):
            for name in os.listdir(path.parent):
                if name.endswith(UNFINISHED) or (name == LOCK_NAME and not _live_log(path.parent)):
                    path.with_name(name).unlink()
            path.unlink()


def _detach(store: Store, removal: Removal) -> Path:
    """Take the write out of DSH's sight in one step. Returns the file with what the log held."""
    path = removal.session.path
    forget_title(store, removal.session.id)
    if removal.restore:
        replace(removal.restore, path)
    elif removal.keep:
        publish(path, [Log.at(path).data[: removal.keep]])
    elif not removal.begun:
        replace(path, path.with_name(_LEAVING))
    return path.with_name(_LEAVING)


def _lines(path: Path) -> Iterator[tuple[Log, bytes]]:
    log = Log.at(path)
    return ((log, line) for line in log.lines() if b"sha256:" in line)


def _remove_attachments(store: Store, leaving: list[Path]) -> None:
    """Those that our own messages cited, unless any log or backup in the store still does."""
    unused: dict[bytes, list[Path]] = {}
    for path in leaving:
        with suppress(ToolError, *MISSHAPEN):
            for log, line in _lines(path):
                event: Any = log.parse(line)
                if event["type"] in ROLES and parse_mark(message_of(event)["id"]):
                    for reference in references(message_of(event)["content"]):
                        found = store.attachment_path(reference)
                        unused.setdefault(reference["attachmentId"].encode(), []).extend([found] if found else [])
    if not unused:
        return
    others = [folder / name for folder, names in store.folders() for name in names if ".jsonl" in name]
    for path in others + list(store.home.glob("zcode-tool-backups/*/*/*/*")):
        try:
            for _, line in _lines(path):
                for name in re.findall(rb"sha256:[0-9a-f]{64}", line):
                    unused.pop(name, None)
        except (OSError, ToolError):
            return  # What cannot be read may cite any of them.
    for path in (path for paths in unused.values() for path in paths):
        path.unlink(missing_ok=True)
        remove_empty(path.parent, store.home)
