"""`dsh2zcode inspect`, `convert` and `verify`."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from functools import partial

from zcode_read import Session
from zcode_toolkit.base.errors import ToolError, UsageError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.text import counted
from zcode_toolkit.cli.outcomes import Job, in_workspace, one_or_all, request_from, run_all, tell
from zcode_toolkit.cli.output import show
from zcode_toolkit.dsh.load import load
from zcode_toolkit.dsh.read import log_facts
from zcode_toolkit.dsh.source import Source, find_source, stored_source
from zcode_toolkit.dsh.store import Stored
from zcode_toolkit.model.budget import tokens
from zcode_toolkit.model.compare import are_twins
from zcode_toolkit.model.conversation import PROMPT, calls, messages
from zcode_toolkit.model.names import NotFound
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.sync import refuse_divergence
from zcode_toolkit.move.write import Outcome, Request, already_in_zcode, write_zcode
from zcode_toolkit.zcode import validate as zcode_validate


def inspect(args: Namespace) -> int:
    with Stores(args.db, args.root) as stores:
        conversation = load(find_source(args.name, stores.dsh), args.salvage)
    facts = log_facts(conversation)
    made, seqs = calls(conversation.live), list(facts.live)
    data: Json = {
        "id": conversation.id,
        "title": conversation.title,
        "cwd": conversation.cwd,
        "version": facts.version,
        "events": facts.events,
        "compactions": facts.compactions,
        "prunes": facts.prunes,
        "live_events": dict(Counter(facts.live.values())),
        "live_seqs": seqs,
        "human_turns": len(messages(conversation.live, PROMPT)),
        "calls": len(made),
        "results": sum(call.answered for call in made),
        "unpaired_calls": [call.id for call in made if not call.answered],
        "estimated_tokens": tokens(conversation.entries),
        "subagents": [child.id for child in conversation.children],
        "warnings": conversation.warnings,
    }
    lines = [
        f"Session:     {conversation.id} (format v{facts.version}, {counted(facts.events, 'event')})",
        f"Title:       {conversation.title}",
        f"Directory:   {conversation.cwd}",
        f"Compactions: {len(facts.compactions)}, and {counted(facts.prunes, 'pruned result')}",
    ]
    for one in facts.compactions:
        gone = one["shadowed"]
        lines.append(
            f"  seq {one['seq']} shadowed {counted(len(gone), 'message')}"
            + (f", from seq {gone[0]} to {gone[-1]}" if gone else "")
        )
    lines.append(f"Live:        {counted(len(seqs), 'event')}" + (f", seq {min(seqs)} to {max(seqs)}" if seqs else ""))
    lines += [f"  {count:>6}  {kind}" for kind, count in data["live_events"].items()]
    lines.append(f"Human turns: {data['human_turns']}")
    lines.append(
        f"Calls:       {len(made)}, with {counted(data['results'], 'result')}; {len(data['unpaired_calls'])} unpaired"
    )
    lines += [f"  {call.name} ({call.id}) has no recorded result" for call in made if not call.answered]
    lines += [f"Context:     about {data['estimated_tokens']:,} tokens", f"Subagents:   {len(conversation.children)}"]
    show(args, data, lines + [f"Note: {warning}" for warning in conversation.warnings])
    return 0


def _convert(stores: Stores, source: Source, args: Namespace, request: Request) -> Outcome:
    conversation = load(source, args.salvage)
    if args.into:
        base = stores.database.read(stores.database.find(args.into))
        if are_twins(conversation, base):
            refuse_divergence(base, conversation)
        return write_zcode(stores, conversation, request, base, are_twins(conversation, base))
    conversation.title = args.title or conversation.title
    return already_in_zcode(stores, conversation.id, request) or write_zcode(stores, conversation, request)


def _convert_stored(stores: Stores, session: Stored, args: Namespace, request: Request) -> Outcome:
    return already_in_zcode(stores, session.id, request) or _convert(stores, stored_source(session), args, request)


def convert(args: Namespace) -> int:
    one_or_all(args)
    if args.into and (args.title or args.cwd or args.copy):
        raise UsageError("--title, --cwd and --copy are for a new session, not for --session")
    request = request_from(args, args.keep_reasoning, "balanced")
    with Stores(args.db, args.root) as stores:
        stores.zcode.require()
        if not args.all:
            return tell(args, request, _convert(stores, find_source(args.name, stores.dsh), args, request))
        if args.commit:
            stores.zcode.refuse_if_running(args.force)
        jobs = [
            Job(one.id, one.title, partial(_convert_stored, stores, one, args))
            for one in sorted(stores.dsh.children(""), key=lambda one: -one.updated)
            if in_workspace(args.workspace, one.cwd) and one.updated >= (args.since or 0)
        ]
        return run_all(args, request, jobs)


def in_zcode(stores: Stores, name: str) -> Session:
    """A ZCode session, which may also be named by its DSH twin."""
    try:
        return stores.database.find(name)
    except NotFound as missing:
        try:
            twin = stores.zcode_twin(name) or stores.zcode_twin(stores.dsh.find(name).id)
        except ToolError:
            twin = None
        if twin is None:
            raise missing from None
        return twin


def verify(args: Namespace) -> int:
    with Stores(args.db, args.root) as stores:
        session = in_zcode(stores, args.name)
        faults, notes = zcode_validate.verify(stores.database, session)
        count = stores.database.message_count(session.id)
        if args.zcode_check:
            from zcode_toolkit.zcode.check import resume_in_zcode

            faults += resume_in_zcode(stores.database, session)
            notes += [] if faults else ["your ZCode resumed a scratch copy, and returned the same messages"]
    lines = [
        f"{session.id}  {session.title}",
        *(f"  fault: {fault}" for fault in faults),
        *(f"  note: {note}" for note in notes),
    ]
    lines.append(
        f"damaged: {counted(len(faults), 'fault')}" if faults else f"ok: {counted(count, 'message')} pass every rule"
    )
    show(args, {"id": session.id, "ok": not faults, "messages": count, "faults": faults, "notes": notes}, lines)
    return 1 if faults else 0
