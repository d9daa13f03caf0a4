"""`dsh scan`, `scan-file`, `repair` and `safeguard`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from dsh_format import name_version
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import long_path, publish, shown, stamp_text
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.text import counted
from zcode_toolkit.cli.output import Progress, command, show
from zcode_toolkit.dsh.rules.findings import STORE, Finding
from zcode_toolkit.dsh.source import find_source
from zcode_toolkit.dsh.store import Store
from zcode_toolkit.model.marks import now
from zcode_toolkit.repair import page as dsh_html
from zcode_toolkit.repair import rewrite as dsh_repair
from zcode_toolkit.repair.rewrite import Repair
from zcode_toolkit.repair.scan import WITH_FLAG, YES, logs_in, scan_log, store_of

Scan = dict[str, list[Finding]]
_REPAIR_TEXT = {
    YES: "`dsh repair` can mend it",
    WITH_FLAG: "`dsh repair --stand-in` can mend it",
    "no": "no lossless repair",
}


def named_store(args: Namespace) -> Store:
    store = Store(args.name or args.root)
    if not store.sessions.is_dir():
        raise ToolError(
            f"There is no DSH store at {store}. Name DSH's home or its sessions folder; for one log, use `dsh "
            "scan-file`."
        )
    return store


def _scan(store: Store) -> Scan:
    paths, progress, found = logs_in(store), Progress(), {}
    for done, path in enumerate(paths, 1):
        found[shown(path)] = scan_log(path, store)
        progress("Scanning", done, len(paths))
    return found


def _damaged(scan: Scan) -> list[str]:
    return [name for name, findings in scan.items() if any(finding.is_damage for finding in findings)]


def _summary(scan: Scan) -> str:
    damaged = _damaged(scan)
    mendable = sum(scan[name][0].repair != "no" for name in damaged)
    verdict = f"{len(damaged)} damaged, of which {mendable} can be mended" if damaged else "no damage"
    homeless = sum(any(finding.code == "missing-directory" for finding in findings) for findings in scan.values())
    remark = f" {homeless} cannot run a turn without the project's folder." if homeless else ""
    return f"{counted(len(scan), 'log')} scanned: {verdict}.{remark}"


def _scan_lines(scan: Scan) -> Iterator[str]:
    for name, findings in scan.items():
        if findings:
            yield f"{findings[0].session}  {name}"
        for finding in findings:
            yield f"  {finding.text()}" + (f"; {_REPAIR_TEXT[finding.repair]}" if finding.is_damage else "")
    yield _summary(scan)


def _scan_json(scan: Scan) -> Json:
    findings = [finding.to_json() for findings in scan.values() for finding in findings]
    return {"scanned": len(scan), "damaged": len(_damaged(scan)), "findings": findings}


def _report(args: Namespace, where: str, scan: Scan) -> int:
    if args.html:
        path = long_path(args.html)
        if name_version(path.name) is not None or path.suffix in (".jsonl", ".zstd", ".zip") or shown(path) in scan:
            raise ToolError(
                f"--html would write over or pose as a log, {shown(path)}. Give it a name such as report.html."
            )
        publish(path, [dsh_html.page(where, _summary(scan), scan).encode()])
    show(args, _scan_json(scan), [*_scan_lines(scan), *([f"Report: {args.html}"] if args.html else [])])
    return 1 if _damaged(scan) else 0


def scan(args: Namespace) -> int:
    store = named_store(args)
    return _report(args, str(store), _scan(store))


def _named_log(args: Namespace) -> tuple[Path, Store | None]:
    store = Store(args.root)
    path = find_source(args.name, store).path
    assert path is not None
    return path, store_of(path, store)


def scan_file(args: Namespace) -> int:
    path, store = _named_log(args)
    return _report(args, shown(path), {shown(path): scan_log(path, store)})


def _repair_lines(repair: Repair) -> Iterator[str]:
    yield shown(repair.path)
    yield from (f"  {finding.text()}" for finding in repair.findings)
    if repair.remaining:
        codes = sorted({finding.code for finding in repair.remaining})
        yield f"Left as it is: there is no lossless repair for {', '.join(codes)}."
        if codes == ["unanswered-call"]:
            yield "--stand-in gives such a call a result that is marked as a stand-in."
        elif all(finding.effect == STORE for finding in repair.remaining):
            yield "Another log has this id. If `dsh scan` cannot mend that one either, move one out of the store."
        elif repair.session:
            yield "`dsh2zcode convert --salvage` can still move what precedes the damage."
    elif not repair.fixes:
        yield "Nothing to mend."
    else:
        fixes = ", ".join(f"{code} ({count})" for code, count in repair.fixes.items())
        yield f"{'Mended' if repair.backup else 'Would mend'}: {fixes}"
        if repair.target is None:
            yield "Another log of this session has every event of this one, so it is only set aside, as its backup."
        elif repair.target != repair.path:
            yield f"Its proper place is {shown(repair.target)}"
        if repair.backup:
            yield f"The original is kept as {shown(repair.backup)}; to undo, put it back while DSH is closed."


def repair(args: Namespace) -> int:
    planned = dsh_repair.plan(*_named_log(args), args.stand_in)
    due = bool(planned.fixes) and not planned.remaining
    if due and args.commit:
        dsh_repair.apply(planned, now())
    lines = [
        *_repair_lines(planned),
        *(["This was a preview. Add --commit to write it."] if due and not args.commit else []),
    ]
    show(args, planned.to_json(), lines)
    damaged = any(finding.is_damage for finding in planned.findings)
    return 1 if planned.remaining or (damaged and not planned.backup) else 0


def safeguard(args: Namespace) -> int:
    store, folder, stamp = named_store(args), long_path(args.backup_to), now()
    count = len(dsh_repair.files_to_copy(store, folder))
    if folder.exists() and any(folder.iterdir()):  # Never over an earlier copy, which may be the better one.
        folder /= f"dsh-{stamp_text(stamp)}"
    if args.commit:
        count = dsh_repair.copy_store(store, folder, Progress())
    lines = [f"{'Copied and verified' if args.commit else 'Would copy'} {counted(count, 'file')} to {shown(folder)}"]
    before, repairs = _scan(store), []
    lines += _scan_lines(before)
    for name in _damaged(before):
        if before[name][0].repair in (YES, WITH_FLAG)[: 1 + args.stand_in]:
            try:  # A fresh view each time: moving one log changes what is wrong with its namesake.
                planned = dsh_repair.plan(
                    long_path(name), Store(store.sessions) if args.commit else store, args.stand_in
                )
                if args.commit and planned.fixes and not planned.remaining:
                    dsh_repair.apply(planned, stamp)
                repairs.append(planned.to_json())
                lines += [line for line in _repair_lines(planned) if not line.startswith("  ")]
            except (ToolError, OSError) as error:
                repairs.append({"file": name, "written": False, "error": str(error)})
                lines.append(f"Not repaired: {error}")
    after = _scan(Store(store.sessions)) if args.commit and repairs else before
    again = command(args, "dsh", "safeguard", *filter(None, [args.name]), "--backup-to", args.backup_to, "--commit")
    lines.append(f"Afterwards, {_summary(after)}" if args.commit else f"This was a preview. To do it: {again}")
    data = {"copy": shown(folder), "files": count, "written": args.commit, "repairs": repairs}
    show(args, {**data, "before": _scan_json(before), "after": _scan_json(after)}, lines)
    return 1 if _damaged(after) else 0
