"""Metadata that DSH's upgrade of a v0 to v2 log refuses, and the same row without it (DSH 0.2.1-rc.2)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from zcode_toolkit.base.errors import MISSHAPEN
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.dsh.rules.shapes import QUEUES

_SOURCE_KINDS = """user plugin model tool agent-instructions session-reference team-message goal skill-invocation
    skill-catalog coordinator subagent-report subagent-settled webhook agent-message"""
_SOURCE_MEMBERS = {
    "user": "kind rpcId clientTimeZone",
    "plugin": "kind plugin form sections summary compactionId sourceCommandId",
    "model": "kind provider model replayState",
    "tool": "kind callId",
}
_MESSAGE_MEMBERS = "id role content source"
_DATA_MEMBERS = {
    "turn/start": "turn trigger",
    "turn/end": "turn reason",
    "step/start": "turn step",
    "step/end": "turn step",
    "user/message": _MESSAGE_MEMBERS,
    "assistant/message": "turn step message usage interrupted stream content provenance",
    "tool/call": "turn step callId name arguments",
    "tool/result": "turn step message error meta callId content isError",
    "agent/inbox/spliced": "target start inserted removedCount outcome",
    "session/title": "title messageSeqs source",
    "request/header": "header reason startsSeries",
    "request/context": "provider model contextWindow",
    "model/selection": "provider model reasoningEffort",
    "permission/preset": "preset",
    "sandbox/mode": "mode source",
    "approval/policy": "policy source",
    "plan/mode": "active",
    "compaction/start": "compactionId turn sourceCommandId",
    "compaction/end": "compactionId turn sourceCommandId error",
    "compaction/prune": "shadowedRange shadowedSeqs shadowedTokenCount",
    "compaction/summary": (
        "compactionId summary shadowedRange shadowedSeqs shadowedTokenCount provider model sourceCommandId maxTokens "
        "usage rawOutput llmStreamCall"
    ),
    "todo/write": "todos",
    "subagent/descriptor": (
        "version mode provider label agentProvider agentModel agentReasoningEffort persona toolFilter"
    ),
}


def tidy_metadata(row: Any, version: int) -> list[str]:
    """Normalise `row` in place, and say what was wrong with it."""
    found: list[str] = []
    if version <= 2:
        with suppress(*MISSHAPEN):
            found.extend(_tidy(row["type"], row["data"], version))
    return found


def _tidy(kind: str, data: Json, version: int) -> Iterator[str]:
    if kind == "subagent/descriptor" and data["version"] in (1, 2):
        yield f"the subagent descriptor has the old version {data['version']}"
        data.update(version=3, mode=data.get("mode", "continuable"))
    if kind in _DATA_MEMBERS:
        yield from _only(data, _DATA_MEMBERS[kind])
    for message in _messages(kind, data):
        yield from _only(message, _MESSAGE_MEMBERS)
        source = message["source"]
        if type(source["kind"]) is str and source["kind"] not in _SOURCE_KINDS.split():
            yield f"the upgrade does not know the source kind {source['kind']}"
            message["source"] = {"kind": "plugin", "plugin": source["kind"]}
        elif source["kind"] in _SOURCE_MEMBERS:
            yield from _only(source, _SOURCE_MEMBERS[source["kind"]])


def _messages(kind: str, data: Json) -> Any:
    if kind in QUEUES:
        return data[QUEUES[kind]]
    if kind in ("assistant/message", "tool/result"):
        return [data["message"]]
    return [data] if kind == "user/message" else []


def _only(value: Json, members: str) -> Iterator[str]:
    for key in sorted(value.keys() - set(members.split())):
        yield f"the upgrade does not know the member {key}"
        del value[key]
