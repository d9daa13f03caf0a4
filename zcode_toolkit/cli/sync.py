"""`sync`."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

from zcode_toolkit.cli.outcomes import Job, in_workspace, one_or_all, request_from, run_all, tell
from zcode_toolkit.model.compare import IN_STEP
from zcode_toolkit.move import sync as move_sync
from zcode_toolkit.move.stores import Link, Stores
from zcode_toolkit.move.write import Outcome, Request


def _sync_if_needed(stores: Stores, link: Link, choices: move_sync.Choices, _: Request) -> Outcome:
    if stores.standing(link) == IN_STEP:
        return move_sync.in_step(stores, link, choices)
    return move_sync.sync_pair(stores, link, choices)


def sync(args: Namespace) -> int:
    one_or_all(args)
    request = request_from(args, True)
    reasoning = True if args.keep_reasoning else False if args.drop_reasoning else None
    choices = move_sync.Choices(request, bool(args.budget or args.fidelity), reasoning, args.side)
    with Stores(args.db, args.root) as stores:
        stores.zcode.require()
        if not args.all:
            return tell(args, request, move_sync.sync(stores, stores.find(args.name, twins=True), choices))
        jobs = [
            Job(link.zcode.id, link.zcode.title, partial(_sync_if_needed, stores, link, choices))
            for link in stores.pairs()
            if in_workspace(args.workspace, link.zcode.cwd, link.dsh.cwd)
        ]
        return run_all(args, request, jobs)
