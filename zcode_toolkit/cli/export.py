"""`zcode2dsh inspect`, `export` and `verify`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from dsh_extract_reader import find_reader, replay
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json, dumps, object_or_empty
from zcode_toolkit.base.paths import NoDirectory
from zcode_toolkit.cli.outcomes import (
    Job,
    figure_lines,
    in_workspace,
    one_or_all,
    report_lines,
    request_from,
    run_all,
    tell,
)
from zcode_toolkit.cli.output import show
from zcode_toolkit.dsh.rules.checker import check_log
from zcode_toolkit.dsh.rules.findings import NOTE
from zcode_toolkit.dsh.source import Source, find_source, stored_source
from zcode_toolkit.model.conversation import ZCODE, one_line
from zcode_toolkit.model.names import NotFound
from zcode_toolkit.move import write as move_session
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.write import already_in_dsh, write_dsh
from zcode_toolkit.repair.scan import images_of


def inspect(args: Namespace) -> int:
    request = request_from(args, not args.drop_reasoning)
    with Stores(args.db, args.root) as stores:
        session = stores.database.find(args.name)
        twin, conversation = already_in_dsh(stores, session, request), stores.database.read(session)
        try:
            outcome = write_dsh(stores, conversation, request)
            target: str | None = outcome.path
            remark = ""
        except NoDirectory as error:  # The rest does not depend on the directory, and is still worth showing.
            outcome = write_dsh(stores, conversation, replace(request, cwd=os.getcwd(), out_id=None, overwrite=False))
            target, remark = None, str(error)
    if twin:
        target, remark = (
            twin.path,
            f"It is already there as {twin.target_id}, so `export` writes nothing without --copy.",
        )
    data = {
        "id": session.id,
        "title": outcome.title,
        "cwd": session.cwd,
        **outcome.figures,
        "path": target,
        "remark": remark,
    }
    lines = [f"Session:    {session.id}", f"Title:      {outcome.title}", f"Directory:  {session.cwd}"]
    lines += [*figure_lines(outcome.figures), *report_lines(outcome.report), f"Target:     {target or 'none yet'}"]
    show(args, {**data, "report": outcome.report.to_json()}, [*lines, *filter(None, [remark])])
    return 0


def export(args: Namespace) -> int:
    one_or_all(args)
    request = request_from(args, not args.drop_reasoning)
    with Stores(args.db, args.root) as stores:
        if not args.all:
            return tell(args, request, move_session.export(stores, stores.database.find(args.name), request))
        jobs = [
            Job(one.id, one.title, partial(move_session.export, stores, one))
            for one in stores.database.sessions.values()
            if one.listed and in_workspace(args.workspace, one.cwd) and one.updated >= (args.since or 0)
        ]
        return run_all(args, request, jobs)


def in_dsh(stores: Stores, name: str) -> Source:
    """A DSH session, which may also be named by its ZCode twin."""
    try:
        return find_source(name, stores.dsh)
    except NotFound as missing:
        try:
            link = stores.link(ZCODE, stores.database.find(name).id)
        except ToolError:
            raise missing from None
        if link is None:
            raise NotFound(
                f'"{name}" is a ZCode session with no copy in {stores.dsh}. `zcode2dsh export` makes one.'
            ) from None
        return stored_source(link.dsh)


def _message_lines(messages: list[Json]) -> Iterator[str]:
    for message in messages:
        for block in map(object_or_empty, message["content"]):
            detail = (
                block.get("text")
                or f"{block.get('name', '')} {block.get('arguments') or dumps(block.get('attachment', ''))}"
            )
            yield f"  {message['role']:<9} {block.get('type')!s:<9} {one_line(str(detail), 160)}"


def verify(args: Namespace) -> int:
    with Stores(args.db, args.root) as stores:
        source = in_dsh(stores, args.name)
    log = source.open()
    findings, checker = check_log(log, images_of(source))
    healthy = all(finding.effect == NOTE for finding in findings)
    data: Json = {"file": log.name, "findings": [finding.to_json() for finding in findings]}
    lines = [log.name, *(f"  {finding.text()}" for finding in findings)]
    lines.append(
        f"ok: {checker.next_seq:,} events pass every rule"
        if healthy and checker
        else "not ok: see `dsh scan` and `dsh repair`"
    )
    if args.harness_check:
        try:
            reader = find_reader(args.asar)
            verdict = data["harness"] = {"reader": reader.describe(), **replay(reader, [log])[0]}
        except ToolError as error:
            error.details = {**data, "ok": False}
            if not args.json:
                show(args, data, lines)
            raise
        healthy &= verdict["ok"]
        if verdict["ok"]:
            lines += [
                f"DSH's own reader ({verdict['reader']}) loads it. The model would see:",
                *_message_lines(verdict["messages"]),
            ]
        else:
            lines.append(f"DSH's own reader ({verdict['reader']}) refuses it: {verdict['error']}")
    show(args, {**data, "ok": healthy}, lines)
    return 0 if healthy else 1
