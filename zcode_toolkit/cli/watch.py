"""`dsh watch` and `dsh blame`."""

from __future__ import annotations

import json
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from zcode_toolkit.base.text import counted, printable
from zcode_toolkit.cli.output import remark, show
from zcode_toolkit.cli.repair import named_store
from zcode_toolkit.repair.blame import NO_ACCIDENT, Blame, inquire
from zcode_toolkit.repair.watch import Watcher


def watch(args: Namespace) -> int:
    store = named_store(args)
    damaged = False
    with suppress(KeyboardInterrupt):
        watcher = Watcher(store)
        remark(f"Watching {counted(len(watcher), 'log')} in {store} for new damage. Ctrl-C stops.")
        for finding in watcher.follow():
            damaged = True
            line = f"{time.strftime('%H:%M:%S')} {finding.session}: {finding.text()}"
            print(json.dumps(finding.to_json()) if args.json else printable(line), flush=True)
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
    inquiry = inquire(args.name, args.root)
    lines = [line for found in inquiry.notable for line in _blame_lines(found)]
    lines += inquiry.unreadable
    if inquiry.whole_store:
        quiet = [found for found in inquiry.sessions if found.verdict == NO_ACCIDENT]
        lines.append(f"{counted(len(inquiry.sessions), 'session')}: {len(quiet)} {NO_ACCIDENT}.")
    sessions = [{"verdict": found.verdict, **asdict(found)} for found in inquiry.sessions]
    show(args, {"sessions": sessions, "unreadable": inquiry.unreadable}, lines)
    return 1 if inquiry.unreadable else 0
