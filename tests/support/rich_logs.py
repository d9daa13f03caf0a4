"""One made-up session that uses every type of event, as each format would have stored it."""

import copy
import json

ROUTE = {"provider": "acme", "model": "one"}
USAGE = {"inputTokens": 90, "outputTokens": 7, "totalTokens": 97}
FAILURE = {"message": "Busy", "code": "RATE_LIMIT", "status": 429, "providerRetryAfterMs": 20.5, "requestId": "q"}
GOAL = {"id": "g", "revision": 1, "objective": "Count", "phase": "active", "maxGoalRounds": 3}
GOAL_STATE = {"goal": GOAL, "roundsStarted": 0, "createdAt": 1, "updatedAt": 1}
GOAL_CHANGE = {"kind": "goal/change", "version": 1}
TEAM = {"version": 1, "teamId": "t"}
TOOL = {"name": "look", "description": "Looks", "parameters": {"type": "object"}}
NOT_STARTED = "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed."
PLUGINS = {
    "compact-checkpoint": "compact",
    "runtime-context": "@deepseek-ai/dsh-system-prompt",
    "system-prompt": "@deepseek-ai/dsh-system-prompt",
    "dsh-session-title-llm": "dsh-session-title-llm",
    "notes": "notes",
}


def text(words):
    return {"type": "text", "text": words}


def call(name):
    return {"type": "tool-call", "id": name, "name": "look", "arguments": '{"at":"kettle"}'}


# fmt: off
SOURCES = [
    {"kind": "runtime-context", "form": "snapshot", "sections": [{"name": "cwd", "text": "Here"}]},
    {"kind": "notes", "form": "notice", "summary": "Two notes"},
    {"kind": "agent-instructions", "form": "instructions", "baseline": True, "baselineIdentity": "b", "changes": [{"action": "set", "scope": "", "path": "A.md", "digest": "d"}]},
    {"kind": "session-reference", "form": "recall", "version": 1, "references": [{"sessionId": "s", "label": "", "capturedThroughSeq": 4, "compacted": False, "originalMessages": 3, "retainedMessages": 2, "omittedMessages": 1, "omittedBytes": 9, "truncated": True, "inputIndex": 0}]},
    {"kind": "team-message", "teamId": "t", "messageId": "m", "senderId": "a", "senderName": "Ann"},
    {"kind": "goal", "goalId": "g", "revision": 1, "round": 1},
    {"kind": "skill-invocation", "name": "tea", "form": "instructions"},
    {"kind": "skill-catalog", "form": "catalog", "update": True, "entries": [{"name": "tea", "description": "Brews"}]},
    {"kind": "subagent-report", "form": "relay", "senderSessionId": "c"},
    {"kind": "agent-message", "form": "relay", "senderSessionId": "c"},
    {"kind": "subagent-settled", "form": "notice", "summary": "Done", "senderSessionId": "c"},
    {"kind": "webhook", "provider": "p", "source": "s", "deliveryId": "d", "ruleId": "r", "form": "notice", "summary": "Ping"},
]
# Events that cite no other: the first format that has each, its type and its data.
BOOKKEEPING = [
    (0, "agent-preset/selected", {"agentPreset": "standard"}),
    (0, "model/selection", {**ROUTE, "reasoningEffort": "high"}),
    (0, "plan/mode", {"active": False}),
    (0, "approval/asked", {"id": "a", "toolName": "look", "callId": "c1", "reason": "Why"}),
    (0, "approval/decided", {"id": "a", "outcome": "allowed-once"}),
    (0, "feedback/record", {"text": "Good"}),
    (0, "goal/change", {**GOAL_CHANGE, "operation": "block", **GOAL_STATE, "goal": {**GOAL, "phase": "blocked", "blockedReason": {"code": "stuck", "message": "Stuck"}}}),
    (0, "goal/change", {**GOAL_CHANGE, "operation": "clear", "cleared": {"id": "g", "revision": 2}, "clearedAt": 2}),
    (0, "hook/invoked", {"turn": 1, "point": "Stop", "dialect": "codex", "handlerId": "h", "matcher": "*"}),
    (0, "hook/result", {"turn": 1, "point": "Stop", "handlerId": "h", "decision": "pass", "durationMs": 1.5, "exitCode": 0, "stderrSummary": ""}),
    (0, "schedule/change", {"version": 1, "operation": "create", "schedule": {"id": "s", "kind": "every", "prompt": "Tea", "everySeconds": 300, "scheduledAt": "2031-02-28T10:00:00.000Z"}}),
    (0, "schedule/change", {"version": 1, "operation": "dispatch", "id": "s", "acceptedAt": "2031-02-28T10:00:00.000Z"}),
    (0, "subagent/model-selection-policy", {"allowedModels": [ROUTE, {"provider": "acme", "model": "two"}]}),
    (0, "team/member", {**TEAM, "member": {"id": "a", "name": "Ann", "description": "", "provider": "spawn", "context": "fresh", "phase": "active"}}),
    (0, "team/task", {**TEAM, "task": {"id": "k", "revision": 1, "subject": "Tea", "description": "", "status": "pending", "blockedBy": ["j"], "writeScopes": ["src"], "ownerId": "a"}}),
    (0, "team/message/queued", {**TEAM, "message": {"id": "m", "senderId": "a", "senderName": "Ann", "targetId": "b", "delivery": "quiet", "content": [text("Hi")]}}),
    (0, "team/message/delivered", {**TEAM, "messageId": "m", "targetId": "b"}),
    (0, "todo/write", {"todos": [{"content": "Count", "status": "pending"}]}),
    (0, "tool-workflow/run-start", {"runId": "w", "name": "Flow"}),
    (0, "tool-workflow/agent-start", {"runId": "w", "seq": 1, "label": "One", "childId": "c", "phase": "first"}),
    (0, "tool-workflow/agent-end", {"runId": "w", "seq": 1, "outcome": "completed"}),
    (0, "tool-workflow/run-end", {"runId": "w", "stopReason": "completed"}),
    (0, "web/deepseek-search-llm-request", {"endpoint": "e", "apiVersion": "1", "body": {"model": "one", "max_tokens": 9, "messages": [{"role": "user", "content": [text("Tea")]}], "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1}]}}),
    (2, "feedback/message-put", {"sessionId": "s", "item": {"messageId": "m", "rating": "positive", "version": "v", "createdAt": 1, "updatedAt": 1, "note": "Fine"}}),
    (2, "feedback/message-delete", {"sessionId": "s", "messageId": "m"}),
    (3, "subagent/catalog", {"version": 0, "childId": "c", "childCreatedAt": 1, "mode": "continuable", "label": "Child"}),
    (3, "deliverables/presented", {"turn": 1, "callId": "c1", "files": [{"path": "tea.md"}]}),
    (3, "workspace/changes", {"turn": 1}),
    (4, "job/registered", {"jobId": "j", "owner": "s", "kind": "bash", "label": "Boil"}),
    (4, "job/settled", {"jobId": "j", "owner": "s", "kind": "bash", "label": "Boil", "status": "completed"}),
]
# fmt: on


class Recorder:
    """Writes events as one format does. With `early`, in the forms of the first releases of v0."""

    def __init__(self, header, early):
        self.version = header["version"]
        self.early = early
        self.rows = [header]
        self.seq = 0
        self.place = {"turn": 0, "step": 0}

    def add(self, kind, data, **envelope):
        self.rows.append(copy.deepcopy({"type": kind, "seq": self.seq, "time": 1000, "data": data, **envelope}))
        self.seq += 1
        return self.seq - 1

    def start_turn(self):
        self.place = {"turn": self.place["turn"] + 1, "step": 0}
        trigger = {"trigger": {"kind": "message"}} if self.early else {}
        self.add("turn/start", {"turn": self.place["turn"], **trigger})
        self.start_step()

    def start_step(self):
        self.place["step"] += 1
        self.add("step/start", self.place)

    def end_turn(self, **reason):
        self.add("step/end", self.place)
        self.add("turn/end", {"turn": self.place["turn"], "reason": reason})

    def message(self, role, content, source):
        if self.version < 4 and source["kind"] in PLUGINS:
            source = {**source, "kind": "plugin", "plugin": PLUGINS[source["kind"]]}
        return {"id": f"m{self.seq}", "role": role, "content": content, "source": source}

    def replacing(self, stretch):
        first, last = ("startSeq", "endSeq") if self.version >= 3 else ("start", "end")
        return {"surfaceOp": {"op": "replace", first: stretch[0], last: stretch[-1]}, "sourceEventSeqs": stretch}

    def user(self, content, source, **envelope):
        message = self.message("user", content, source)
        if self.early:
            del message["id"], message["role"]
        return self.add("user/message", message, **(envelope or {"surfaceOp": "append"}))

    def system(self, words, **envelope):
        message = self.message("system", [text(words)], {"kind": "system-prompt"})
        return self.add("system/message", {**self.place, "message": message}, **envelope)

    def request(self, reason, prompt):
        config = {**ROUTE, "reasoningEffort": "high", "maxTokens": 99, "temperature": 0.5, "stop": ["END"]}
        header = {"config": config, "adapterDefaults": {"maxTokens": True}, "tools": [TOOL]}
        if self.version < 3:
            header["system"] = prompt
        if self.early:
            header["messagePrefix"] = []
        return self.add("request/header", {"header": header, "reason": reason})

    def streamed(self, records):
        """What a reply's data and envelope get from its stream. Before v2 the stream has rows of its own."""
        if self.version >= 2:
            return {"stream": records}, {}
        first = self.seq
        for record in records:
            if record["type"] == "chunk":
                self.add("assistant/chunk", {**self.place, "chunk": record["chunk"]})
            else:
                data = {key: value for key, value in record.items() if key not in ("type", "time0")}
                self.rows.append({"type": record["type"], "seq0": self.seq, "time0": 5, "data": {**self.place, **data}})
                self.seq += len(record["dt"]) + 1
        return {}, {"sourceEventSeqs": [[first, self.seq - 1]]}

    def reply(self, *blocks, interrupted=False):
        replay = {"response": {"kind": "acme"}, "blocks": [{"type": block["type"]} for block in blocks]}
        records = [record for index, block in enumerate(blocks) for record in _records(index, block, interrupted)]
        more = {"interrupted": True} if interrupted else {"usage": USAGE}
        source = {"kind": "model", **ROUTE}
        if not interrupted:
            records += [
                _chunk(type="usage", usage=USAGE),
                _chunk(type="finish", reason={"kind": "stop"}, replayState=replay),
            ]
            source["replayState"] = replay
        data, envelope = self.streamed(records)
        if self.early:
            data.update(content=list(blocks), provenance={key: source[key] for key in source if key != "kind"})
        else:
            data["message"] = self.message("assistant", list(blocks), source)
        return self.add("assistant/message", {**self.place, **data, **more}, surfaceOp="append", **envelope)

    def result(self, call_id, content, message_id, error=None):
        """The data of a result."""
        body = {"content": content, "isError": error is not None}
        more = {"error": error} if error else {"meta": {"path": "kettle.txt", "lines": 1}}
        if self.early and not message_id.startswith("interrupted"):
            return {**self.place, "callId": call_id, **body, **more}
        message = {"id": message_id, "role": "tool", "source": {"kind": "tool", "callId": call_id}}
        if self.version == 4:
            message.update(toolCallId=call_id, **body)
        else:
            message.update(role="user", content=[{"type": "tool-result", "toolCallId": call_id, **body}])
        return {**self.place, "message": message, **more}

    def run(self, call_id, content, error=None):
        block = call(call_id)
        started = self.add(
            "tool/call", {**self.place, "callId": call_id, "name": "look", "arguments": block["arguments"]}
        )
        data = self.result(call_id, content, f"r-{call_id}", error)
        return self.add("tool/result", data, surfaceOp="append", sourceEventSeqs=[started])


def _chunk(**chunk):
    return {"type": "chunk", "time": 5, "chunk": chunk}


def _records(index, block, interrupted):
    kind = block["type"]
    yield _chunk(type="block-start", index=index, blockType=kind)
    run = {"type": f"{kind}-chunks", "time0": 5, "index": index, "dt": [1]}
    if kind == "tool-call":
        pieces = block["arguments"]
        yield {**run, "id": block["id"], "name": block["name"], "args": [pieces[:2], pieces[2:-1]]}
        yield _chunk(type="tool-call-delta", index=index, id=block["id"], argumentsDelta=pieces[-1])
    else:
        yield {**run, "texts": [block["text"][:2], block["text"][2:-1]]}
        yield _chunk(type=f"{kind}-delta", index=index, text=block["text"][-1])
    if not interrupted and index == 0:  # A later block has to be put together from its deltas.
        yield _chunk(type="block-end", index=index, block=block)


def _shadowing(stretch):
    return {
        "shadowedRange": {"start": stretch[0], "end": stretch[-1]},
        "shadowedSeqs": stretch,
        "shadowedTokenCount": 9,
    }


def _delivered(out, session_id):
    version = {"sessionFormatVersion": out.version} if out.version else {}
    out.add("session-log-deepseek/delivery-accepted", {"sessionId": session_id, "throughSeq": out.seq - 1, **version})


def _first_turn(out, owner):
    """A queued prompt, a title, a retry, two calls with a nested one, a prune and a compaction. Returns the head."""
    out.add("permission/preset", {"preset": "read-only"})
    out.add("sandbox/mode", {"mode": "read-only"})
    out.add("approval/policy", {"policy": "ask"})
    queued = out.message("user", [text("Count the kettles.")], {"kind": "user", "rpcId": "r", "clientTimeZone": "UTC"})
    out.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [queued]})
    out.start_turn()
    out.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []})
    head = out.system("Be brief.", surfaceOp="append") if out.version >= 3 else None
    prompt = out.user(queued["content"], queued["source"])
    out.request("initial", "Be brief.")
    out.add("request/context", {**ROUTE, "contextWindow": 9000})
    asking = out.message("user", [text("Name it.")], {"kind": "dsh-session-title-llm"})
    request = {"titleProvider": "llm", "route": ROUTE, "system": "", "messages": [asking], "maxTokens": 9}
    out.add("session/title-llm-request", {**request, "messageSeqs": [prompt]})
    source = {"kind": "provider", "provider": "llm", "model": ROUTE}
    out.add("session/title", {"title": "Kettles", "messageSeqs": [prompt], "source": source})
    _delivered(out, owner)
    data, _ = out.streamed([_chunk(type="finish", reason={"kind": "error", "failure": FAILURE})])
    if data:
        out.add("assistant/attempt", {**out.place, **data})
    retry = {**out.place, "retry": 1} if out.early else {**out.place, "retry": 1, "retryId": "again"}
    policy = {"provider": "acme", "mode": "normal", "policyKey": "k", "maxRetries": 2, "delayMs": 0.5}
    out.add("llm/retry", {**retry, **policy, "failure": FAILURE})
    if not out.early:
        out.add("llm/retry-started", retry)
    reply = out.reply({"type": "reasoning", "text": "Let me look."}, call("c1"), call("c2"))
    dispatch = "tool/ptc-dispatch" if out.version >= 3 else "tool/code-dispatch"
    nested = {"rootCallId": "c1", "parentCallId": "c1", "subCallId": "c1:1", "name": "look", "arguments": {"at": 1}}
    out.add(f"{dispatch}-start", nested)
    out.add(dispatch, {**nested, "isError": False, "content": [text("Seen")]})
    long = out.run("c1", [text("A long list of kettles")])
    failed = out.run("c2", [text("No such kettle")], {"name": "Missing", "code": "MISSING"})
    compaction = "compact" if out.early else "compaction"
    out.add(f"{compaction}/prune", _shadowing([long]))
    pruned = out.add("tool/result", out.result("c1", [text("A list")], "r-c1"), **out.replacing([long]))
    out.end_turn(kind="completed")

    out.add("command/run", {"commandId": "k1", "name": "compact", "args": "", "source": {"kind": "user"}})
    named = {"sourceCommandId": "k1"} if out.early else {"sourceCommandId": "k1", "compactionId": "z"}
    stretch = [prompt, reply, pruned, failed]
    summary = [text("We counted.")]
    call_made = {**ROUTE, "maxTokens": 9, "usage": USAGE, "rawOutput": summary, "llmStreamCall": True}
    out.add(f"{compaction}/start", {**named, "turn": None})
    made = out.add(f"{compaction}/summary", {**named, "summary": summary, **_shadowing(stretch), **call_made})
    out.user(summary, {"kind": "compact-checkpoint", **named}, **out.replacing(stretch))
    out.add(f"{compaction}/end", {**named, "turn": None})
    out.add("command/done", {"commandId": "k1", "kind": "success", "text": "Done", "sourceEventSeq": made})
    return head


def _second_turn(out, head, image):
    """Attachments, every source of injected text, all the bookkeeping, and a call that never started."""
    out.start_turn()
    if head is not None:
        out.system("Be kind.", **out.replacing([head]))
    file = {"type": "file", "attachment": {"attachmentId": f"sha256:{'a' * 64}", "name": "tea.txt", "bytes": 3}}
    prompt = out.user([text("And these?"), image, image, file], {"kind": "user"})
    if out.version >= 3:
        out.add("image/offload", {"targets": [{"seq": prompt, "imageIndexes": [0]}]})
        out.add("plugin:notes/saved", {"count": 2}, ignorable=True)
    if out.early:
        steering = {"turn": out.place["turn"], "content": [text("Quickly.")], "source": {"kind": "user"}}
        out.add("steering/message", steering, surfaceOp="append")
        change = {**GOAL_CHANGE, "operation": "create", **GOAL_STATE}
        state = text(f"<goal_state>{json.dumps(GOAL_STATE, separators=(',', ':'))}</goal_state>")
        out.user([state], {"kind": "goal", "goalId": "g", "revision": 1, "round": 0, "change": change})
    else:
        out.add("goal/change", {**GOAL_CHANGE, "operation": "create", **GOAL_STATE})
    for source in SOURCES:
        out.user([text("Context")], source)
    header = out.request("change", "Be kind.")
    if out.version == 4:
        message = out.message("developer", [{"type": "tool-addition", "toolName": "look"}], {"kind": "tools"})
        out.add("developer/message", {**out.place, "message": message, "headerSeq": header}, surfaceOp="append")
        out.add("working-directory/change", {"cwd": out.rows[0]["cwd"]})
    for since, kind, data in BOOKKEEPING:
        if out.version >= since:
            out.add(kind, data)
    out.reply(text("One moment."), call("c3"))
    error = {"name": "ToolNotStartedError", "code": "TOOL_NOT_STARTED"}
    stand_in = out.result("c3", [text(NOT_STARTED)], f"interrupted-tool-result-c3-{out.seq}", error)
    out.add("tool/result", stand_in, surfaceOp="append")
    out.end_turn(kind="interrupted")
    out.add("session/end-seed", {})


def _last_turns(out):
    """A turn that fails, one that an old release left open, and one that the user stops."""
    out.start_turn()
    out.user([text("Go on.")], {"kind": "user"})
    out.end_turn(kind="error", **({"step": 1, "failure": FAILURE} if out.early else {"error": FAILURE}))
    if out.version < 4:
        out.start_turn()
        out.add("step/end", out.place)
        queued = out.message("user", [text("Hello?")], {"kind": "user"})
        out.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [queued]})
    out.start_turn()
    if out.version < 4:
        removal = {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": [], "outcome": "canceled"}
        out.add("agent/inbox/spliced", removal)
    out.user([text("Again.")], {"kind": "user"})
    _delivered(out, out.rows[0]["id"])
    out.reply(call("c4"))
    out.run("c4", [text("Two kettles")])
    out.add("step/end", out.place)
    out.start_step()
    out.reply(text("There are"), interrupted=True)
    out.end_turn(kind="aborted", **({} if out.early else {"reason": {"kind": "user"}}))
    out.add("session/title", {"title": "Two kettles", "messageSeqs": [], "source": {"kind": "user"}})


def rich_log(session_id, version, cwd, image, fork=False, early=False):
    """The rows, header first. A `fork` is a subagent that has inherited the first turn."""
    header = {"type": "session", "version": version, "id": session_id, "createdAt": 1, "cwd": cwd, "delegationDepth": 0}
    if version >= 2:
        header["isSeeded"] = fork
    out = Recorder(header, early)
    head = _first_turn(out, "parent" if fork else session_id)
    if fork:
        header.update(parentSession="parent", origin="subagent", delegationDepth=1)
        if version < 2:
            header["seedLength"] = out.seq
        out.add("session/end-seed", {"inherited": True} if version >= 2 else {})
        child = {"label": "Child", "agentProvider": "acme", "agentModel": "one", "toolFilter": {"deny": ["bash"]}}
        out.add("subagent/descriptor", {"version": 3, "mode": "continuable", "provider": "fork", **child})
    _second_turn(out, head, image)
    _last_turns(out)
    return json.loads(json.dumps(out.rows))  # No two rows share a value.
