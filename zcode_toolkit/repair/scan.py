"""Finding the faults of a log where it lies, and of a whole store. Only reads."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh_format import Log, log_name, name_version, newest_log
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import shown
from zcode_toolkit.base.jsonio import Json, loads, text_or
from zcode_toolkit.dsh.draft import Draft
from zcode_toolkit.dsh.mend import mend
from zcode_toolkit.dsh.rules.checker import ImageBytes, check_log
from zcode_toolkit.dsh.rules.findings import STORE, Finding
from zcode_toolkit.dsh.source import Source, file_source
from zcode_toolkit.dsh.store import Store

YES, WITH_FLAG = "yes", "--stand-in"


def logs_in(store: Store) -> list[Path]:
    """Each session's newest log, and every stray one that DSH would trip over."""
    found = []
    for folder, names in store.folders():
        stray = [name for name in names if name_version(name) is not None and name.endswith(".zstd") == store.plain]
        newest = newest_log([name for name in names if name not in stray])
        found += [folder / name for name in sorted([*stray, *filter(None, [newest])])]
    flat = [*store.sessions.glob("*/*.jsonl"), *store.sessions.glob("*/*.jsonl.zstd")]
    return found + sorted(path for path in flat if path.is_file())


def store_of(path: Path, known: Store) -> Store | None:
    if known.sessions in (path.parent.parent, path.parent.parent.parent):
        return known
    return Store.around(path) or Store.around(path / "flat")


def proper_path(store: Store, header: Json) -> Path:
    return store.folder(text_or(header.get("cwd")), header["id"]) / log_name(header["version"], store.plain)


def placement(store: Store, path: Path, header: Json | None) -> list[Finding]:
    found = []
    flat = path.parent.parent == store.sessions
    if not flat and name_version(path.name) is None:
        return []  # Such as a backup. DSH ignores it.
    if flat:
        found.append(Finding("flat-file", "a log lies directly in a project folder"))
    elif path.name.endswith(".zstd") == store.plain:
        kinds = ("compressed", "plain") if store.plain else ("plain", "zstd")
        found.append(Finding("plain-log", "a {} log lies in a store that DSH reads as {}".format(*kinds)))
    if header and header["id"] and not flat:
        proper = proper_path(store, header)
        if str(proper.parent).lower() != str(path.parent).lower() or not proper.parent.exists():
            found.append(Finding("wrong-folder", f"by its header, it belongs in {shown(proper.parent)}"))
        if name_version(path.name) != header["version"]:
            found.append(Finding("wrong-name", f"its header says format v{header['version']}, and its name does not"))
        for other in store.namesakes(header["id"], path.parent)[:1]:
            found.append(Finding("duplicate-id", f"{shown(other.path.parent)} has the same session id"))
    return found


def mended(log: Log, images: ImageBytes | None, stand_ins: bool, plain: bool) -> tuple[Draft, bytes, list[Finding]]:
    """The log after every lossless repair, and the damage that is left in it."""
    draft = Draft(log)
    if draft.header is None or draft.broken:
        return draft, b"", [finding for finding in check_log(log, images)[0] if finding.is_damage]
    mend(draft, images, stand_ins)
    data = draft.encode(plain)
    findings, _ = check_log(Log.of(log_name(plain=plain), data), images)
    return draft, data, [finding for finding in findings if finding.is_damage]


def images_of(source: Source) -> ImageBytes | None:
    """A log on its own has no attachments to be checked against."""
    return source.attachment if source.store or source.has_media else None


def scan_log(path: Path, store: Store | None) -> list[Finding]:
    try:
        source = file_source(path, store)
        log = source.open()
        findings, checker = check_log(log, images_of(source))
    except (OSError, ToolError) as error:
        return [Finding("unreadable", str(error), session=path.parent.name, file=shown(path))]
    header = checker.header if checker else None
    damaged = [finding for finding in findings if finding.is_damage]
    verdict = YES
    if damaged:
        verdict = "no"
        with suppress(ToolError):
            if not mended(log, images_of(source), False, log.plain)[2]:
                verdict = YES
            elif not mended(log, images_of(source), True, log.plain)[2]:
                verdict = WITH_FLAG
    placed = placement(store, path, header) if store else []
    for finding in placed + findings:
        finding.session, finding.file = header["id"] if header else path.parent.name, log.name
        if finding.is_damage:  # `repair` publishes only a log that is whole, so one answer holds for all its faults.
            finding.repair = verdict
    if store and header and placed and not place(store, path, header, placed).sound:
        if [finding.code for finding in placed] == ["duplicate-id"] and _rival_gives_way(store, path, header):
            return findings  # The other one is the stray, and is reported.
        for finding in placed:
            finding.repair = "no"
    return sorted(placed + findings, key=lambda finding: finding.effect != STORE)


class Place(NamedTuple):
    sound: bool  # False if another log of this session has events that this one lacks, and the other way round.
    target: Path | None = None  # None if it is only a copy, to be set aside.


def _events(path: Path) -> tuple[list[bytes], bool]:
    """The event lines that can be read, and whether that is all of them."""
    lines: list[bytes] = []
    try:
        for line in Log.at(path).lines():
            lines.append(line)
    except (ToolError, OSError):
        return lines[1:], False
    return lines[1:], True


def _starts_with(longer: list[bytes], shorter: list[bytes]) -> bool:
    with suppress(ValueError, ToolError):
        same = (one == other or loads(one.decode()) == loads(other.decode()) for one, other in zip(longer, shorter))
        return len(longer) >= len(shorter) and all(same)
    return False


def place(store: Store, path: Path, header: Json, faults: list[Finding]) -> Place:
    """A log is set aside only for a readable one that has every event of it."""
    proper, (mine, whole) = proper_path(store, header), _events(path)
    rivals = {
        other.path: other.path == proper_path(store, other.header)
        for other in store.namesakes(header["id"], path.parent)
    }
    rivals.update({proper: True} if proper.exists() and not proper.samefile(path) else {})
    misplaced = [finding.code for finding in faults] != ["duplicate-id"]
    for rival, well_placed in rivals.items():
        theirs, readable = _events(rival)
        wins_tie = (well_placed, path) > (not misplaced, rival)
        if whole and readable and _starts_with(theirs, mine) and (len(theirs) > len(mine) or wins_tie):
            return Place(True)
    return Place(misplaced and (proper not in rivals or _starts_with(mine, _events(proper)[0])), proper)


def _rival_gives_way(store: Store, path: Path, header: Json) -> bool:
    for other in store.namesakes(header["id"], path.parent):
        faults = placement(store, other.path, other.header)
        if [finding.code for finding in faults] == ["duplicate-id"] and not place(
            store, other.path, other.header, faults
        ).sound:
            return False
    return True
