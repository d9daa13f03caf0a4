"""Both `rollback` commands."""

from __future__ import annotations

from argparse import Namespace

import zcode_migrate
from zcode_migrate import Safety
from zcode_toolkit.base.errors import ToolError, UsageError, size_text
from zcode_toolkit.base.files import one_writer, shown
from zcode_toolkit.cli.convert import in_zcode
from zcode_toolkit.cli.export import in_dsh
from zcode_toolkit.cli.output import Progress, show, table
from zcode_toolkit.dsh import undo as dsh_undo
from zcode_toolkit.model.names import NotFound
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.zcode import snapshot as zcode_snapshot
from zcode_toolkit.zcode import undo as zcode_undo


def _refuse_if_continued(args: Namespace, continued: list[str]) -> None:
    if continued and not args.force:
        raise ToolError(
            f"{continued[0]} was continued after zcode-tool wrote it, and undoing would remove that work too. "
            "Nothing was changed. Pass --force to undo it anyway; a copy is kept first."
        )


def _tell(
    args: Namespace, removed: list[str], copy: object, verbs: tuple[str, str] = ("Would remove", "Removed")
) -> int:
    lines = [f"{verbs[not args.dry_run]} {what}" for what in removed]
    lines += [f"A copy is kept in {shown(str(copy))}"] if copy else []
    show(args, {"undone": removed, "written": not args.dry_run, "copy": shown(str(copy)) if copy else None}, lines)
    return 0


def from_dsh(args: Namespace) -> int:
    with Stores(args.db, args.root) as stores:
        try:
            undo = dsh_undo.plan(stores.dsh, args.name)
        except NotFound:
            twin = stores.stored(in_dsh(stores, args.name))
            if twin is None:
                raise
            undo = dsh_undo.plan(stores.dsh, twin.id)
    _refuse_if_continued(args, [removal.session.id for removal in undo.removals if removal.continued])
    if not args.dry_run:
        dsh_undo.apply(undo, args.force)
    return _tell(args, [removal.describe() for removal in undo.removals], undo.copy)


def from_zcode(args: Namespace) -> int:
    if not (args.name or args.list_backups):
        raise UsageError("name a session, or pass --list-backups")
    safety = Safety(args.force, progress=Progress())
    with Stores(args.db, args.root) as stores:
        store = stores.zcode
        store.require()
        if args.list_backups:
            found = [snapshot.to_json() for snapshot in reversed(zcode_snapshot.snapshots(store))]
            rows = [(one["name"], size_text(one["bytes"]), one["reason"]) for one in found]
            show(
                args,
                found,
                table([("SNAPSHOT", "SIZE", "TAKEN"), *rows]) if rows else [f"No snapshots beside {store}."],
            )
            return 0
        if args.purge:
            return _purge(args, stores, safety)
        if not args.dry_run and zcode_migrate.has_leftovers(store):
            with one_writer(store.path.parent):
                if zcode_migrate.sweep(store):  # A rerun must not go on to undo the write before that one.
                    return _tell(args, ["what an interrupted command had left, and nothing else"], None)
        removals = zcode_undo.plan(stores.database, in_zcode(stores, args.name))
        _refuse_if_continued(args, [removal.session.id for removal in removals if removal.continued])
        if not args.dry_run:
            stores.database.refresh()
            zcode_undo.apply(store, removals, safety)
    return _tell(args, [removal.describe() for removal in removals], safety.snapshot)


def _purge(args: Namespace, stores: Stores, safety: Safety) -> int:
    snapshot = zcode_snapshot.find_snapshot(stores.zcode, args.purge).path
    wanted = zcode_undo.plan_restore(stores.database, snapshot, args.name)
    _refuse_if_continued(args, wanted.sessions[: wanted.continued])
    if not args.dry_run:
        stores.database.refresh()
        zcode_undo.restore(stores.zcode, wanted, safety)
    if wanted.in_snapshot:
        return _tell(
            args, [f"{wanted.sessions[0]} from {snapshot.name}"], safety.snapshot, ("Would restore", "Restored")
        )
    return _tell(args, [f"{wanted.sessions[0]}, which {snapshot.name} does not have"], safety.snapshot)
