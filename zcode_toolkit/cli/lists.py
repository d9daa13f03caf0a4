"""`zcode2dsh list` and `dsh2zcode list`."""

from __future__ import annotations

from argparse import Namespace

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.text import local_time
from zcode_toolkit.cli.outcomes import in_workspace
from zcode_toolkit.cli.output import show, table
from zcode_toolkit.model.conversation import DSH, ZCODE, one_line
from zcode_toolkit.move.stores import Stores


def _show(args: Namespace, sessions: list[Json], size: str, where: object) -> int:
    rows = [
        (one["id"], one[size], local_time(one["updated"]), one["sync"], one_line(one["title"], 80)) for one in sessions
    ]
    lines = table([("SESSION", size.upper(), "UPDATED", "SYNC", "TITLE"), *rows])
    show(args, sessions, lines if rows else [f"No sessions in {where}{f' for {args.cwd}' if args.cwd else ''}."])
    return 0


def zcode_sessions(args: Namespace) -> int:
    with Stores(args.db, args.root) as stores:
        database = stores.database
        chosen = [one for one in database.sessions.values() if one.listed and in_workspace(args.cwd, one.cwd)]
        sessions = [
            {
                "id": one.id,
                "messages": database.message_count(one.id),
                "updated": one.updated,
                "sync": stores.status(ZCODE, one.id),
                "title": one.title,
                "cwd": one.cwd,
            }
            for one in chosen[: args.limit]
        ]
        return _show(args, sessions, "messages", stores.zcode)


def dsh_sessions(args: Namespace) -> int:
    """Counts events, not messages: that number is in a log's last row, and the other needs all of it decoded."""
    with Stores(args.db, args.root) as stores:
        if not stores.dsh.home.is_dir():
            raise ToolError(f"There is no DSH store at {stores.dsh}. Start DSH once, or point --root at its home.")
        chosen = sorted(
            (one for one in stores.dsh.children("") if in_workspace(args.cwd, one.cwd)), key=lambda one: -one.updated
        )
        sessions = [
            {
                "id": one.id,
                "events": one.events,
                "updated": one.updated,
                "sync": stores.status(DSH, one.id),
                "title": one.title if one.header else "(unreadable: see `dsh scan`)",
                "cwd": one.cwd,
                "version": one.header.get("version"),
            }
            for one in chosen[: args.limit]
        ]
        return _show(args, sessions, "events", stores.dsh)
