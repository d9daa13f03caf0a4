"""SQLite writes: an import in one transaction. `zcode_undo` takes it out again."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from zcode_common import Store, columns, insert, project_id, slug, transaction
from zcode_read import stored_rows
from zcode_toolkit.base.errors import MISSHAPEN, ToolError
from zcode_toolkit.base.files import UNFINISHED, one_writer, publish, remove_empty
from zcode_toolkit.base.jsonio import Json, dumps, loads, mend_surrogates, text_or
from zcode_toolkit.model.conversation import PROMPT, Conversation, Entry, Goal, entry_text, messages
from zcode_toolkit.model.delivery import Delivery
from zcode_toolkit.model.marks import Batch
from zcode_toolkit.model.names import derived_id
from zcode_toolkit.model.report import Report
from zcode_toolkit.model.request import Safety
from zcode_toolkit.zcode import snapshot as zcode_snapshot
from zcode_toolkit.zcode.rows import RowBuilder
from zcode_toolkit.zcode.selection import ENTRY_TYPE, Selection

HISTORY_PROMPTS = 20
STATE_TABLES = ("todo", "session_target")
_SEARCHABLE = 200_000  # Characters of conversation in the desktop's search index.
_PENDING = "pending.zcode-tool"
_ROWS_AT_ONCE = 200


@dataclass
class Writing:
    store: Store
    db: sqlite3.Connection
    index: sqlite3.Connection | None

    def files_depend_on(self, files: dict[Path, str]) -> None:
        """Note that each artifact should exist only if its message does. However this ends, `sweep` sees to it."""
        if files:
            names = {f"{path.parent.name}/{path.name}": message for path, message in files.items()}
            publish(self.store.path.with_name(_PENDING), [dumps(names).encode()])


def has_leftovers(store: Store) -> bool:
    return store.path.with_name(_PENDING).exists() or any(store.path.parent.glob(f".*{UNFINISHED}"))


def sweep(store: Store) -> bool:
    """Clear what a write or an undo left, even a killed one. Returns whether files had lost their message."""
    zcode_snapshot.clear_unfinished(store)
    pending = store.path.with_name(_PENDING)
    for path in store.path.parent.glob(f".*{UNFINISHED}"):
        path.unlink()
    if not pending.exists():
        return False
    gone = False
    with store.reading() as db, suppress(*MISSHAPEN):
        for name, message in loads(pending.read_text("utf-8")).items():
            folder = store.artifact_folder(name.partition("/")[0])
            if not db.execute("select 1 from message where id = ?", [message]).fetchone():
                gone = True
                for path in [folder / Path(name).name, *folder.glob(f".*{UNFINISHED}")]:
                    path.unlink(missing_ok=True)
                remove_empty(folder, store.artifacts.parent)
    pending.unlink()
    return gone


@contextmanager
def writing(store: Store, index_first: bool = False) -> Iterator[Writing]:
    """Both databases are locked before either changes. They commit one after the other, in the order that never
    leaves the sidebar with a row whose session is missing."""
    with one_writer(store.path.parent):
        sweep(store)
        try:
            with ExitStack() as stack:
                paths = [store.path, *([store.index] if store.index.is_file() else [])]
                opened = {
                    path: stack.enter_context(transaction(path)) for path in (paths if index_first else paths[::-1])
                }
                index = opened.get(store.index)
                yield Writing(store, opened[store.path], index if index and columns(index, "tasks") else None)
        finally:
            with suppress(OSError, ToolError):
                sweep(store)


def check(store: Store, delivery: Delivery, selection: Selection, report: Report) -> None:
    """Build and check every row, and keep none."""
    for member in delivery.family():
        for _ in RowBuilder(member, store, selection.model, report).rows():
            pass


def apply(
    store: Store, delivery: Delivery, selection: Selection, history: bool, safety: Safety, report: Report
) -> None:
    store.refuse_if_running(safety.force)
    with writing(store) as out:
        for member in delivery.family():
            _refuse_if_changed(out.db, member)
        if safety.backup and not safety.snapshot:
            safety.snapshot = zcode_snapshot.take(store, f"before writing {delivery.target_id}", safety.progress)
        builders = list(_write_family(out, delivery, None, selection, report))
        if history:
            _write_history(out.db, delivery)
        session = _session_row(out.db, delivery.target_id)
        if out.index and delivery.existing:
            query = "update tasks set updated_at = max(updated_at, ?) where task_id = ?"
            out.index.execute(query, [session["time_updated"] if delivery.new else 0, delivery.target_id])
        elif out.index:
            _list_task(out.index, session, delivery.entries)
        artifacts = [artifact for builder in builders for artifact in builder.artifacts]
        out.files_depend_on({artifact.path: artifact.message_id for artifact in artifacts})
        for artifact in artifacts:
            publish(artifact.path, [artifact.content()])
    if safety.snapshot:
        with suppress(ToolError), one_writer(store.path.parent):
            safety.pruned += zcode_snapshot.prune(store, safety.keep_backups)


def _session_row(db: sqlite3.Connection, session_id: str) -> Json:
    return dict(db.execute("select * from session where id = ?", [session_id]).fetchone() or {})


def _refuse_if_changed(db: sqlite3.Connection, delivery: Delivery) -> None:
    count = db.execute("select count(*) from message where session_id = ?", [delivery.target_id]).fetchone()[0]
    expected = (True, len(stored_rows(delivery.existing).rows)) if delivery.existing else (False, 0)
    if (bool(_session_row(db, delivery.target_id)), count) != expected:
        raise ToolError(
            f"{delivery.target_id} changed while this was being prepared, so nothing was written. Run this again."
        )


def _write_family(
    out: Writing, delivery: Delivery, parent: str | None, selection: Selection, report: Report
) -> Iterator[RowBuilder]:
    if delivery.new:
        builder = RowBuilder(delivery, out.store, selection.model, report)
        updated = max(entry.time for entry in delivery.new)
        if delivery.existing:
            builder.undo_record = _before(out, delivery, updated)
            out.db.execute(
                "update session set time_updated = max(time_updated, ?) where id = ?", [updated, delivery.target_id]
            )
        else:
            _write_session(out.db, delivery, parent, selection, updated, report)
        _write_rows(out.db, delivery.target_id, builder)
        _write_state(out.db, delivery, updated, report)
        yield builder
    for child in delivery.children:
        yield from _write_family(out, child, delivery.target_id, selection, report)


def _before(out: Writing, delivery: Delivery, time: int) -> Json:
    """What an append changes besides adding rows, so that undoing it needs no snapshot."""
    session_id, row = delivery.target_id, _session_row(out.db, delivery.target_id)
    before: Json = {"time_updated": row["time_updated"], "revert": text_or(row.get("revert")), "state_time": time}
    for table in _changed_state(delivery):
        if columns(out.db, table):
            before[table] = [
                dict(row) for row in out.db.execute(f"select * from {table} where session_id = ?", [session_id])
            ]
    if out.index and (
        task := out.index.execute("select updated_at from tasks where task_id = ?", [session_id]).fetchone()
    ):
        before["task_updated_at"] = task[0]
    return before


def _write_session(
    db: sqlite3.Connection, delivery: Delivery, parent: str | None, selection: Selection, updated: int, report: Report
) -> None:
    name, created = delivery.target_id, delivery.source.created or delivery.entries[0].time
    version = db.execute("select version from session order by rowid desc limit 1").fetchone()
    if not version and "app_version" in columns(db, "schema_migration"):
        version = db.execute("select app_version from schema_migration order by id desc limit 1").fetchone()
    row = {
        "id": name,
        "project_id": project_id(delivery.cwd),
        "parent_id": parent,
        "slug": slug(name),
        "directory": delivery.cwd,
        "path": delivery.cwd,
        "title": report.mended(delivery.source.title),
        "title_source": "custom",  # Any other may be overwritten by a generated title.
        "version": (version and version[0]) or "0.0.0",
        "task_type": "subagent_child" if parent else "interactive",
        "permission": '{"mode":"build"}',
        "trace_id": derived_id("", name),
        "time_created": created,
        "time_updated": max(created, updated),
    }
    insert(db, "session", row)
    if selection.entry and columns(db, "session_entry"):
        entry = {
            "id": f"{name}:runtime-model-selection",
            "session_id": name,
            "type": ENTRY_TYPE,
            "data": dumps(selection.entry),
        }
        insert(db, "session_entry", {**entry, "time_created": selection.time, "time_updated": selection.time})


def _write_rows(db: sqlite3.Connection, session_id: str, builder: RowBuilder) -> None:
    sequenced = "sequence" in columns(db, "message")
    highest = "coalesce(max(sequence), -1)" if sequenced else "0"
    last = f"select coalesce(max(time_created), 0), {highest} from message where session_id = ?"
    time, sequence = db.execute(last, [session_id]).fetchone()
    names, slots, width = ("time_created, time_updated, data, sequence", "?, ?, cast(? as text), ?", None)
    if not sequenced:
        names, slots, width = "time_created, time_updated, data", "?, ?, cast(? as text)", -1
    rows = builder.rows()
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        heads, parts = [], []
        for row in batch:
            # Old layouts order by this column, so it never runs backwards. The JSON keeps the original time.
            time, sequence = max(time, row.time), sequence + 1
            heads.append((row.id, session_id, time, time, row.data, sequence)[:width])
            for index, text in enumerate(row.parts):
                parts.append((f"part{row.id[3:]}_{index:05}", row.id, session_id, time, time, text, index)[:width])
        db.executemany(f"insert into message (id, session_id, {names}) values (?, ?, {slots})", heads)
        db.executemany(f"insert into part (id, message_id, session_id, {names}) values (?, ?, ?, {slots})", parts)


def _changed_state(delivery: Delivery) -> list[str]:
    """The tables whose rows this delivery replaces."""
    existing, goal = delivery.existing, _goal(delivery)
    todos_differ = [todo[:2] for todo in delivery.todos] != [todo[:2] for todo in (existing.todos if existing else [])]
    return ["todo"] * todos_differ + ["session_target"] * (goal != (existing.goal if existing else None))


def _goal(delivery: Delivery) -> Goal | None:
    goal = delivery.goal
    return goal._replace(status="paused") if goal and goal.status == "blocked" else goal


def _write_state(db: sqlite3.Connection, delivery: Delivery, time: int, report: Report) -> None:
    session_id, existing, goal, changed = (
        delivery.target_id,
        delivery.existing,
        _goal(delivery),
        _changed_state(delivery),
    )
    common = {"session_id": session_id, "time_created": time, "time_updated": time}
    had = existing.todos if existing else []
    if "todo" in changed and columns(db, "todo"):
        priorities = {todo.content: todo.priority for todo in had}  # DSH has none, so keep those set in ZCode.
        db.execute("delete from todo where session_id = ?", [session_id])
        for position, todo in enumerate(delivery.todos):
            values = {"content": report.mended(todo.content), "priority": priorities.get(todo.content, todo.priority)}
            insert(db, "todo", {**common, **values, "status": todo.status, "position": position})
    if "session_target" not in changed:
        return
    if not columns(db, "session_target"):
        report.warn("This version of ZCode has no goals, so the session's goal was left out.")
        return
    db.execute("delete from session_target where session_id = ?", [session_id])
    if goal:
        values = {
            "target_id": derived_id("target_", f"{session_id} {time}"),
            "objective": report.mended(goal.objective),
        }
        insert(
            db, "session_target", {**common, **values, "status": goal.status, "tokens_used": 0, "time_used_seconds": 0}
        )


def history_prefix(batch: Batch) -> str:
    return f"input_zt_{batch.owner}_{batch.stamp}_"


def _write_history(db: sqlite3.Connection, delivery: Delivery) -> None:
    typed = [
        (prompt, "\n\n".join(item for item in prompt.content if isinstance(item, str)))
        for prompt in messages(delivery.new, PROMPT)
    ]
    newest = [(prompt, text) for prompt, text in typed if text.strip()][-HISTORY_PROMPTS:]
    for number, (prompt, text) in enumerate(newest if columns(db, "input_history") else []):
        row = {
            "id": f"{history_prefix(delivery.batch)}{number:02}",
            "project_id": project_id(delivery.cwd),
            "kind": "prompt",
        }
        insert(
            db,
            "input_history",
            {**row, "session_id": delivery.target_id, "text": mend_surrogates(text)[0], "time_created": prompt.time},
        )


def _list_task(index: sqlite3.Connection, session: Json, entries: list[Entry]) -> None:
    """Give a top-level session its row in the desktop's sidebar."""
    name, cwd, created, updated = (session[key] for key in ("id", "directory", "time_created", "time_updated"))
    if index.execute("select 1 from tasks where task_id = ?", [name]).fetchone():
        return
    searchable, size = [], 0
    for entry in entries:
        searchable.append(entry_text(entry))
        size += len(searchable[-1]) + 1
        if size > _SEARCHABLE:
            break
    # The provider is the agent, not the model: any other value is filtered out. The newer `host_id` and `cli_*`
    # columns stay NULL, which is what makes ZCode adopt the row at its next start.
    shared = {"title": session["title"], "mode": "build", "provider": "glm"}
    meta = {"taskId": name, "traceId": session.get("trace_id") or derived_id("", name), "workspacePath": cwd, **shared}
    row = {
        **shared,
        "workspace_key": cwd,
        "workspace_path": cwd,
        "task_id": name,
        "task_status": "completed",
        "created_at": created,
        "updated_at": updated,
        "meta_json": dumps({**meta, "createdAt": created, "updatedAt": updated, "status": "completed"}),
        "searchable_text": mend_surrogates("\n".join(searchable)[:_SEARCHABLE])[0],
    }
    insert(index, "tasks", row)


def finish_listing(store: Store, conversation: Conversation, safety: Safety) -> None:
    """Add the index row of a session of ours, if a run was killed between the two databases."""
    store.refuse_if_running(safety.force)
    with writing(store) as out:
        if out.index:
            _list_task(out.index, _session_row(out.db, conversation.id), conversation.entries)
