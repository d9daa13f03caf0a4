"""`dsh scan`, `scan-file`, `repair` and `safeguard`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import long_path, shown
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.text import counted
from zcode_toolkit.cli.output import Progress, command, show
from zcode_toolkit.dsh.rules.findings import STORE
from zcode_toolkit.dsh.store import Store
from zcode_toolkit.model.marks import now
from zcode_toolkit.repair import rewrite
from zcode_toolkit.repair.page import write_page
from zcode_toolkit.repair.rewrite import Repair
from zcode_toolkit.repair.safeguard import Failure, safeguard_store
from zcode_toolkit.repair.scan import NO, WITH_FLAG, YES, Scan, damaged_logs, find_log, scan_log, scan_store

_REPAIR_TEXT = {
    YES: "`dsh repair` can mend it",
    WITH_FLAG: "`dsh repair --stand-in` can mend it",
    NO: "no lossless repair",
}


def named_store(args: Namespace) -> Store:
    store = Store(args.name or args.root)
    if not store.sessions.is_dir():
        raise ToolError(
            f"There is no DSH store at {store}. "
            "Name DSH's home or its sessions folder; for one log, use `dsh scan-file`."
        )
    return store


def _summary(scan: Scan) -> str:
    damaged = damaged_logs(scan)
    mendable = [name for name in damaged if scan[name][0].repair != NO]
    homeless = [name for name in scan if any(finding.code == "missing-directory" for finding in scan[name])]
    verdict = f"{len(damaged)} damaged, of which {len(mendable)} can be mended" if damaged else "no damage"
    summary = f"{counted(len(scan), 'log')} scanned: {verdict}."
    if homeless:
        summary += f" {len(homeless)} cannot run a turn without the project's folder."
    return summary


def _scan_lines(scan: Scan) -> Iterator[str]:
    for name, findings in scan.items():
        if findings:
            yield f"{findings[0].session}  {name}"
        for finding in findings:
            if finding.is_damage:
                yield f"  {finding.text()}; {_REPAIR_TEXT[finding.repair]}"
            else:
                yield f"  {finding.text()}"
    yield _summary(scan)


def _scan_json(scan: Scan) -> Json:
    findings = [finding.to_json() for findings in scan.values() for finding in findings]
    return {"scanned": len(scan), "damaged": len(damaged_logs(scan)), "findings": findings}


def _report(args: Namespace, where: str, scan: Scan) -> int:
    lines = list(_scan_lines(scan))
    if args.html:
        write_page(long_path(args.html), where, _summary(scan), scan)
        lines.append(f"Report: {args.html}")
    show(args, _scan_json(scan), lines)
    return 1 if damaged_logs(scan) else 0


def scan(args: Namespace) -> int:
    store = named_store(args)
    return _report(args, str(store), scan_store(store, Progress()))


def scan_file(args: Namespace) -> int:
    path, store = find_log(args.name, Store(args.root))
    return _report(args, shown(path), {shown(path): scan_log(path, store)})


def _outcome_lines(repair: Repair) -> Iterator[str]:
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
    path, store = find_log(args.name, Store(args.root))
    planned = rewrite.plan(path, store, args.stand_in)
    if planned.due and args.commit:
        rewrite.apply(planned, now())
    lines = [shown(planned.path)]
    lines += [f"  {finding.text()}" for finding in planned.findings]
    lines += _outcome_lines(planned)
    if planned.due and not args.commit:
        lines.append("This was a preview. Add --commit to write it.")
    show(args, planned.to_json(), lines)
    return 1 if planned.leaves_damage else 0


def safeguard(args: Namespace) -> int:
    done = safeguard_store(named_store(args), long_path(args.backup_to), args.stand_in, args.commit, Progress)
    verb = "Copied and verified" if args.commit else "Would copy"
    lines = [f"{verb} {counted(done.files, 'file')} to {shown(done.folder)}", *_scan_lines(done.before)]
    for outcome in done.repairs:
        if isinstance(outcome, Failure):
            lines.append(f"Not repaired: {outcome.error}")
        else:
            lines += [shown(outcome.path), *_outcome_lines(outcome)]
    if args.commit:
        lines.append(f"Afterwards, {_summary(done.after)}")
    else:
        store_name = [args.name] if args.name else []
        again = command(args, "dsh", "safeguard", *store_name, "--backup-to", args.backup_to, "--commit")
        lines.append(f"This was a preview. To do it: {again}")
    data = {
        "copy": shown(done.folder),
        "files": done.files,
        "written": args.commit,
        "repairs": [outcome.to_json() for outcome in done.repairs],
        "before": _scan_json(done.before),
        "after": _scan_json(done.after),
    }
    show(args, data, lines)
    return 1 if damaged_logs(done.after) else 0
