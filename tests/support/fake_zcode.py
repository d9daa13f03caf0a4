"""A stand-in for ZCode's app-server, as strict as the real one, written from its source. A prompt names a script.

Run as: python fake_zcode.py LOG QUIRK,QUIRK app-server --stdio
"""

import itertools
import json
import os
import queue
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

KEY = "sk-test-0123456789abcdefghijklmnop"
MODES = ("plan", "build", "edit", "yolo", "guarded", "auto")
LEVELS = [{"value": level, "label": level} for level in ("low", "high")]
MODELS = [
    {"ref": {"providerId": "acme", "modelId": "plain"}, "label": "Plain", "providerLabel": "Acme"},
    {
        "ref": {"providerId": "acme", "modelId": "deep/v2"},
        "label": "Deep",
        "reasoning": {"levels": LEVELS, "defaultLevel": "high"},
    },
    {"ref": {"providerId": "account:zai", "modelId": "glm"}, "label": "GLM"},
    {"ref": {"providerId": "acme", "modelId": "gone"}, "label": "Gone", "disabledReason": "retired"},
]
ALWAYS = {
    "decision": "allow",
    "permissionUpdates": [{"type": "addRules", "behavior": "allow", "rules": [{"toolName": "Bash"}]}],
}
OPTIONS = [
    {"optionId": "allow_once", "kind": "allow_once", "name": "Allow once", "response": {"decision": "allow"}},
    {"optionId": "allow_project", "kind": "allow_always", "name": "Always allow", "response": ALWAYS},
    {"optionId": "deny", "kind": "deny", "name": "Deny", "response": {"decision": "deny", "reason": "The user did."}},
]

# A shape is a type, a tuple of values, a list of the shapes that an item may have, or a strict object.
PAIRS = [{"name": str, "value": str}]
WORKSPACE = {"workspacePath": str, "workspaceKey": str}
MODEL = {"providerId": str, "modelId": str, "options?": {"reasoningLevel": str}}
TOOLS = {
    "toolDenylist?": [str],
    "mcpServers?": [
        {"name": str, "command": str, "args": [str], "env": PAIRS},
        {"name": str, "type": ("http", "sse"), "url": str, "headers": PAIRS},
    ],
}
ATTACHMENTS = [
    {"kind": ("image", "pdf", "video"), "filename": str, "mimeType": str, "dataBase64": str},
    {"kind": ("file",), "filename": str, "mimeType": str, "textContent": str},
]
PARAMS = {
    "session/create": {"workspace": WORKSPACE, "sessionId?": str, "persistence?": ("immediate", "deferred"), **TOOLS},
    "session/resume": {"sessionId": str, "workspace?": WORKSPACE, **TOOLS},
    "session/subscribe": {"sessionId": str, "deliveryKind": ("desktop-continuous",)},
    "session/send": {"sessionId": str, "content": str, "inputId?": str, "attachments?": ATTACHMENTS},
    "session/stop": {"sessionId": str},
    "session/setMode": {"sessionId": str, "mode": MODES},
    "session/setModel": {"sessionId": str, "model": MODEL, "persistAsWorkspaceLastUsed?": bool},
    "session/setThoughtLevel": {"sessionId": str, "thoughtLevel": str, "persistAsWorkspaceLastUsed?": bool},
}
RESULTS = {
    "session/requestRuntimePreferences": {
        "nativeSearchEnhancementsEnabled": bool,
        "askUserQuestionAutoResolutionEnabled?": bool,
    },
    "session/readReplyLanguage": {"language": (None,)},
    "interaction/requestOfficialMcpAuthHeaders": {"ok": (False,), "reason": ("official_auth_unavailable",)},
    "interaction/requestProviderRuntimeHeaders": {"headersApplied": (False,)},
    "interaction/requestPermission": {"decision": ("allow", "deny"), "reason?": str, "permissionUpdates?": list},
    "interaction/requestUserInput": {"action": ("accept", "decline", "cancel"), "content?": dict},
}
ENVELOPES = [
    {"id": int, "method": str, "params": dict},
    {"id": str, "result": dict},
    {"id": str, "error": {"code": int, "message": str}},
]


def fits(value, shape):
    if isinstance(shape, type):
        return type(value) is shape
    if isinstance(shape, tuple):
        return value in shape
    if isinstance(shape, list):
        return type(value) is list and all(any(fits(item, one) for one in shape) for item in value)
    keys = {key.rstrip("?"): inner for key, inner in shape.items()}
    return (
        type(value) is dict
        and all(key in value for key in shape if not key.endswith("?"))
        and all(key in keys and fits(item, keys[key]) for key, item in value.items())
    )


def command(log, *quirks):
    """What a test puts in place of `zcode_server.command`."""
    return [sys.executable, __file__, str(log), ",".join(quirks), "app-server", "--stdio"]


def records(log, key):
    lines = log.read_text("utf-8").splitlines() if log.exists() else []
    return [record[key] for record in map(json.loads, lines) if key in record]


def calls(log, method):
    return [message["params"] for message in records(log, "received") if message.get("method") == method]


class Refused(Exception):
    """Takes a code and a message."""


class Session:
    def __init__(self, server, name, cwd, model, messages=(), todos=()):
        self.server, self.id, self.cwd, self.messages, self.todos = server, name, cwd, list(messages), list(todos)
        self.model, self.level, self.mode = model, None, "build"
        self.revision, self.subscribed, self.busy, self.stopped = 0, False, False, threading.Event()

    def settings(self, every_model=False):
        levels = self.model.get("reasoning", {}).get("levels", []) if self.model else []
        current = {"current": self.model["ref"]} if self.model else {}
        return {
            "mode": {"current": self.mode},
            "model": {"available": [one for one in MODELS if every_model or one is self.model], **current},
            "thoughtLevel": {
                "enabled": bool(levels),
                "available": levels,
                **({"current": self.level} if levels else {}),
            },
        }

    def snapshot(self, every_model=False):
        return {
            "session": {"sessionId": self.id, "workspace": {"workspacePath": self.cwd, "workspaceKey": self.cwd}},
            "projection": {"sessionId": "unknown"},
            "settings": self.settings(every_model),
            "messages": self.messages,
            "todos": self.todos,
        }

    def changed(self, reason, patch=None, step=1):
        self.revision += step
        notice = {"sessionId": self.id, "reason": reason, "revision": self.revision, "patch": patch or self.settings()}
        self.server.write({"method": "state.updated", "params": notice})

    def emit(self, name, **payload):
        if self.subscribed:
            params = {"sessionId": self.id, "type": name, "payload": payload}
            self.server.write({"method": "session/event", "params": params})

    def say(self, text):
        self.emit("model.streaming", kind="text_delta", delta=text)

    def start_tool(self, call, tool, arguments):
        self.emit("model.streaming", kind="tool_input_start", toolCallId=call, toolName=tool)
        self.emit("model.streaming", kind="tool_input_delta", toolCallId=call, delta="{")
        self.emit("model.streaming", kind="tool_call", toolCallId=call, toolName=tool, input=arguments)
        self.emit("tool.updated", kind="scheduled", toolCallId=call, toolName=tool, inputOmitted=True)

    def end_tool(self, call, content, success=True):
        self.emit("tool.updated", kind="result", toolCallId=call, result={"success": success, "content": content})

    def turn(self, input_id, script):
        outcome, reason = {}, "prompt_completed"
        try:
            if script == "fail_early":
                reason = "prompt_failed"
            elif script != "join":
                self.emit("turn.started", inputId=input_id)
                if self.model["ref"]["providerId"].startswith("account:"):
                    self.server.ask("interaction/requestProviderRuntimeHeaders", sessionId=self.id)
                    raise Refused(0, "runtime headers were not applied")
                outcome = getattr(self, f"script_{script}", self.script_hello)() or {}
                self.emit("turn.completed", **{"inputId": input_id, "response": "", "resultType": "success", **outcome})
                self.server.ask("session/readReplyLanguage", sessionId=self.id)  # The lock outlives the last event.
            else:
                self.emit("turn.started")
        except Refused as failure:
            reason = "prompt_failed"
            self.emit("turn.failed", inputId=input_id, error={"type": "model", "message": failure.args[1], "data": KEY})
        self.busy = False
        if "no-release" not in self.server.quirks:
            self.changed(reason)
        if script == "join":
            self.server.ask("session/readReplyLanguage", sessionId=self.id)
            self.emit("turn.completed", response="Joined.", resultType="success")

    def script_hello(self):
        self.emit("session.updated", requestHeaders={"x-api-key": KEY})
        self.emit("model.streaming", kind="reasoning_delta", delta="Hmm.")
        self.say("你好, ")
        self.say("world \ud83d")
        self.emit("session.titleUpdated", title="Greeting")
        return {"response": "你好, world"}

    def script_quiet(self):
        return {"response": "All at once."}

    def script_limit(self):
        return {"resultType": "error_max_turns"}

    def script_background(self):
        self.emit("turn.completed", inputId="another", response="", resultType="cancelled")
        self.changed("prompt_failed", step=0)
        self.server.ask("session/readReplyLanguage", sessionId=self.id)
        self.say("Mine.")

    def script_tools(self):
        self.start_tool("c1", "Edit", {"file_path": "cart.py", "old_string": "a", "new_string": "b"})
        self.emit("tool.updated", kind="started", toolCallId="c1")
        self.end_tool("c1", "Edited.")
        self.emit("tool.updated", kind="scheduled", toolCallId="c2", toolName="Bash", input={"command": "make"})
        self.emit("tool.updated", kind="progress", toolCallId="c2", stdoutTail="cc")
        self.end_tool("c2", "exit 2", success=False)
        self.emit("tool.updated", kind="scheduled", toolCallId="c3", toolName="Read", input={"file_path": 7})
        self.emit("tool.updated", kind="error", toolCallId="c3", error={"type": "tool", "message": "Bad input"})
        self.emit("tool.updated", kind="scheduled", toolCallId="c4", toolName="Grep", source="subagent")
        todos = {"todos": [{"content": "Test", "status": "in_progress", "priority": "high"}]}
        self.emit("tool.updated", kind="scheduled", toolCallId="c5", toolName="TodoWrite", input=todos)
        self.end_tool("c5", "")
        written = {"file_path": "new.py", "content": "x"}
        self.emit("tool.updated", kind="scheduled", toolCallId="c6", toolName="Write", input=written)
        self.emit("tool.updated", kind="batch", toolCallIds=["c1", "c2"])

    def permission(self, **more):
        request = {"requestId": "p1", "sessionId": self.id, "toolCallId": "c1", "toolName": "Bash", "options": OPTIONS}
        request.update(input={"command": "rm x"}, reason="It deletes.", riskLevel="high", **more)
        return self.server.ask("interaction/requestPermission", copies=3, **request)["result"]

    def script_permission(self):
        self.start_tool("c1", "Bash", {"command": "rm x"})
        decision = self.permission()["decision"]
        self.emit("permission.resolved", requestId="p1", toolCallId="c1", decision=decision)
        if decision == "allow":
            self.end_tool("c1", "Removed.")

    def script_subagent(self):
        self.permission(sessionId="sess_child", origin={"kind": "subagent", "parentSessionId": self.id})

    def script_stranger(self):
        self.permission(sessionId="sess_unknown")

    def question(self, tool, arguments, **more):
        request = {"requestId": "q1", "sessionId": self.id, "toolCallId": "c1", "toolName": tool, "input": arguments}
        self.server.ask("interaction/requestUserInput", copies=2, **request, **more)

    def script_question(self):
        options = [{"value": name, "label": name} for name in ("SQLite", "Postgres")]
        self.question("AskUserQuestion", {}, questions=[{"question": "Which one?", "header": "DB", "options": options}])

    def script_plan(self):
        self.question("ExitPlanMode", {"plan": "1. Do it."}, schema={"interaction": "plan_approval"})
        self.mode = "edit"

    def script_host(self):
        for method in ("OfficialMcpAuthHeaders", "CredentialCipher"):
            self.server.ask(f"interaction/request{method}")
        self.server.ask("automation/list")

    def script_wait(self):
        self.say("Working.")
        self.stopped.wait()
        return {"resultType": "cancelled"}

    def script_fail(self):
        raise Refused(0, f"401 from the provider. Incorrect API key: {KEY}")

    def script_die(self):
        self.emit("tool.updated", kind="scheduled", toolCallId="c1", toolName="Bash", input={"command": "make"})
        os._exit(3)

    def nonsense(self, line):
        self.server.write_line(line)
        threading.Event().wait()

    def script_garbage(self):
        self.nonsense(f"debug: {KEY}".encode())

    def script_binary(self):
        self.nonsense(b"\xff\xfe")

    def script_array(self):
        self.nonsense(b"[1]")

    def script_rejected(self):
        self.nonsense(b'{"id":"invalid-message","error":{"code":-32600,"message":"Invalid"}}')

    def script_misshapen(self):
        self.emit("model.streaming", kind="text_delta", delta=7)
        threading.Event().wait()

    def script_endless(self):
        self.nonsense(b"x" * 200_000)


class Server:
    def __init__(self, log, quirks):
        self.log, self.quirks, self.sessions = log, quirks, {}
        self.lock, self.numbers, self.asked, self.requests = threading.Lock(), itertools.count(1), {}, queue.Queue()

    def record(self, **record):
        with self.lock, open(self.log, "a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def write_line(self, line):
        with self.lock:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()

    def write(self, message):
        self.write_line(json.dumps(message).encode())

    def ask(self, method, copies=1, **params):
        replies = queue.Queue()
        for _ in range(copies):
            name = f"server-{next(self.numbers)}"
            self.asked[name] = replies
            self.write({"id": name, "method": method, "params": params})
        reply = [replies.get() for _ in range(copies)][0]
        if not (fits(reply.get("result"), RESULTS[method]) if method in RESULTS else "error" in reply):
            self.record(violation=reply)
        self.record(**{method: reply.get("result", reply.get("error"))})
        return reply

    def serve(self):
        self.record(started={"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
        print(f"a log line with {KEY}", file=sys.stderr, flush=True)
        if "no-start" in self.quirks:
            os._exit(1)
        self.write({"method": "startup/storageState", "params": {"phase": "ready"}})
        threading.Thread(target=self.work, daemon=True).start()
        for line in sys.stdin.buffer:
            message = json.loads(line)
            self.record(received=message)
            if not (line.isascii() and fits([message], ENVELOPES)):
                self.record(violation=message)
                self.write({"id": "invalid-message", "error": {"code": -32600, "message": "Invalid message"}})
            elif "method" in message:
                self.requests.put(message)
            else:
                self.asked.pop(message["id"]).put(message)
        self.record(closed=True)
        if "no-exit" in self.quirks:
            threading.Event().wait()
        os._exit(0)

    def work(self):
        """One request at a time, so a client that stops reading while it waits is stuck, as with the real one."""
        while True:
            request = self.requests.get()
            try:
                self.write({"id": request["id"], "result": self.handle(request["method"], request["params"])})
            except Refused as refusal:
                if refusal.args[0] in (-32601, -32602, -32010):
                    self.record(violation=request)
                self.write({"id": request["id"], "error": dict(zip(("code", "message"), refusal.args))})

    def handle(self, method, params):
        if method not in PARAMS or "old" in self.quirks:
            raise Refused(-32601, "Method not found")
        if not fits(params, PARAMS[method]):
            raise Refused(-32602, "Invalid params")
        if "mute" in self.quirks:
            threading.Event().wait()
        if method in ("session/create", "session/resume"):
            return self.open(method, params)
        if params["sessionId"] not in self.sessions:
            raise Refused(-32004, "Session is not active")
        session = self.sessions[params["sessionId"]]
        if method == "session/subscribe":
            session.subscribed = True
            return {"sessionId": session.id, "eventSeq": 0, "events": []}
        if method == "session/send":
            return self.send(session, params)
        if method == "session/stop":
            if "no-stop" not in self.quirks:
                session.stopped.set()
            return {}
        if method == "session/setMode":
            session.mode = "build" if "no-plan" in self.quirks and params["mode"] == "plan" else params["mode"]
        else:
            chosen = dict(params.get("model") or session.model["ref"])
            level = params.get("thoughtLevel") or chosen.pop("options", {}).get("reasoningLevel")
            model = next(model for model in MODELS if model["ref"] == chosen)
            if level not in (("low", "high") if "reasoning" in model else (None,)):
                raise Refused(-32602, "Unsupported reasoning level")
            session.model, session.level = model, level
        session.changed("settings_changed")
        return session.snapshot()

    def send(self, session, params):
        if session.busy and "no-release" not in self.quirks:
            raise Refused(-32010, "A prompt is already running for this session")
        if not session.model:
            raise Refused(-32031, "The model is unavailable")
        session.busy, session.stopped = True, threading.Event()
        session.changed("prompt_started", {"status": "running"})
        accepted = {"sessionId": session.id, "accepted": True, "stateRevision": session.revision}
        threading.Thread(target=session.turn, args=(params["inputId"], params["content"]), daemon=True).start()
        return accepted

    def open(self, method, params):
        name = params.get("sessionId", f"sess_{os.getpid()}_{len(self.sessions)}")
        if method == "session/create":
            self.sessions[name] = Session(self, name, params["workspace"]["workspacePath"], MODELS[0])
        elif name not in self.sessions:
            self.sessions[name] = self.restore(name)
        self.ask("session/requestRuntimePreferences", sessionId=name, scope="runtime-materialization")
        return {} if "no-snapshot" in self.quirks else self.sessions[name].snapshot(every_model=True)

    def restore(self, name):
        path = Path(os.environ.get("ZCODE_SESSION_DB_PATH") or Path.home() / ".zcode" / "cli" / "db" / "db.sqlite")
        if not path.exists():
            raise Refused(-32004, f"Session not found: {name}")
        with closing(sqlite3.connect(path)) as db, db:
            tables = [row[0] for row in db.execute("select name from sqlite_master where type = 'table'")]
            self.record(
                rows={table: db.execute(f"select count(*) from {table}").fetchone()[0] for table in tables},
                layout=sorted(row[0] for row in db.execute("select name from sqlite_master")),
            )
            row = db.execute("select directory from session where id = ?", [name]).fetchone()
            if row is None:
                raise Refused(-32004, f"Session not found: {name}")
            if "corrupt" in self.quirks:
                raise Refused(-32603, f"Cannot hydrate it with token={KEY}")
            db.execute("update session set time_updated = time_updated + 1 where id = ?", [name])
            # Every row: the real snapshot applies neither compactions nor the newer kind of rewind.
            rows = db.execute("select id, data from message where session_id = ? order by time_created", [name])
            messages = [self.message(db, *message) for message in rows.fetchall()]
            todos = db.execute("select content, status, priority from todo where session_id = ?", [name]).fetchall()
        for quirk in self.quirks & DISTORTIONS.keys():
            DISTORTIONS[quirk](messages)
        todos = [dict(zip(("content", "status", "priority"), todo)) for todo in todos]
        return Session(self, name, row[0], None, messages, todos)

    def message(self, db, name, text):
        data, parts = json.loads(text), []
        info = {key: data[key] for key in ("role", "semantics", "synthetic", "visibility") if key in data}
        for (stored,) in db.execute("select data from part where message_id = ? order by id", [name]):
            part = json.loads(stored)
            kept = ("type", "text", "synthetic", "ignored", "mime", "filename", "url", "tool", "state")
            parts.append({key: part[key] for key in kept if key in part})
            if part["type"] == "tool":
                parts[-1]["callID" if "old-ids" in self.quirks else "callId"] = part["callID"]
            elif part["type"] == "file" and part["mime"] == "image/png":
                parts[-1]["url"] = "data:image/png;base64,cG5n"
        return {"info": {**info, "id" if "old-ids" in self.quirks else "messageId": name}, "parts": parts}


def _added(**info):
    return {"info": {"messageId": "msg_new", "role": "user", **info}, "parts": [{"type": "text", "text": "Hi"}]}


DISTORTIONS = {
    "drop": lambda messages: messages.pop(1),
    "drop-all": list.clear,
    "drop-part": lambda messages: messages[2]["parts"].pop(),
    "reword": lambda messages: messages[1]["parts"][0].update(text="Other words"),
    "other-result": lambda messages: messages[2]["parts"][-1]["state"].update(output="Other"),
    "other-role": lambda messages: messages[1]["info"].update(role="assistant"),
    "reorder": list.reverse,
    "invent": lambda messages: messages.append(_added()),
    "remind": lambda messages: messages.append(_added(visibility="model-only")),
}

if __name__ == "__main__":
    assert sys.argv[3:] == ["app-server", "--stdio"]
    Server(sys.argv[1], set(sys.argv[2].split(","))).serve()
