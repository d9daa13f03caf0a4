"""`switch`, and the overview that `zcode-tool` alone prints."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.text import age, counted
from zcode_toolkit.cli.outcomes import tell_pruned, written_lines
from zcode_toolkit.cli.output import command, show, table
from zcode_toolkit.cli.sync import choices_from
from zcode_toolkit.cli.wording import headline, remarks
from zcode_toolkit.model.compare import AHEAD, BEHIND, DIVERGED, NOT_MOVED
from zcode_toolkit.model.conversation import CLIENT_NAMES, one_line
from zcode_toolkit.move import switch as move_switch
from zcode_toolkit.move.project import Recent, last_in_project, project, surrounding_session
from zcode_toolkit.move.standing import status
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.write import Outcome

_MOST_LINES = 6
_MOST_ROWS = 8


def _lines(args: Namespace, outcome: Outcome) -> list[str]:
    closing = []
    if args.dry_run:
        then = f" Afterwards you would {outcome.next_step}." if outcome.next_step else ""
        closing.append(f"This was a dry run: nothing was written.{then}")
    else:
        closing.append(f"Next: {outcome.next_step or f'open it in {CLIENT_NAMES[outcome.client]}'}")
        if outcome.written:
            held = [half for half in (outcome, outcome.other_half) if half and half.held_open]
            wait = "".join(f"quit {CLIENT_NAMES[half.client]}, then " for half in held)
            closing.append(f"Undo: {wait}{command(args, 'undo')}")
    body = remarks(outcome)
    room = _MOST_LINES - 1 - len(closing)
    if args.verbose:
        halves = [half for half in (outcome, outcome.other_half) if half and half.figures]
        details = [line for half in halves for line in written_lines(half)]
        body = [*details, *(line for line in body if f"Note: {line}" not in details)]
    elif len(body) > room:
        body = [*body[: room - 1], f"{body[room - 1]} (And {counted(len(body) - room, 'more note')}: see --verbose.)"]
    return [headline(outcome, args.dry_run), *body, *closing]


def switch(args: Namespace) -> int:
    choices = choices_from(args)
    choices.request.commit = not args.dry_run
    choices.request.to_top = True
    choices.request.safety.will_reload = True
    name = " ".join(args.name)
    with Stores(args.db, args.root) as stores:
        stores.require()
        surrounding = None if name else surrounding_session(stores)
        session = stores.find(name) if name else surrounding or last_in_project(stores, Path.cwd())
        outcome = move_switch.switch(stores, session, choices, args.to, leaving=surrounding is not None)
    tell_pruned(choices.request)
    show(args, outcome.to_json(), _lines(args, outcome))
    return 0


def _row(stores: Stores, recent: Recent) -> Json:
    sessions = [recent.session, *([recent.twin] if recent.twin else [])]
    return {
        "title": recent.session.title,
        "client": recent.session.client.name,
        "updated": recent.time,
        "sync": status(stores, recent.session),
        "ids": {session.client.name: session.id for session in sessions},
    }


def _state(stores: Stores, row: Json) -> str:
    here, there = CLIENT_NAMES[row["client"]], CLIENT_NAMES[stores.other(row["client"]).name]
    words = {NOT_MOVED: f"only in {here}", AHEAD: f"{here} is ahead", BEHIND: f"{there} is ahead", DIVERGED: "diverged"}
    return words.get(row["sync"]) or str(row["sync"])


def overview(args: Namespace) -> int:
    try:
        with Stores(args.db, args.root) as stores:
            folder, conversations = project(stores, Path.cwd())
            rows = [_row(stores, recent) for recent in conversations[:_MOST_ROWS]]
    except ToolError as error:  # This is also how a newcomer asks for help.
        show(args, {"error": str(error)}, [str(error), f"To check the set-up: {command(args, 'doctor')}"])
        return 0
    lines = [f"Conversations in {folder}:" if rows else f"No conversations in {folder}, in ZCode or in DSH."]
    cells = [
        (
            "",
            one_line(row["title"], 44),
            f"{CLIENT_NAMES[row['client']]}, {age(stores.stamp - row['updated'])}",
            _state(stores, row),
        )
        for row in rows
    ]
    lines += table(cells)
    if len(conversations) > len(rows):
        lines.append(f"  and {len(conversations) - len(rows)} older")
    if rows:
        hints = [
            (["switch"], "carry on with the first one in the other client"),
            (["switch", "WORDS"], "or with the one whose title has these words"),
        ]
    else:
        hints = [
            (["switch", "WORDS"], "carry a conversation over, named by part of its title"),
            (["doctor"], "check that both clients are found"),
        ]
    hints.append((["--help"], "everything else"))
    lines += ["", *table([(command(args, *words), text) for words, text in hints])]
    show(args, {"project": str(folder), "conversations": rows}, lines)
    return 0
