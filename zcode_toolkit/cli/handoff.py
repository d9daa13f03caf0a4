"""`handoff` and `recall`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace

from zcode_read import stored_rows
from zcode_toolkit.base.errors import ToolError, UsageError
from zcode_toolkit.base.jsonio import Json, dumps
from zcode_toolkit.base.text import printable
from zcode_toolkit.cli.outcomes import closing_lines, request_from, tell_pruned
from zcode_toolkit.cli.output import show, show_page
from zcode_toolkit.dsh.lookup import event_text
from zcode_toolkit.dsh.read import log_facts
from zcode_toolkit.dsh.source import Source
from zcode_toolkit.handoff import recall as session_recall
from zcode_toolkit.handoff.brief import DEFAULT_BUDGET, TooSmall, briefing
from zcode_toolkit.handoff.facts import FIRST_PROMPT
from zcode_toolkit.handoff.recall import PAGE, page_of
from zcode_toolkit.model.budget import text_tokens, tokens
from zcode_toolkit.model.conversation import CLIENT_NAMES, DSH, SUMMARY, Conversation, Message, messages, pointer, steps
from zcode_toolkit.model.marks import HANDOFF, digest
from zcode_toolkit.move.stores import Named, Stores
from zcode_toolkit.move.write import write_dsh, write_zcode

_OVERHEAD = 10_000  # Tokens of system prompt and tool schemas, roughly, in either client.
_FULL_ENOUGH = 0.7
_SUFFIX = " (continued)"


def _check(args: Namespace, source: Conversation) -> int:
    used = tokens(source.entries) + _OVERHEAD
    last = next((step for step in reversed(steps(source.live)) if step.usage), None)
    if last and last.usage and all(summary.ref < last.ref for summary in messages(source.entries, SUMMARY)):
        used = max(used, sum(last.usage))  # What the provider counted, unless a compaction came after.
    try:
        fresh = text_tokens(briefing(source, args.budget or DEFAULT_BUDGET)) + _OVERHEAD
    except TooSmall as error:
        fresh = text_tokens(briefing(source, error.needed)) + _OVERHEAD
    too_small, due = fresh > args.window * _FULL_ENOUGH, used >= args.window * _FULL_ENOUGH
    if too_small:
        advice = f"This window is too small for any handoff: a fresh session would start at about {fresh:,} tokens."
    elif due:
        advice = f"It is time to hand over. A fresh session would start at about {fresh:,} tokens."
    else:
        advice = f"There is no need to hand over yet; do it at about {_FULL_ENOUGH:.0%}."
    data = {"tokens": used, "window": args.window, "full": round(used / args.window, 3), "after_handoff": fresh}
    lines = [f"The context holds about {used:,} of {args.window:,} tokens ({used / args.window:.0%}).", advice]
    show(args, {**data, "hand_over": due and not too_small, "window_too_small": too_small}, lines)
    return 0


def handoff(args: Namespace) -> int:
    if args.check != bool(args.window) or (args.check and args.commit):
        raise UsageError("--check and --window go together, and without --commit")
    with Stores(args.db, args.root) as stores:
        source = stores.read(stores.find(args.name), children=False)
        if args.check:
            return _check(args, source)
        client = args.to or source.client
        if args.ignite and client != DSH:
            raise UsageError("--ignite needs a DSH target: add --to dsh")
        if not source.entries:
            raise ToolError(f"{source.id} holds no conversation yet, so there is nothing to hand over.")
        text = briefing(source, args.budget or DEFAULT_BUDGET)
        fresh = Conversation(
            source.client, source.id, source.title.removesuffix(_SUFFIX) + _SUFFIX, source.cwd, stores.stamp
        )
        fresh.entries = [Message(digest(text), stores.stamp, 0, content=[text], opens_turn=True)]
        fresh.warnings = source.warnings
        request = replace(request_from(args, True), action=HANDOFF, first_prompt=FIRST_PROMPT if args.ignite else "")
        request.options.budget = None  # Here --budget counts the briefing's characters.
        outcome = (write_dsh if client == DSH else write_zcode)(stores, fresh, request)
    tell_pruned(request)
    verb = "Created" if outcome.written else "Would create"
    lines = [
        f"{verb} the {CLIENT_NAMES[client]} session {outcome.target_id}, with a briefing of {len(text):,} characters."
    ]
    lines += [*(f"Note: {warning}" for warning in outcome.report.warnings), *closing_lines(args, outcome)]
    closing = "\n".join(map(printable, lines))
    show_page(args, {**outcome.to_json(), "briefing": text}, closing if outcome.written else f"{text}\n\n{closing}")
    return 0


def _outside_conversation(stores: Stores, named: Named, conversation: Conversation, ref: int) -> str:
    """Whatever else is stored at a pointer: a reminder, a rewound message, bookkeeping."""
    if isinstance(named, Source):
        first, last = 0, log_facts(conversation).events - 1
        found = event_text(named.open(), ref)
        if isinstance(found, int):  # A pruned copy, which stands for the result before it.
            return session_recall.at(conversation, found) or _outside_conversation(stores, named, conversation, found)
    else:
        first, last = 1, len(stored_rows(conversation).rows)
        parts = (
            stores.database.parts(named.id, stored_rows(conversation).rows[ref - 1].id) if first <= ref <= last else []
        )
        found = "\n".join(part["text"] if type(part.get("text")) is str else dumps(part) for part in parts)
    if not found:
        raise ToolError(
            f"{conversation.id} has nothing at {ref}; its pointers run from {first} to {last}. Try --search."
        )
    return f"{pointer(conversation, ref)} not part of the conversation that is carried:\n{found}"


def recall(args: Namespace) -> int:
    if args.seq is None and args.search is None:
        raise UsageError("pass --seq N or --search TEXT")
    with Stores(args.db, args.root) as stores:
        named = stores.find(args.name)
        conversation = stores.read(named, children=False, salvage=True)
        if args.search is None:
            whole = session_recall.at(conversation, args.seq) or _outside_conversation(
                stores, named, conversation, args.seq
            )
    data: Json
    if args.search is None:
        pieces = [whole[start : start + PAGE] for start in range(0, len(whole), PAGE)]
        text = pieces[(chosen := page_of(pieces, args.page, ""))[0][0]]
        data = {"seq": args.seq, "text": text}
    else:
        found = session_recall.search(conversation, args.search)
        pieces = [f"{pointer(conversation, match.ref)} {match.kind}: {match.text}" for match in found]
        chosen = page_of(pieces, args.page, "\n")
        text = "\n".join(pieces[index] for index in chosen[0]) or f'Nothing in {conversation.id} holds "{args.search}".'
        data = {
            "total": len(found),
            "matches": [dict(zip(("seq", "kind", "text"), found[index])) for index in chosen[0]],
        }
    pages = chosen[1]
    if any(code == "salvage-lost" for _, code in conversation.changes):
        data["readable_until"] = log_facts(conversation).events
        text += f"\n[The log is damaged from seq {log_facts(conversation).events} on, and --search does not reach past that.]"
    if pages > 1:
        text += f"\n[Page {args.page} of {pages}." + (
            f" Add --page {args.page + 1} for the next.]" if args.page < pages else "]"
        )
    show_page(args, {"session": conversation.id, **data, "page": args.page, "pages": pages}, text)
    return 0
