"""One write into either client: convert, check, show, apply. A preview is the same path without the last step."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

import dsh_import
import zcode_migrate
from zcode_migrate import Safety
from zcode_read import Session
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import one_writer, shown
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.paths import target_directory, typed_path, workspace_key
from zcode_toolkit.dsh.load import load
from zcode_toolkit.dsh.source import stored_source
from zcode_toolkit.dsh.store import SAFE_ID, Stored
from zcode_toolkit.model.compare import BEHIND, IN_STEP
from zcode_toolkit.model.conversation import DSH, ZCODE, Conversation, Entry, calls, steps, turns
from zcode_toolkit.model.delivery import Delivery, Options, Planner
from zcode_toolkit.model.marks import NEW, digest
from zcode_toolkit.model.names import derived_id
from zcode_toolkit.model.report import Report
from zcode_toolkit.move.preview import leave_files
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.zcode.parts import CHILD_PREFIX
from zcode_toolkit.zcode.selection import choose

CREATED, REPLACED, APPENDED, UNCHANGED, EXISTS = "created", "replaced", "appended", "unchanged", "exists"


class Empty(ToolError):
    """A session with no conversation yet."""


@dataclass
class Request:
    options: Options = field(default_factory=Options)
    safety: Safety = field(default_factory=Safety)
    commit: bool = False
    cwd: str | None = None
    map_cwd: list[tuple[str, str]] = field(default_factory=list)
    out_id: str | None = None
    out_dir: Path | None = None
    copy: bool = False
    overwrite: bool = False
    compression: str | None = None
    history: bool = True
    action: str = NEW
    first_prompt: str = ""


@dataclass
class Outcome:
    action: str
    client: str  # The target.
    source_id: str
    target_id: str
    title: str
    cwd: str
    path: str
    written: bool = False
    figures: Json = field(default_factory=dict)
    report: Report = field(default_factory=Report)
    listing: str = ""  # Where DSH's sidebar will show it.
    backup: str | None = None
    out_dir: str | None = None

    def to_json(self) -> Json:
        return {
            **{key: value for key, value in vars(self).items() if key != "figures"},
            **self.figures,
            "report": self.report.to_json(),
        }


def figures(entries: list[Entry], tokens: int, children: int) -> Json:
    made = calls(entries)
    return {
        "turns": len(turns(entries)),
        "steps": len(steps(entries)),
        "tool_calls": len(made),
        "tool_errors": sum(call.failed for call in made),
        "compacted_messages": sum(not entry.live for entry in entries),
        "subagents": children,
        "estimated_tokens": tokens,
    }


def fold_summary(source: Conversation, entries: list[Entry], budget: int) -> str:
    from zcode_toolkit.handoff import brief as handoff_brief

    return handoff_brief.fold_summary(source, entries, budget)


def _outcome(client: str, delivery: Delivery, path: Path, report: Report) -> Outcome:
    changed = [member for member in delivery.family() if member.new]
    if not (changed or delivery.existing):
        raise Empty(f"{delivery.source.id} holds no conversation yet, so there is nothing to move.")
    action = CREATED if not delivery.existing else APPENDED if changed else UNCHANGED
    title, children = (delivery.existing or delivery.source).title, sum(member is not delivery for member in changed)
    outcome = Outcome(
        action, client, delivery.source.id, delivery.target_id, title, delivery.cwd, shown(path), report=report
    )
    outcome.figures = figures(delivery.new, delivery.tokens, children)
    return outcome


def _kept_directory(base: Conversation, request: Request, report: Report) -> str:
    """A session cannot be moved to another directory by adding to it."""
    advice = "`sync --from` with --cwd PATH makes a fresh twin elsewhere"
    if not os.path.isdir(base.cwd):
        report.warn(
            f"{base.id} works in {base.cwd}, which does not exist here, so it cannot run a turn. Restore that "
            f"folder; or {advice}."
        )
    elif request.cwd and workspace_key(typed_path(request.cwd)) != workspace_key(base.cwd):
        report.warn(f"--cwd is for a new twin, and {base.id} stays in {base.cwd}. {advice}.")
    return base.cwd


def write_dsh(stores: Stores, source: Conversation, request: Request, base: Conversation | None = None) -> Outcome:
    store, report = stores.dsh, Report()
    if base:
        target_id, cwd = base.id, _kept_directory(base, request, report)
    else:
        cwd = target_directory(source.cwd, request.cwd, request.map_cwd, (session.cwd for session in store.all))
        target_id = _dsh_id(stores, source, request, cwd)
    plain = request.compression == "none" if request.compression else store.plain
    if plain != store.plain and not request.out_dir:
        raise ToolError(
            f"DSH reads {store} as {'plain' if store.plain else 'zstd'} logs, and one of the other kind there "
            "would stop "
            "every session from opening. Leave out --compression, or add --out-dir DIR to get such a file."
        )

    def child_id(seed: str) -> str:
        def taken(name: str) -> bool:  # Not by what a killed or overwritten export of this same session left.
            other = store.by_id.get(name)
            return other is not None and not (other.origin and other.path == store.log_path(cwd, name))

        return derived_id("", seed, taken)

    replaced = None
    if not base and target_id in store.by_id:
        natives = [load(stored_source(child)) for child in store.children(target_id) if not child.origin]
        replaced = Conversation(DSH, target_id, children=natives)
        link = stores.link(DSH, target_id)
        if not link or stores.status(DSH, target_id) not in (IN_STEP, BEHIND):
            report.warn(
                f"{target_id} has turns of its own. They will be only in the backup, which `rollback` puts back."
            )
    planner = Planner(request.options, report, child_id, fold_summary, stores.stamp, request.action)
    delivery = planner.plan(source, target_id, cwd, base, replaced=replaced)
    delivery.first_prompt = request.first_prompt
    outcome = _outcome(DSH, delivery, store.by_id[base.id].path if base else store.log_path(cwd, target_id), report)
    writes = dsh_import.prepare(store, delivery, store.plain, request.options, report)
    if writes and writes[-1].replaces and not base:
        outcome.action, outcome.backup = REPLACED, shown(dsh_import.backup_path(writes[-1].path, stores.stamp))
    if request.out_dir:
        loose = (
            writes if plain == store.plain else dsh_import.prepare(store, delivery, plain, request.options, Report())
        )
        outcome.out_dir = leave_files(stores, request.out_dir, DSH, delivery, report, loose, plain)
    if request.commit and writes:
        registry = dsh_import.apply(store, writes, stores.stamp)
        outcome.written = True
        if not base:
            ungrouped = f"under Ungrouped ({registry.obstacle})"
            outcome.listing = ungrouped if registry.obstacle else f"under {os.path.basename(cwd) or cwd}"
    return outcome


def _dsh_id(stores: Stores, source: Conversation, request: Request, cwd: str) -> str:
    store, wanted = stores.dsh, request.out_id
    if not wanted and request.overwrite and (link := stores.link(ZCODE, source.id)):
        if not (link.dsh.origin and link.dsh.origin.source == digest(source.id)):
            raise ToolError(f"{link.dsh.id} is the original of this session, not an export. Use `sync`, or --copy.")
        wanted = link.dsh.id
    if not wanted:
        return derived_id("session-", f"{request.action} {source.id}", store.by_id.__contains__)
    if not SAFE_ID.fullmatch(wanted):
        raise ToolError(
            "--out-id takes up to 120 ASCII letters, digits, - and _, because DSH sends it in an HTTP header."
        )
    # Windows and macOS would put two ids that differ only in case into one folder.
    for other in (
        session for session in store.all if wanted.lower() in (session.id.lower(), session.path.parent.name.lower())
    ):
        if other.path.parent != store.folder(cwd, wanted) or other.id != wanted:
            raise ToolError(
                f"DSH already has {other.id} in {shown(other.path.parent.parent)}, and one id in two folders stops its "
                "sessions from being listed. Use another id: --out-id ID, or --copy."
            )
        if not request.overwrite:
            raise ToolError(
                f"DSH already has {wanted}. Choose another --out-id, or export with --overwrite, which keeps a backup."
            )
    return wanted


def write_zcode(
    stores: Stores, source: Conversation, request: Request, base: Conversation | None = None, twin: bool = True
) -> Outcome:
    store, database, report, options = stores.zcode, stores.database, Report(), request.options
    if base:
        target_id, cwd = base.id, _kept_directory(base, request, report)
    else:
        cwd = target_directory(
            source.cwd, request.cwd, request.map_cwd, (one.cwd for one in database.sessions.values())
        )
        target_id = request.out_id or derived_id("sess_", f"{request.action} {source.id}", database.is_taken)
        if not SAFE_ID.fullmatch(target_id) or database.is_taken(target_id):
            raise ToolError(
                f"ZCode has or had {target_id}, or it is not made of ASCII letters, digits, - and _. Choose "
                "another --out-id."
            )
    selection = choose(stores.selections, options.provider, options.model, database.sequenced, report)

    def child_id(seed: str) -> str:
        return derived_id(f"{CHILD_PREFIX}agent_", seed, database.is_taken)

    delivery = Planner(options, report, child_id, fold_summary, stores.stamp, request.action).plan(
        source, target_id, cwd, base, twin
    )
    outcome = _outcome(ZCODE, delivery, store.path, report)
    writes = request.commit and outcome.action != UNCHANGED
    if request.out_dir or not writes:
        shown_report = report.copy() if writes else report  # The write below counts the same things again.
        zcode_migrate.check(store, delivery, selection, shown_report)
        if request.out_dir:
            outcome.out_dir = leave_files(stores, request.out_dir, ZCODE, delivery, shown_report)
    if writes:
        database.refresh()
        zcode_migrate.apply(store, delivery, selection, request.history, request.safety, report)
        outcome.written, outcome.backup = True, str(request.safety.snapshot or "") or None
    return outcome


def _wants_another(request: Request) -> bool:
    return bool(request.copy or request.out_id or request.overwrite or (request.out_dir and not request.commit))


def already_in_dsh(stores: Stores, session: Session, request: Request) -> Outcome | None:
    link = None if _wants_another(request) else stores.link(ZCODE, session.id)
    if link is None:
        return None
    finish_dsh(stores, link.dsh, request)
    return Outcome(EXISTS, DSH, session.id, link.dsh.id, link.dsh.title, link.dsh.cwd, shown(link.dsh.path))


def already_in_zcode(stores: Stores, dsh_id: str, request: Request) -> Outcome | None:
    twin = None if _wants_another(request) else stores.zcode_twin(dsh_id)
    if twin is None:
        return None
    finish_zcode(stores, twin, request)
    return Outcome(EXISTS, ZCODE, dsh_id, twin.id, twin.title, twin.cwd, str(stores.zcode))


def finish_dsh(stores: Stores, twin: Stored, request: Request) -> None:
    """Complete what a killed run left undone. Normally there is nothing."""
    if request.commit:
        dsh_import.finish_listing(stores.dsh, twin, stores.stamp)


def finish_zcode(stores: Stores, twin: Session, request: Request) -> None:
    store, database = stores.zcode, stores.database
    if not request.commit:
        return
    if twin.listed and database.has_index and twin.id not in database.index_rows and database.origin(twin.id):
        conversation = database.read(twin, children=False)
        database.refresh()
        zcode_migrate.finish_listing(store, conversation, request.safety)
    elif zcode_migrate.has_leftovers(store):
        with one_writer(store.path.parent):
            zcode_migrate.sweep(store)


def export(stores: Stores, session: Session, request: Request) -> Outcome:
    return already_in_dsh(stores, session, request) or write_dsh(stores, stores.database.read(session), request)
