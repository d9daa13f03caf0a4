"""Repairing a log on disk, and a verified copy of a store to fall back on."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from dsh_format import name_version
from dsh_import import backup_path, fingerprint, session_lock
from zcode_toolkit.base.errors import ToolError, size_text
from zcode_toolkit.base.files import Progress, file_chunks, make_folder, publish, replace, shown
from zcode_toolkit.base.jsonio import Json, dumps
from zcode_toolkit.dsh.rules.checker import check_log
from zcode_toolkit.dsh.rules.findings import Finding
from zcode_toolkit.dsh.sidebar import forget_title, refresh_title
from zcode_toolkit.dsh.source import file_source
from zcode_toolkit.dsh.store import Store
from zcode_toolkit.repair.scan import images_of, mended, place, placement

MANIFEST = "manifest.json"


@dataclass
class Repair:
    path: Path
    seen: tuple[int, int] | None
    store: Store | None
    findings: list[Finding] = field(default_factory=list)
    remaining: list[Finding] = field(default_factory=list)  # If there is any, nothing is written.
    fixes: dict[str, int] = field(default_factory=dict)
    session: str = ""
    data: bytes = b""
    target: Path | None = None  # None if this is a stray copy, which is only set aside.
    displaces: tuple[int, int] | None = None  # A shorter log that is at the target now.
    backup: Path | None = None

    def to_json(self) -> Json:
        return {
            "file": shown(self.path),
            "findings": [finding.to_json() for finding in self.findings],
            "fixes": self.fixes,
            "remaining": [finding.to_json() for finding in self.remaining],
            "target": self.target and shown(self.target),
            "backup": self.backup and shown(self.backup),
            "written": self.backup is not None,
        }


def plan(path: Path, store: Store | None, stand_ins: bool) -> Repair:
    repair, source = Repair(path, fingerprint(path), store, target=path), file_source(path, store)
    log, images = source.open(), images_of(source)
    if log.name != shown(path):
        raise ToolError(
            f"{shown(path)} is a zip. Unzip it and name the log, or use `dsh2zcode convert`, which mends in memory."
        )
    findings, checker = check_log(log, images)
    placed = placement(store, path, checker.header if checker else None) if store else []
    repair.findings, repair.session = placed + findings, checker.header["id"] if checker else ""
    if not any(finding.is_damage or finding.code in ("resaved", "repeated-message-id") for finding in repair.findings):
        return repair
    codes = {finding.code for finding in placed}
    if store and checker and codes:
        sound, repair.target = place(store, path, checker.header, placed)
        repair.remaining, repair.fixes = ([], dict.fromkeys(sorted(codes), 1)) if sound else (placed, {})
        repair.displaces = fingerprint(repair.target) if repair.target and repair.target != path else None
    if repair.target:
        plain = repair.target.suffix != ".zstd" if store and codes else log.plain
        draft, repair.data, left = mended(log, images, stand_ins, plain)
        repair.remaining += left
        repair.fixes.update(draft.fixes, **({"resaved": 1} if log.resaved else {}))
    return repair


def apply(repair: Repair, stamp: int) -> None:
    path, target, store = repair.path, repair.target, repair.store
    with ExitStack() as stack:
        for folder in dict.fromkeys([path.parent, (target or path).parent]):
            make_folder(folder)
            stack.enter_context(session_lock(folder))
        if fingerprint(path) != repair.seen or (target and target != path and fingerprint(target) != repair.displaces):
            raise ToolError(f"{shown(path)} changed while it was being checked, so it is left alone. Run this again.")
        backup = backup_path(path, stamp)
        if target and target.exists():
            publish(backup_path(target, stamp), file_chunks(target))
        cached = store and name_version(path.name) is not None and store.title_cache(repair.session).exists()
        if store and target and cached:  # It holds seqs, and DSH would trust it whatever the log now says.
            forget_title(store, repair.session)
        if target:
            publish(target, [repair.data])
        if target != path:
            # An older generation left behind in a wrong folder would be the next to trip DSH.
            whole_folder = repair.fixes.keys() & {"wrong-folder", "duplicate-id"}
            for name in os.listdir(path.parent) if whole_folder else ():
                if name != path.name and name_version(name) is not None:
                    replace(path.with_name(name), backup_path(path.with_name(name), stamp))
            replace(path, backup)
        repair.backup = backup
        if store and target and cached:
            refresh_title(store, target)


def _checksum(path: Path) -> str:
    summed = hashlib.sha256()
    for chunk in file_chunks(path):
        summed.update(chunk)
    return summed.hexdigest()


def _noting(chunks: Iterator[bytes], note: Callable[[bytes], None]) -> Iterator[bytes]:
    for chunk in chunks:
        note(chunk)
        yield chunk


def files_to_copy(store: Store, folder: Path) -> list[Path]:
    """Sessions, attachments and the sidebar's records. The rest of DSH's home holds its keys and its programs."""
    trees = [store.sessions, store.home / "attachments", store.home / "storages"]
    real, home = folder.resolve(), store.home if store.sessions.name == "sessions" else store.sessions
    if any(tree.resolve() in (real, *real.parents) for tree in (home, *trees)):
        raise ToolError(
            f"{shown(folder)} is inside the store, so nothing was copied or repaired. Choose a folder outside "
            f"{shown(home)}."
        )
    found: list[Path] = []

    def fail(error: OSError) -> None:
        raise error

    for tree in filter(Path.is_dir, trees):
        for parent, _, names in os.walk(tree, onerror=fail, followlinks=True):
            found += sorted(Path(parent, name) for name in names if Path(parent, name).is_file())
    return found


def copy_store(store: Store, folder: Path, progress: Progress) -> int:
    """Copy, then read each copy back. The manifest comes last: a folder without one is no whole copy."""
    files = files_to_copy(store, folder)
    make_folder(folder)
    needed, free = sum(path.stat().st_size for path in files), shutil.disk_usage(folder).free
    if free < needed:
        raise ToolError(
            f"The copy needs {size_text(needed)}, and {shown(folder)} has {size_text(free)} free. Nothing was repaired."
        )
    manifest = {}
    for done, path in enumerate(files):
        progress("Copying", done, len(files))
        name, summed = path.relative_to(store.home), hashlib.sha256()
        publish(folder / name, _noting(file_chunks(path), summed.update))
        if _checksum(folder / name) != summed.hexdigest():
            raise ToolError(f"The copy of {shown(path)} does not match it, so nothing was repaired. Try another disk.")
        manifest[name.as_posix()] = {"sha256": summed.hexdigest(), "bytes": (folder / name).stat().st_size}
    progress("Copying", len(files), len(files))
    publish(
        folder / MANIFEST,
        [dumps({"format": 1, "source": shown(store.home), "files": manifest}).encode("utf-8", "backslashreplace")],
    )
    return len(files)
