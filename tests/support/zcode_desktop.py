"""A stand-in for ZCode's desktop as it opens a stored session: its turns, forks, subagent cards and goal.

It is written from the source of zai-org/ZCode, at the version named beside each rule. "(fork)" marks a file read in
the public fork osben/ZCode, at 3.16.2 unless a commit is named. Workflow launches and old `/compact` rows are left out.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zcode_replay import Json, branch, connect, load

# conversation-message-projection-policy.ts, 4.0.0: sources that open a turn, and the others that hide a row.
WAKING = re.compile("background_task|task_notification|subagent(_message)?|goal-continuation|target_continuation")
QUIET = re.compile(
    "agent_(listing_delta|control_message)|goal_(completion_verification|state_change)|plugin_reference|rewind"
    "|bot_topic_context|queued_system_notification|resume_(goal_state|referenced_session_context)"
    "|selection_side_chat|task_status|todo_reminder"
)
NOTIFICATION = re.compile(r"\s*<(task|subagent)-notification>")
OLD_NOTE = re.compile(
    r'\A\s*<system-reminder source="goal-continuation">|(Conversation|Workspace) rewind applied\.'
    r"|\A\s*<system-reminder>[\s\S]*(Continue working toward the active session goal\.|Current session goal state)"
)


@dataclass
class Turn:
    prompt: str | None = None  # The user's bubble. None where a hidden note opened the turn, or nothing did.
    source: str | None = None  # The source of that hidden note.
    replies: list[str] = field(default_factory=list)  # One for each text part.
    steers: list[str] = field(default_factory=list)  # Prompts shown inside the turn.
    outcome: str = "success"  # Or "stopped" for one that failed or was cancelled.
    opener: str | None = None  # This and the next two are message ids.
    first_bubble: str | None = None
    last_text: str | None = None


def _get(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _select(home: Path, query: str, *values: str) -> list[Any]:
    with closing(connect(home / "cli/db/db.sqlite")) as db:
        return [row[0] for row in db.execute(query, values)]


def _active(home: Path, session_id: str) -> list[Json]:
    session, stored = load(home, session_id)
    return branch(stored, json.loads(session["revert"] or "{}"))


def _texts(row: Json) -> list[str]:
    return [p["text"] for p in row["parts"] if p["type"] == "text" and p["text"] and not p.get("ignored")]


def _marks(row: Json, key: str) -> list[Any]:
    return [value for part in row["parts"] if (value := _get(part, "metadata", key))]


def _source(row: Json) -> str:
    own = row.get("source") or _get(row, "metadata", "source") or _get(row, "semantics", "source")
    return own or next(iter(_marks(row, "source")), "")


def _audience(row: Json) -> str:
    """Who a row is for: person, model or other. conversation-message-projection-policy.ts, 4.0.0."""
    says, text, source = row.get("semantics", {}), "".join(_texts(row)), _source(row)
    kind, shown = says.get("kind"), {says.get("uiVisibility"), says.get("transcriptVisibility")}
    unseen = row.get("visibility") == "model-only"
    synthetic = any(each.get("synthetic") for each in [row, *row["parts"]])
    rules = [  # The first that holds decides.
        ("model", kind == "compact_summary" or "summary" in row),
        ("other", kind == "timeline_event" and says.get("uiVisibility") != "hidden"),
        ("person", says.get("origin") == "real_user" and not row.get("synthetic") and not unseen),
        ("person", row["role"] == "assistant" and kind == "assistant_response" and shown == {"visible"}),
        ("model", says.get("providerVisibility") == "visible"),
        ("other", kind == "fork_notice" or says.get("origin") == "agent_runtime" or "hidden" in shown),
        ("model", unseen or "model-only" in _marks(row, "visibility") or "goal-continuation" in _marks(row, "source")),
        ("other", source == "fork" or any(p["type"] == "timeline" or "summaryMessageId" in p for p in row["parts"])),
        ("model", WAKING.fullmatch(source) or QUIET.fullmatch(source) or OLD_NOTE.search(text)),
        ("model", synthetic and NOTIFICATION.match(text)),
        ("other", synthetic),
    ]
    return next((audience for audience, holds in rules if holds), "person")


def _is_prompt(row: Json) -> bool:
    return row["role"] == "user" and _audience(row) == "person"


def _wakes(row: Json) -> str | None:
    """The source under which a hidden note opens a turn. conversation-message-projection-policy.ts, 4.0.0."""
    given = _get(row, "metadata", "inputPresentation") or next(iter(_marks(row, "inputPresentation")), None)
    if _audience(row) != "model" or given in ("task_notification_steer", "subagent_reply_steer"):
        return None
    if WAKING.fullmatch(_source(row)):
        return _source(row)
    return "background_task" if NOTIFICATION.match("".join(_texts(row))) else None


def turns(home: Path, session_id: str) -> list[Turn]:
    """The turns on screen, compacted ones included. transcript-hydration.ts, 4.0.0."""
    found: list[Turn] = []
    retrying = set()  # Turns whose latest reply is one that stream recovery threw away.
    for row in _active(home, session_id):
        text, parts = "".join(_texts(row)), row["parts"]
        if row["role"] == "user":
            if found and _get(row, "metadata", "turnSteerDelivery") == "guide" and not _wakes(row):
                found[-1].steers.append(text)
                found[-1].first_bubble = found[-1].first_bubble or row["id"]
            elif _is_prompt(row):
                found.append(Turn(prompt=text, opener=row["id"], first_bubble=row["id"]))
            elif source := _wakes(row):
                found.append(Turn(source=source, opener=row["id"]))
            elif found and _get(row, "semantics", "source") == "interrupt_marker":
                found[-1].outcome = "stopped"
            continue
        separators = {part.get("timelineType") for part in parts}
        if _audience(row) == "model" or separators & {"model_change", "session_fork", "worktree_creation"}:
            continue
        if not found:  # Replies before any prompt get a turn with no bubble, once there is something to draw.
            if not any(p.get("text") or p["type"] in ("tool", "subtask", "compaction", "timeline") for p in parts):
                continue
            found.append(Turn())
        turn, discarded = found[-1], _get(row, "error", "name") == "StreamRecoveryDiscarded"
        turn.replies += _texts(row)
        turn.last_text = row["id"] if text else turn.last_text
        (retrying.add if discarded else retrying.discard)(len(found) - 1)
        # One bad reply marks the whole turn, whatever follows it.
        hanging = any(_get(part, "state", "status") in ("pending", "running") for part in parts)
        if hanging or (not discarded and (row.get("error") or "completed" not in row["time"])):
            turn.outcome = "stopped"
    for index in retrying:
        found[index].outcome = "stopped"
    return found


def _references(row: Json) -> Iterator[tuple[str, Any]]:
    """The message ids that a fork must find among its copies. runtime/helpers/steering.ts (fork, 5292379)."""
    holders = [(row.get("anchor", {}), ["orderedMessageIds", "boundaryMessageId"])]
    if row["role"] == "assistant":
        yield "parentID", row.get("parentID")
    for part in row["parts"]:
        if part["type"] in ("timeline", "compaction"):
            mark = part.get("compactBoundary", {})
            holders.append((part, ["anchorMessageId", "summaryMessageId", "tail_start_id"]))
            holders.append((mark, ["lastSummarizedMessageId", "attachmentMessageIds", "hookResultMessageIds"]))
            if mark:  # These four are read without a test for absence.
                yield from (("summaryMessageIds", name) for name in mark.get("summaryMessageIds", [None]))
            if segment := mark.get("preservedSegment"):
                yield from ((key, segment.get(key)) for key in ("headMessageId", "anchorMessageId", "tailMessageId"))
    for holder, keys in holders:
        for key in keys:
            if value := holder.get(key):
                yield from ((key, name) for name in (value if isinstance(value, list) else [value]))


def _refusal(turn: Turn, stored: list[Json], active: list[Json], has_goal: bool, checks: list[str]) -> str | None:
    # product-projection.ts, 4.0.0: the button sits on the last text of a turn that succeeded.
    if turn.last_text is None:
        return "no reply holds text"
    # stable-fork-target.ts (fork), which looks at every stored row, rewound ones too.
    ids = [row["id"] for row in stored]
    end = ids.index(turn.last_text)
    anchor = stored[end].get("anchor", {})
    if anchor.get("productTurnId") or anchor.get("boundaryMessageId") or "orderedMessageIds" in anchor:
        segment, goal_known = anchor.get("orderedMessageIds", []), "goalBoundary" in anchor
        if anchor.get("productTurnId", turn.opener) != turn.opener:
            return "the anchor's productTurnId is not the row that opened the turn"
        if anchor.get("boundaryMessageId") != turn.last_text or segment[-1:] != [turn.last_text]:
            return "the anchor does not end at its own reply"
    else:
        first = turn.first_bubble or stored[end].get("parentID")
        rows = stored[ids.index(first) : end + 1] if first in ids else []
        if not rows or rows[0]["role"] != "user":
            return "no anchor, and no user row to start from"
        if any(map(_is_prompt, rows[1:])):
            return "no anchor, and a second prompt inside the turn"
        segment, goal_known = [row["id"] for row in rows], False
    if not goal_known and (has_goal or checks):
        return "no goal boundary, in a session that has or had a goal"
    # session-fork.ts, 3.18.0
    copied = active[: [row["id"] for row in active].index(turn.last_text) + 1]
    names = [row["id"] for row in copied]
    if names[-len(segment) :] != segment:
        return "the turn's ids are not an unbroken run of the active rows"
    if stored[end].get("error"):
        return "the last text is in a reply with an error"
    # session-fork-commit/module.ts, 3.18.0: every copied row is checked, so a fault also blocks all later turns.
    known = set(names)
    for row in copied:
        if stray := next((key for key, name in _references(row) if name not in known), None):
            return f"{stray} of {row['id']} points outside the copied rows"
        if set(_get(row, "anchor", "goalBoundary", "verificationEntryIds") or []) - set(checks):
            return f"the goal boundary of {row['id']} names a missing verification"
    return None


def fork_refusals(home: Path, session_id: str) -> list[str | None]:
    """For each turn whose outcome is success: None if it can be forked, else why not. Others have no Fork button."""
    stored, active = load(home, session_id)[1], _active(home, session_id)
    has_goal = bool(_select(home, "select 1 from session_target where session_id = ?", session_id))
    query = "select id from session_entry where session_id = ? and type = 'target_completion_verification'"
    checks = _select(home, query, session_id)
    finished = [turn for turn in turns(home, session_id) if turn.outcome == "success"]
    return [_refusal(turn, stored, active, has_goal, checks) for turn in finished]


def _child(part: Json) -> str | None:
    """transcript-hydration.ts, 4.0.0: the output, if it is JSON, beats the part's metadata. The state's is not read."""
    output = part["state"]["output"] if part["state"]["status"] == "completed" else ""
    facts = None
    with suppress(ValueError):
        facts = json.loads(output)
    line = re.search(r"(?m)^agentId:\s*([^\s(]+)", output)
    agent = _get(facts, "agentId") or _get(part, "metadata", "agentId") or (line and line[1])
    child = _get(facts, "childSessionId") or _get(part, "metadata", "childSessionId")
    return None if part["state"]["status"] == "pending" else child or (agent and f"sess_subagent_{agent}")


def subagent_links(home: Path, session_id: str) -> list[str | None]:
    """For each call that starts a subagent, the session that its card opens."""
    # product-projection.ts, 4.0.0: a child counts only if the store has it as a subagent's session.
    children = _select(home, "select id from session where task_type = 'subagent_child'")
    parts = [part for row in _active(home, session_id) if _audience(row) != "model" for part in row["parts"]]
    named = [_child(part) for part in parts if part.get("tool") in ("Agent", "Task", "subagent")]
    return [child if child in children else None for child in named]


def goal_runs_on(home: Path, session_id: str) -> bool:
    """Whether ZCode takes up the goal by itself after the next prompt: a model checks it, then starts a round."""
    # resume.ts, 4.0.0: the newest saved execution state beats the session's mode.
    query = "select data from session_entry where session_id = ? and type = 'runtime/execution_state'"
    saved = [json.loads(data) for data in _select(home, f"{query} order by time_created", session_id)]
    state = saved[-1] if saved else json.loads(load(home, session_id)[0]["permission"] or "{}")
    # runtime/methods/target.ts (fork): an active goal goes on, except in plan mode. Resuming wakes no paused one.
    planning = state.get("planEnabled", state.get("mode") == "plan")
    status = _select(home, "select status from session_target where session_id = ?", session_id)
    return status == ["active"] and not planning
