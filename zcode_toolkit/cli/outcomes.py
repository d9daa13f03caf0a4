"""What the commands that write a session share: reading their flags, and telling the outcome."""

from __future__ import annotations

import gc
import os
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_format import id_folder
from zcode_migrate import Safety
from zcode_toolkit.base.errors import ToolError, UsageError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.paths import typed_path, workspace_key
from zcode_toolkit.base.text import counted
from zcode_toolkit.cli.output import Progress, command, remark, show, table
from zcode_toolkit.model.budget import FIDELITY
from zcode_toolkit.model.conversation import CLIENT_NAMES, DSH, ZCODE, one_line
from zcode_toolkit.model.delivery import Options
from zcode_toolkit.model.report import Report
from zcode_toolkit.move.write import APPENDED, CREATED, EXISTS, REPLACED, UNCHANGED, Empty, Outcome, Request

_WOULD = {CREATED: "create", REPLACED: "replace", APPENDED: "add to"}
_DID = {CREATED: "Created", REPLACED: "Replaced", APPENDED: "Added to"}
_ROLLBACKS = {DSH: "zcode2dsh", ZCODE: "dsh2zcode"}


def request_from(args: Namespace, keep_reasoning: bool, fidelity: str = "full") -> Request:
    flag = vars(args).get
    budget = flag("budget") or FIDELITY[flag("fidelity") or fidelity]
    return Request(
        Options(keep_reasoning, flag("live_only", False), budget, flag("provider"), flag("model")),
        Safety(flag("force", False), not flag("no_backup"), flag("keep_backups", 5), Progress()),
        commit=flag("commit", False),
        cwd=flag("cwd"),
        map_cwd=flag("map_cwd", []),
        out_id=flag("out_id"),
        out_dir=Path(args.out_dir) if flag("out_dir") else None,
        copy=flag("copy", False),
        overwrite=flag("overwrite", False),
        compression=flag("compression"),
        history=not flag("no_history"),
    )


def one_or_all(args: Namespace) -> None:
    flag = vars(args).get
    if bool(args.name) == args.all:
        raise UsageError("name one session, or pass --all")
    if not args.all and (args.workspace or flag("since") is not None):
        raise UsageError("--workspace and --since narrow --all")
    for name, spelled in (("out_id", "--out-id"), ("into", "--session"), ("title", "--title"), ("side", "--from")):
        if args.all and flag(name):
            raise UsageError(f"{spelled} is for one session, not for --all")


def in_workspace(wanted: str | None, *directories: str) -> bool:
    return not wanted or workspace_key(typed_path(wanted)) in map(workspace_key, directories)


def figure_lines(figures: Json) -> Iterator[str]:
    counts = [counted(figures["turns"], "turn"), counted(figures["steps"], "step")]
    counts.append(f"{counted(figures['tool_calls'], 'tool call')} ({counted(figures['tool_errors'], 'error')})")
    counts += [counted(figures["subagents"], "subagent")] if figures["subagents"] else []
    yield f"Holds:      {', '.join(counts)}"
    older = f"; {counted(figures['compacted_messages'], 'older message')} shown but not sent"
    yield f"Context:    about {figures['estimated_tokens']:,} tokens{older if figures['compacted_messages'] else ''}"


def report_lines(report: Report) -> Iterator[str]:
    yield "Changes on the way:" + ("" if report.counts else " none")
    yield from report.lines()
    yield from (f"Note: {warning}" for warning in report.warnings)


def outcome_lines(args: Namespace, outcome: Outcome) -> Iterator[str]:
    client = CLIENT_NAMES[outcome.client]
    if outcome.action == EXISTS:
        yield f'Already in {client} as {outcome.target_id} ("{outcome.title}"). Nothing was written.'
        words = ["sync", outcome.target_id]
        if outcome.client == ZCODE and os.path.exists(args.name):
            words = ["dsh2zcode", "convert", args.name, "--session", outcome.target_id]
        yield f"To carry over what is new: {command(args, *words, '--commit')}"
        yield "To make another copy, add --copy."
        return
    if outcome.action == UNCHANGED:
        yield f"{outcome.source_id} and {outcome.target_id} are in step. Nothing was written."
        return
    verb = _DID[outcome.action] if outcome.written else f"Would {_WOULD[outcome.action]}"
    yield f"{verb} the {client} session {outcome.target_id}"
    yield from (f"Title:      {outcome.title}", f"From:       {outcome.source_id}", f"Directory:  {outcome.cwd}")
    yield f"Target:     {outcome.path}"
    for line in figure_lines(outcome.figures):
        yield line.replace("Holds:", "Adds: ") if outcome.action == APPENDED else line
    yield from report_lines(outcome.report)
    yield from closing_lines(args, outcome)


def closing_lines(args: Namespace, outcome: Outcome) -> Iterator[str]:
    if outcome.out_dir:
        yield f"Files:      {outcome.out_dir} (read preview.txt)"
    if not outcome.written:
        yield f"This was a preview: {CLIENT_NAMES[outcome.client]}'s store is untouched. Add --commit to write it."
        return
    if outcome.backup:
        yield f"Backup:     {outcome.backup}"
    if outcome.client == DSH:
        yield f'To open it: restart DSH, and look for "{outcome.title}" {outcome.listing}'.rstrip()
    else:
        yield f"To open it: restart the ZCode desktop, or run `zcode --resume {outcome.target_id}` in its directory"
    yield f"To undo:    {command(args, _ROLLBACKS[outcome.client], 'rollback', outcome.target_id)}"


def tell_pruned(request: Request) -> None:
    for path in request.safety.pruned:
        remark(f"Removed the old snapshot {path.name} (--keep-backups is {request.safety.keep_backups}).")


def tell(args: Namespace, request: Request, outcome: Outcome) -> int:
    tell_pruned(request)
    show(args, outcome.to_json(), outcome_lines(args, outcome))
    return 0


class Job(NamedTuple):
    id: str
    title: str
    run: Callable[[Request], Outcome]


def run_all(args: Namespace, request: Request, jobs: Sequence[Job]) -> int:
    """One bad session is reported, and the rest go on."""
    results: list[Json] = []
    rows, errors, total, progress = [("SESSION", "RESULT", "TARGET", "TITLE")], [], Report(), Progress(0)
    ungrouped = False
    for done, job in enumerate(jobs):
        progress("Sessions", done, len(jobs))
        gc.collect(1)  # Readers refer to themselves, so each finished session would stay in memory for long.
        try:
            outcome = job.run(replace(request, out_dir=request.out_dir and request.out_dir / id_folder(job.id)))
        except Empty:
            results.append({"action": "empty", "source_id": job.id})
            rows.append((job.id, "empty", "-", one_line(job.title, 50)))
            continue
        except (ToolError, OSError) as error:
            results.append(
                {"action": "failed", "source_id": job.id, "error": str(error), **getattr(error, "details", {})}
            )
            rows.append((job.id, results[-1].get("status", "failed"), "-", one_line(job.title, 50)))
            errors.append(f"{job.id}: {error}")
            continue
        results.append(outcome.to_json())
        total.add(outcome.report)
        ungrouped |= "Ungrouped" in outcome.listing
        result = {EXISTS: "already there", UNCHANGED: "in step"}.get(outcome.action)
        result = result or (_DID[outcome.action].lower() if outcome.written else f"would {_WOULD[outcome.action]}")
        rows.append((job.id, result, outcome.target_id, one_line(job.title, 50)))
    progress("Sessions", len(jobs), len(jobs))
    tell_pruned(request)
    written = [result for result in results if result.get("written")]
    lines = [*table(rows), *(report_lines(total) if total.counts or total.warnings else ())] if jobs else []
    lines.append(f"{counted(len(jobs), 'session')}: {len(written)} written, {len(errors)} failed.")
    lines += [f"Backup: {request.safety.snapshot}"] if request.safety.snapshot else []
    for client in sorted({result["client"] for result in written}):
        where = " Look under Ungrouped." if ungrouped and client == DSH else ""
        lines.append(
            f"Restart {CLIENT_NAMES[client]} to see them.{where} To undo one: "
            f"{command(args, _ROLLBACKS[client], 'rollback', 'TARGET')}"
        )
    lines += ["This was a preview. Add --commit to write."] if jobs and not request.commit else []
    show(args, {"sessions": results, "written": len(written), "failed": len(errors)}, lines)
    for error_text in errors:
        remark(error_text)
    return 1 if errors else 0
