"""`handoff` and `recall`."""

from __future__ import annotations

from argparse import Namespace
from typing import NamedTuple

from zcode_toolkit.base.errors import UsageError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.text import printable
from zcode_toolkit.cli.outcomes import closing_lines, request_from, tell_pruned
from zcode_toolkit.cli.output import show, show_page
from zcode_toolkit.handoff.brief import DEFAULT_BUDGET
from zcode_toolkit.handoff.facts import FIRST_PROMPT
from zcode_toolkit.handoff.fresh import FULL_ENOUGH, Fullness, fullness, successor
from zcode_toolkit.handoff.recall import PAGE, page_of, readable_until, search, whole_text
from zcode_toolkit.model.conversation import CLIENT_NAMES, DSH, Conversation, entry_text, pointer
from zcode_toolkit.model.marks import HANDOFF
from zcode_toolkit.move.standing import fullest
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.write import write


def _tell_fullness(args: Namespace, found: Fullness) -> int:
    fresh = f"would start at about {found.after_handoff:,} tokens."
    if found.window_too_small:
        advice = f"This window is too small for any handoff: a fresh session {fresh}"
    elif found.hand_over:
        advice = f"It is time to hand over. A fresh session {fresh}"
    else:
        advice = f"There is no need to hand over yet; do it at about {FULL_ENOUGH:.0%}."
    share = found.used / found.window
    data = {
        "tokens": found.used,
        "window": found.window,
        "full": round(share, 3),
        "after_handoff": found.after_handoff,
        "hand_over": found.hand_over,
        "window_too_small": found.window_too_small,
    }
    show(args, data, [f"The context holds about {found.used:,} of {found.window:,} tokens ({share:.0%}).", advice])
    return 0


def handoff(args: Namespace) -> int:
    if args.check != bool(args.window) or (args.check and args.commit):
        raise UsageError("--check and --window go together, and without --commit")
    budget = args.budget or DEFAULT_BUDGET
    request = request_from(args, True)
    request.options.budget = None  # Here --budget counts the briefing's characters.
    request.action = HANDOFF
    request.first_prompt = FIRST_PROMPT if args.ignite else ""
    with Stores(args.db, args.root) as stores:
        source = stores.read(fullest(stores, args.name), children=False, salvage=True)
        if args.check:
            return _tell_fullness(args, fullness(source, args.window, budget))
        client = stores.client(args.to or source.client)
        if args.ignite and client.name != DSH:
            raise UsageError("--ignite needs a DSH target: add --to dsh")
        fresh = successor(source, budget, stores.stamp)
        text = entry_text(fresh.entries[0])
        outcome = write(stores, client, fresh, request)
    tell_pruned(request)
    verb = "Created" if outcome.written else "Would create"
    made = f"the {CLIENT_NAMES[client.name]} session {outcome.target_id}"
    lines = [f"{verb} {made}, with a briefing of {len(text):,} characters."]
    lines += [f"Note: {warning}" for warning in outcome.report.warnings]
    lines += closing_lines(args, outcome)
    closing = "\n".join(map(printable, lines))
    show_page(args, {**outcome.to_json(), "briefing": text}, closing if outcome.written else f"{text}\n\n{closing}")
    return 0


class _Page(NamedTuple):
    text: str
    data: Json
    pages: int


def _text_page(args: Namespace, whole: str) -> _Page:
    pieces = [whole[start : start + PAGE] for start in range(0, len(whole), PAGE)]
    chosen, pages = page_of(pieces, args.page, "")
    return _Page(pieces[chosen[0]], {"seq": args.seq, "text": pieces[chosen[0]]}, pages)


def _search_page(args: Namespace, conversation: Conversation) -> _Page:
    found = search(conversation, args.search)
    pieces = [f"{pointer(conversation, match.ref)} {match.kind}: {match.text}" for match in found]
    chosen, pages = page_of(pieces, args.page, "\n")
    text = "\n".join(pieces[index] for index in chosen) or f'Nothing in {conversation.id} holds "{args.search}".'
    matches = [{"seq": found[index].ref, "kind": found[index].kind, "text": found[index].text} for index in chosen]
    return _Page(text, {"total": len(found), "matches": matches}, pages)


def recall(args: Namespace) -> int:
    if args.seq is None and args.search is None:
        raise UsageError("pass --seq N or --search TEXT")
    with Stores(args.db, args.root) as stores:
        session = fullest(stores, args.name)
        conversation = stores.read(session, children=False, salvage=True)
        if args.search is None:
            text, data, pages = _text_page(args, whole_text(session, conversation, args.seq))
        else:
            text, data, pages = _search_page(args, conversation)
    if (end := readable_until(conversation)) is not None:
        data["readable_until"] = end
        text += f"\n[The session is damaged at {pointer(conversation, end)}. What is missing there cannot be found.]"
    if pages > 1:
        more = f" Add --page {args.page + 1} for the next." if args.page < pages else ""
        text += f"\n[Page {args.page} of {pages}.{more}]"
    show_page(args, {"session": conversation.id, **data, "page": args.page, "pages": pages}, text)
    return 0
