"""ZCode's strict rules. Its desktop validates a session as a whole, so one bad value rejects all of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from zcode_common import ARTIFACT_SCHEME, Artifacts, columns, project_id, read_only, row_json
from zcode_read import LISTED_TYPES, Database, Session
from zcode_toolkit.base.errors import MISSHAPEN, ToolError
from zcode_toolkit.base.jsonio import SURROGATE, Json, dumps, is_count, object_or_empty

_SHOWN = ("visible", "hidden")
_SEMANTICS = {
    "origin": ("real_user", "agent_runtime", "system", "migration", "import"),
    "kind": (
        "user_prompt",
        "slash_command",
        "assistant_response",
        "system_reminder",
        "todo_reminder",
        "rewind_notice",
        "background_notification",
        "subagent_notification",
        "fork_notice",
        "timeline_event",
        "compact_summary",
        "shared_context",
    ),
    "uiVisibility": (*_SHOWN, "debug"),
    "providerVisibility": _SHOWN,
    "transcriptVisibility": _SHOWN,
}
_SOURCES = (
    "agent_listing_delta",
    "background_task",
    "bot_topic_context",
    "fork",
    "goal-continuation",
    "goal_state_change",
    "plugin_reference",
    "rewind",
    "selection_side_chat",
    "shared_context",
    "subagent",
    "subagent_message",
    "todo_reminder",
    "workflow_launch",
)
_VISIBILITIES = ("user-visible", "model-only")
_MESSAGE_KEYS = {"user": {"time", "agent"}, "assistant": {"time", "agent", "parentID", "path", "cost", "tokens"}}
# Objects that may hold no other keys than these.
_CLOSED = {
    "time": {"created", "completed"},
    "path": {"cwd", "root"},
    "tokens": {"total", "input", "output", "reasoning", "cache"},
    "semantics": {*_SEMANTICS, "source", "commandName"},
}
_PART_KEYS = {
    "text": {"text"},
    "reasoning": {"text", "time"},
    "tool": {"callID", "tool", "state"},
    "file": {"mime", "url"},
    "compaction": {"auto"},
    "timeline": {"timelineType", "display"},
    "agent": {"name"},
    "subtask": {"prompt", "description", "agent"},
    "retry": {"attempt", "error", "time"},
    "snapshot": {"snapshot"},
    "patch": {"hash", "files"},
    "step-start": set(),
    "step-finish": {"reason", "cost", "tokens"},
}
_STATE_KEYS = {
    "completed": {"input", "output", "title", "metadata", "time"},
    "error": {"input", "error", "time"},
    "pending": {"input", "raw"},
    "running": {"input", "time"},
}
_TIMELINES = ("context_compaction", "model_change", "session_fork", "goal_verification", "worktree_creation")
_DISPLAYS = ("separator", "worklog")
_BOUNDARY_KEYS = {"boundaryId", "trigger", "traceId", "preCompactTokenCount", "summarizedMessageCount"}
_TRIGGERS = ("manual", "auto", "partial", "reactive", "session_memory")
_TASK_KEYS = {"taskId", "traceId", "title", "workspacePath", "createdAt", "updatedAt", "mode"}


def _key_faults(value: Json, needed: set[str], what: str) -> Iterator[str]:
    yield from (f"{what} lacks {key}" for key in sorted(needed - value.keys()))
    yield from (f"{what} has a null {key}" for key, member in value.items() if member is None)


def message_faults(data: Json) -> Iterator[str]:
    needed = _MESSAGE_KEYS.get(data["role"])
    if needed is None:
        yield "the role is unknown"
        return
    if not data.keys() >= needed or None in data.values():
        yield from _key_faults(data, needed, "the message")
        return
    for key, known in _CLOSED.items():
        if key in data and not known.issuperset(data[key]):
            yield f"{key} has an extra key"
    if "created" not in data["time"] or not all(map(is_count, data["time"].values())):
        yield "a time is not a whole number"
    if not data["agent"].strip() or ("path" in data and not all(map(str.strip, data["path"].values()))):
        yield "agent or path is blank"
    if "tokens" in data:
        tokens = data["tokens"]
        counts = (
            tokens["input"],
            tokens["output"],
            tokens["reasoning"],
            tokens["cache"]["read"],
            tokens["cache"]["write"],
        )
        if len(tokens["cache"]) != 2 or not all(map(is_count, counts)):
            yield "a token count is not a whole number"
    if "semantics" in data:
        for key, allowed in _SEMANTICS.items():
            if data["semantics"].get(key) not in allowed:
                yield f"semantics.{key} has an unknown value"
    unknown_source = "source" in data and data["source"] not in _SOURCES
    unknown_visibility = "visibility" in data and data["visibility"] not in _VISIBILITIES
    if unknown_source or unknown_visibility:
        yield "source or visibility has an unknown value"


def part_faults(part: Json) -> Iterator[str]:
    kind = part["type"]
    if kind not in _PART_KEYS:
        yield f"the part type {kind} is unknown"
    elif not part.keys() >= _PART_KEYS[kind] or None in part.values():
        yield from _key_faults(part, _PART_KEYS[kind], f"a {kind} part")
    elif kind == "tool":
        state = part["state"]
        if not (part["callID"].strip() and part["tool"].strip()):
            yield "a tool part has a blank id or name"
        if state["status"] not in _STATE_KEYS:
            yield "a tool's status is unknown"
        elif not state.keys() >= _STATE_KEYS[state["status"]] or None in state.values():
            yield from _key_faults(state, _STATE_KEYS[state["status"]], "a tool's state")
        elif type(state["input"]) is not dict or type(state.get("output", state.get("error", ""))) is not str:
            yield "a tool's input is not an object, or its output not a string"
        elif "time" in state and not all(map(is_count, state["time"].values())):
            yield "a tool's time is not a whole number"
    elif kind in ("text", "reasoning") and type(part["text"]) is not str:
        yield f"a {kind} part's text is not a string"
    elif kind == "file" and not (part["mime"].strip() and part["url"].strip()):
        yield "a file part has a blank mime or url"
    elif kind == "timeline" and (part["timelineType"] not in _TIMELINES or part["display"] not in _DISPLAYS):
        yield "a timeline part has an unknown type or display"
    elif "compactBoundary" in part:
        yield from _key_faults(part["compactBoundary"], _BOUNDARY_KEYS, "a compaction boundary")
        if part["compactBoundary"].get("trigger") not in _TRIGGERS:
            yield "a compaction's trigger is unknown"


def _cited(data: Json, parts: list[Any]) -> Iterator[str]:
    if "parentID" in data:
        yield data["parentID"]
    for part in parts:
        segment = object_or_empty(object_or_empty(part.get("compactBoundary")).get("preservedSegment"))
        yield from (segment[key] for key in ("headMessageId", "tailMessageId") if key in segment)


def _stored_faults(data: Json, parts: list[Any], seen: set[str], sequenced: bool) -> Iterator[str]:
    """Of one stored message. `seen` has its id, and those of the messages before it."""
    yield from message_faults(data)
    for part in parts:
        yield from part_faults(part)
    for other in _cited(data, parts):
        if other not in seen:
            yield f"it cites {other}, which is no earlier message"
    if data["role"] == "user" and not sequenced and type(data.get("model")) is not dict:
        yield "a user message lacks the model that this version of ZCode needs"
    if SURROGATE.search(dumps([data, parts])):
        yield "it holds half of a surrogate pair, which providers reject"


def _stored_notes(parts: list[Any], artifacts: Artifacts) -> Iterator[str]:
    files = []
    for part in parts:
        files.append(part)
        files.extend(object_or_empty(part.get("state")).get("attachments", ()))
    uris = [file["url"] for file in files if file["type"] == "file" and file["url"].startswith(ARTIFACT_SCHEME)]
    if not all(map(artifacts.find, uris)):
        yield "an attachment's file is missing, so the model gets only its name"
    tools = [part for part in parts if part["type"] == "tool"]
    if len({part["callID"] for part in tools}) < len(tools):
        yield "two calls share an id, so ZCode replays only the last"
    if any(part["state"]["status"] in ("pending", "running") for part in tools):
        yield "a call has no result, so ZCode replays it as interrupted"


def verify(database: Database, session: Session) -> tuple[list[str], list[str]]:
    """Faults, and notes that are not faults. Reads this session alone."""
    faults = []
    notes = []
    seen = set()
    places = []
    artifacts = Artifacts(database.store)
    wanted = f"id, {'sequence' if database.sequenced else 'null'}, data"
    for number, (name, place, text) in enumerate(database.messages(session.id, wanted), 1):
        seen.add(name)
        if place is not None:
            places.append(place)
        try:
            data = row_json(text)
            parts = database.parts(session.id, name)
            found = list(_stored_faults(data, parts, seen, database.sequenced))
            for note in _stored_notes(parts, artifacts):
                notes.append(f"message {number}: {note}")
        except (ToolError, *MISSHAPEN):
            found = ["it or one of its parts is not the JSON that ZCode writes"]
        faults += [f"message {number} ({name}): {fault}" for fault in found]
    with suppress(*MISSHAPEN):
        cursor = row_json(database.revert_text(session.id))["branchCutAfterMessageID"]
        if cursor not in seen:
            faults.append(f"its rewind cites {cursor}, which is gone, so ZCode replays no later message")
    if len(set(places)) < len(places):
        faults.append("two messages have one sequence number, so their order is in doubt")
    owners = database.db.execute("select distinct message_id from part where session_id = ?", [session.id])
    faults += [f"parts belong to {row[0]}, which is no message of this session" for row in owners if row[0] not in seen]
    row = database.db.execute("select project_id from session where id = ?", [session.id]).fetchone()
    if row[0] != project_id(session.cwd):
        notes.append(f"project_id is {row[0]}, where ZCode would derive {project_id(session.cwd)}")
    if not any(entry["type"] == "runtime/model_selection" for entry in database.rows_of("session_entry", session.id)):
        notes.append("no model is selected, so ZCode will need you to pick one")
    if session.deleted:
        faults.append("the session is deleted, so ZCode will not resume it")
    elif not database.store.index.is_file():
        notes.append("there is no desktop task index here; the ZCode CLI needs none")
    elif session.id not in database.index_rows and not database.origin(session.id):
        notes.append("it has no row in the desktop's task index yet; ZCode adds one when it opens that workspace")
    elif session.kind in LISTED_TYPES:
        faults += _index_faults(database, session)
    return faults, notes


def _index_faults(database: Database, session: Session) -> list[str]:
    with read_only(database.store.index) as index:
        query = "select provider, meta_json from tasks where task_id = ? and workspace_key = ?"
        row = index.execute(query, [session.id, session.cwd]).fetchone() if columns(index, "tasks") else None
    if row is None:
        return ["it has no row in the desktop's task index; running the same `convert --commit` again adds one"]
    try:
        missing = _TASK_KEYS - row_json(row["meta_json"]).keys()
    except MISSHAPEN:
        missing = _TASK_KEYS
    faults = [f"its task index row lacks {key}" for key in sorted(missing)]
    if row["provider"] != "glm":
        faults.append("its task index row has a provider that the desktop hides")
    return faults
