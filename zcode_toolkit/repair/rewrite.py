"""Repairing a log on disk."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from dsh_format import name_version
from dsh_import import backup_path, fingerprint, session_lock
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import file_chunks, make_folder, publish, replace, shown
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.dsh.rules.checker import check_log
from zcode_toolkit.dsh.rules.findings import Finding
from zcode_toolkit.dsh.sidebar import forget_title, refresh_title
from zcode_toolkit.dsh.source import file_source
from zcode_toolkit.dsh.store import Store
from zcode_toolkit.repair.scan import images_of, mended, place, placement

_TIDIED = ("resaved", "repeated-message-id")  # No damage, but a repair takes them out.


@dataclass
class Repair:
    path: Path
    seen: tuple[int, int] | None  # The log's fingerprint when this was planned.
    store: Store | None
    findings: list[Finding] = field(default_factory=list)
    remaining: list[Finding] = field(default_factory=list)  # If there is any, nothing is written.
    fixes: dict[str, int] = field(default_factory=dict)
    session: str = ""
    data: bytes = b""
    target: Path | None = None  # None if this is a stray copy, which is only set aside.
    displaces: tuple[int, int] | None = None  # A shorter log that is at the target now.
    backup: Path | None = None

    @property
    def due(self) -> bool:
        """There is something to mend, and the log would be whole afterwards."""
        return bool(self.fixes) and not self.remaining

    @property
    def leaves_damage(self) -> bool:
        """It cannot be mended, or has not been yet."""
        damaged = any(finding.is_damage for finding in self.findings)
        return bool(self.remaining) or (damaged and not self.backup)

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
    repair = Repair(path, fingerprint(path), store, target=path)
    source = file_source(path, store)
    log = source.open()
    images = images_of(source)
    if log.name != shown(path):
        raise ToolError(
            f"{shown(path)} is a zip. Unzip it and name the log, or use `dsh2zcode convert`, which mends in memory."
        )
    findings, checker = check_log(log, images)
    header = checker.header if checker else None
    misplaced = placement(store, path, header) if store else []
    repair.findings = misplaced + findings
    repair.session = header["id"] if header else ""
    if not any(finding.is_damage or finding.code in _TIDIED for finding in repair.findings):
        return repair
    if store and header and misplaced:
        _plan_move(repair, store, header, misplaced)
    if repair.target:
        # A log that moves takes the form that its new name promises.
        plain = repair.target.suffix != ".zstd" if misplaced else log.plain
        result = mended(log, images, stand_ins, plain)
        repair.data = result.data
        repair.remaining += result.damage
        repair.fixes.update(result.draft.fixes)
        if log.resaved:
            repair.fixes["resaved"] = 1
    return repair


def _plan_move(repair: Repair, store: Store, header: Json, faults: list[Finding]) -> None:
    proper = place(store, repair.path, header, faults)
    repair.target = proper.target
    if proper.sound:
        repair.fixes = dict.fromkeys(sorted(finding.code for finding in faults), 1)
    else:
        repair.remaining = faults
    if repair.target and repair.target != repair.path:
        repair.displaces = fingerprint(repair.target)


def apply(repair: Repair, stamp: int) -> None:
    path = repair.path
    target = repair.target
    store = repair.store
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
            if repair.fixes.keys() & {"wrong-folder", "duplicate-id"}:
                _set_aside_other_generations(path, stamp)
            replace(path, backup)
        repair.backup = backup
        if store and target and cached:
            refresh_title(store, target)


def _set_aside_other_generations(log: Path, stamp: int) -> None:
    """An older generation left behind in a wrong folder would be the next to trip DSH."""
    for name in os.listdir(log.parent):
        if name != log.name and name_version(name) is not None:
            other = log.with_name(name)
            replace(other, backup_path(other, stamp))
