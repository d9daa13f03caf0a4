"""SQLite writes: an import in one transaction. `zcode_toolkit.zcode.undo` takes it out again."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from zcode_common import Store, columns, insert, project_id, slug, transaction, update
from zcode_read import stored_rows
from zcode_toolkit.base.errors import MISSHAPEN, ToolError
from zcode_toolkit.base.files import UNFINISHED, one_writer, publish, remove_empty
from zcode_toolkit.base.jsonio import Json, dumps, loads, mend_surrogates, text_or
from zcode_toolkit.model.conversation import PROMPT, Conversation, Goal, Message, messages
from zcode_toolkit.model.delivery import Delivery
from zcode_toolkit.model.marks import Batch
from zcode_toolkit.model.names import derived_id
from zcode_toolkit.model.report import Report
from zcode_toolkit.model.request import Safety
from zcode_toolkit.zcode import sidebar
from zcode_toolkit.zcode import snapshot as zcode_snapshot
from zcode_toolkit.zcode.rows import RowBuilder
from zcode_toolkit.zcode.selection import ENTRY_TYPE, Selection

HISTORY_PROMPTS = 20
STATE_TABLES = ("todo", "session_target")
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
    leaves the sidebar with a row whose session is missing: an import commits the index last, and an undo first."""
    with one_writer(store.path.parent):
        sweep(store)
        try:
            with ExitStack() as stack:
                commit_order = [store.path]
                if store.index.is_file():
                    commit_order = [store.index, store.path] if index_first else [store.path, store.index]
                # The transaction that is entered last commits first.
                opened = {path: stack.enter_context(transaction(path)) for path in reversed(commit_order)}
                index = opened.get(store.index)
                if index and not columns(index, "tasks"):
                    index = None
                yield Writing(store, opened[store.path], index)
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
            if delivery.new:
                sidebar.touch(out.index, delivery.target_id, session["time_updated"])
        elif out.index:
            sidebar.list_task(out.index, session, delivery.entries)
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
    exists = bool(_session_row(db, delivery.target_id))
    if delivery.existing:
        unchanged = exists and count == len(stored_rows(delivery.existing).rows)
    else:
        unchanged = not exists and count == 0
    if not unchanged:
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
            query = "update session set time_updated = max(time_updated, ?, ?) where id = ?"
            out.db.execute(query, [updated, delivery.shown_as_of, delivery.target_id])
        else:
            _write_session(out.db, delivery, parent, selection, updated, report)
        _write_rows(out.db, delivery.target_id, builder)
        _write_state(out.db, delivery, updated, report)
        yield builder
    for child in delivery.children:
        yield from _write_family(out, child, delivery.target_id, selection, report)


def _before(out: Writing, delivery: Delivery, time: int) -> Json:
    """What an append changes besides adding rows, so that undoing it needs no snapshot."""
    session_id = delivery.target_id
    session = _session_row(out.db, session_id)
    before = {"time_updated": session["time_updated"], "revert": text_or(session.get("revert")), "state_time": time}
    for table in _changed_state(delivery):
        if columns(out.db, table):
            rows = out.db.execute(f"select * from {table} where session_id = ?", [session_id])
            before[table] = [dict(row) for row in rows]
    if out.index:
        before["task"] = sidebar.activity(out.index, session_id)
    return before


def _cli_version(db: sqlite3.Connection) -> Any:
    """That of the newest session, or else of the last migration."""
    row = db.execute("select version from session order by rowid desc limit 1").fetchone()
    if not row and "app_version" in columns(db, "schema_migration"):
        row = db.execute("select app_version from schema_migration order by id desc limit 1").fetchone()
    return row[0] if row and row[0] else "0.0.0"


def _write_session(
    db: sqlite3.Connection, delivery: Delivery, parent: str | None, selection: Selection, updated: int, report: Report
) -> None:
    name = delivery.target_id
    created = delivery.source.created or delivery.entries[0].time
    row = {
        "id": name,
        "project_id": project_id(delivery.cwd),
        "parent_id": parent,
        "slug": slug(name),
        "directory": delivery.cwd,
        "path": delivery.cwd,
        "title": report.mended(delivery.source.title),
        "title_source": "custom",  # Any other may be overwritten by a generated title.
        "version": _cli_version(db),
        "task_type": "subagent_child" if parent else "interactive",
        "permission": '{"mode":"build"}',
        "trace_id": derived_id("", name),
        "time_created": created,
        "time_updated": max(created, updated, delivery.shown_as_of),
    }
    insert(db, "session", row)
    if selection.entry and columns(db, "session_entry"):
        entry = {
            "id": f"{name}:runtime-model-selection",
            "session_id": name,
            "type": ENTRY_TYPE,
            "data": dumps(selection.entry),
            "time_created": selection.time,
            "time_updated": selection.time,
        }
        insert(db, "session_entry", entry)


def _write_rows(db: sqlite3.Connection, session_id: str, builder: RowBuilder) -> None:
    sequenced = "sequence" in columns(db, "message")
    highest = "coalesce(max(sequence), -1)" if sequenced else "0"
    last = f"select coalesce(max(time_created), 0), {highest} from message where session_id = ?"
    time, sequence = db.execute(last, [session_id]).fetchone()
    names = "time_created, time_updated, data"
    slots = "?, ?, cast(? as text)"
    if sequenced:
        names += ", sequence"
        slots += ", ?"
    rows = builder.rows()
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        heads: list[tuple[Any, ...]] = []
        parts: list[tuple[Any, ...]] = []
        for row in batch:
            # Old layouts order by this column, so it never runs backwards. The JSON keeps the original time.
            time = max(time, row.time)
            sequence += 1
            heads.append((row.id, session_id, time, time, row.data, sequence))
            stem = row.id.removeprefix("msg")
            for index, text in enumerate(row.parts):
                parts.append((f"part{stem}_{index:05}", row.id, session_id, time, time, text, index))
        if not sequenced:  # The last value has no column.
            heads = [values[:-1] for values in heads]
            parts = [values[:-1] for values in parts]
        db.executemany(f"insert into message (id, session_id, {names}) values (?, ?, {slots})", heads)
        db.executemany(f"insert into part (id, message_id, session_id, {names}) values (?, ?, ?, {slots})", parts)


def _changed_state(delivery: Delivery) -> list[str]:
    """The tables whose rows this delivery replaces. A todo's priority does not count, since DSH has none."""
    old_todos = delivery.existing.todos if delivery.existing else []
    old_goal = delivery.existing.goal if delivery.existing else None
    tables = []
    if [(todo.content, todo.status) for todo in delivery.todos] != [(todo.content, todo.status) for todo in old_todos]:
        tables.append("todo")
    if _goal(delivery) != old_goal:
        tables.append("session_target")
    return tables


def _goal(delivery: Delivery) -> Goal | None:
    """ZCode has no blocked goals."""
    goal = delivery.goal
    return goal._replace(status="paused") if goal and goal.status == "blocked" else goal


def _write_state(db: sqlite3.Connection, delivery: Delivery, time: int, report: Report) -> None:
    changed = _changed_state(delivery)
    if "todo" in changed and columns(db, "todo"):
        _write_todos(db, delivery, time, report)
    if "session_target" in changed:
        _write_goal(db, delivery, time, report)


def _write_todos(db: sqlite3.Connection, delivery: Delivery, time: int, report: Report) -> None:
    old_todos = delivery.existing.todos if delivery.existing else []
    priorities = {todo.content: todo.priority for todo in old_todos}  # DSH has none, so keep those set in ZCode.
    db.execute("delete from todo where session_id = ?", [delivery.target_id])
    for position, todo in enumerate(delivery.todos):
        row = {
            "session_id": delivery.target_id,
            "content": report.mended(todo.content),
            "status": todo.status,
            "priority": priorities.get(todo.content, todo.priority),
            "position": position,
            "time_created": time,
            "time_updated": time,
        }
        insert(db, "todo", row)


def _write_goal(db: sqlite3.Connection, delivery: Delivery, time: int, report: Report) -> None:
    if not columns(db, "session_target"):
        report.warn("This version of ZCode has no goals, so the session's goal was left out.")
        return
    db.execute("delete from session_target where session_id = ?", [delivery.target_id])
    if goal := _goal(delivery):
        row = {
            "session_id": delivery.target_id,
            "target_id": derived_id("target_", f"{delivery.target_id} {time}"),
            "objective": report.mended(goal.objective),
            "status": goal.status,
            "tokens_used": 0,
            "time_used_seconds": 0,
            "time_created": time,
            "time_updated": time,
        }
        insert(db, "session_target", row)


def history_prefix(batch: Batch) -> str:
    return f"input_zt_{batch.owner}_{batch.stamp}_"


def _write_history(db: sqlite3.Connection, delivery: Delivery) -> None:
    """Offer the newest prompts to ZCode's prompt recall."""
    if not columns(db, "input_history"):
        return
    typed = [prompt for prompt in messages(delivery.new, PROMPT) if _typed_text(prompt).strip()]
    for number, prompt in enumerate(typed[-HISTORY_PROMPTS:]):
        row = {
            "id": f"{history_prefix(delivery.batch)}{number:02}",
            "project_id": project_id(delivery.cwd),
            "session_id": delivery.target_id,
            "kind": "prompt",
            "text": mend_surrogates(_typed_text(prompt))[0],
            "time_created": prompt.time,
        }
        insert(db, "input_history", row)


def _typed_text(prompt: Message) -> str:
    return "\n\n".join(item for item in prompt.content if isinstance(item, str))


def finish_listing(store: Store, conversation: Conversation, safety: Safety) -> None:
    """Add the index row of a session of ours, if a run was killed between the two databases."""
    store.refuse_if_running(safety.force)
    with writing(store) as out:
        if out.index:
            sidebar.list_task(out.index, _session_row(out.db, conversation.id), conversation.entries)


def rename(store: Store, session_id: str, title: str, time: int, safety: Safety) -> None:
    store.refuse_if_running(safety.force)
    title, _ = mend_surrogates(title)
    with writing(store) as out:
        values = {"title": title, "title_source": "custom", "time_title_updated": time}
        update(out.db, "session", values, id=session_id)
        if out.index:
            sidebar.retitle(out.index, session_id, title)
