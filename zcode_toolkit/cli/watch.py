"""`dsh watch` and `dsh blame`."""

from __future__ import annotations

import json
import os
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from dsh_format import newest_log
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.text import counted, printable
from zcode_toolkit.cli.output import remark, show
from zcode_toolkit.cli.repair import named_store
from zcode_toolkit.dsh.source import find_source, stored_source
from zcode_toolkit.dsh.store import Store
from zcode_toolkit.repair.blame import NO_ACCIDENT, Blame, blame
from zcode_toolkit.repair.watch import Watcher

_PAUSE = 0.3


def watch(args: Namespace) -> int:
    store, damaged = named_store(args), False
    try:
        watcher = Watcher(store)
        remark(f"Watching {counted(len(watcher), 'log')} in {store} for new damage. Ctrl-C stops.")
        while True:
            for finding in watcher.poll():
                damaged = True
                line = f"{time.strftime('%H:%M:%S')} {finding.session}: {finding.text()}"
                print(json.dumps(finding.to_json()) if args.json else printable(line), flush=True)
            time.sleep(_PAUSE)
    except KeyboardInterrupt:
        return 1 if damaged else 0


def _blame_lines(found: Blame) -> Iterator[str]:
    yield f"{found.verdict}  {found.session}"
    for stop in found.stops:
        yield f"  seq {stop.seq}: turn {stop.turn} {stop.how}: {stop.verdict}"
        for call in stop.evidence:
            flag = "  <- the likely cause" if call["cause"] else ""
            yield f"    seq {call['seq']}: {call['tool']} {call['command']} ({call['state']}){flag}"
        if not stop.evidence:
            yield "    No call was running, or had just run."
    yield from (f"  {text}" for text in found.remarks)


def blame_command(args: Namespace) -> int:
    whole_store = os.path.isdir(args.name) and not newest_log(os.listdir(args.name)) and Store(args.name).all
    found, failed = [], []
    if whole_store:
        for session in Store(args.name).all:
            try:
                found.append(blame(stored_source(session)))
            except (ToolError, OSError) as error:
                failed.append(f"{session.id} cannot be read: {error}")
    else:
        found.append(blame(find_source(args.name, Store(args.root))))
    notable = [one for one in found if one.verdict != NO_ACCIDENT or one.remarks or not whole_store]
    lines = [line for one in notable for line in _blame_lines(one)] + failed
    if whole_store:
        lines.append(
            f"{counted(len(found), 'session')}: {sum(one.verdict == NO_ACCIDENT for one in found)} {NO_ACCIDENT}."
        )
    show(args, {"sessions": [{"verdict": one.verdict, **asdict(one)} for one in found], "unreadable": failed}, lines)
    return 1 if failed else 0
