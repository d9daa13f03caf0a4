"""What the model does in the fake app-server. The prompt `tools` runs `script_tools`, and so on."""

import os
import threading

from fake_zcode_schema import CONTEXT_WINDOW, KEY, OPTIONS, Refused
from fake_zcode_session import Session, in_a_thread


class ScriptedSession(Session):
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

    def script_stale_release(self):
        self.changed("prompt_failed", step=0)
        self.round_trip()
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

    def ask_permission(self, **more):
        """Returns a function that waits for the reply."""
        request = {"requestId": "p1", "sessionId": self.id, "toolCallId": "c1", "toolName": "Bash", "options": OPTIONS}
        request.update(input={"command": "rm x"}, reason="It deletes.", riskLevel="high", **more)
        return self.server.start_asking("interaction/requestPermission", copies=3, **request)

    def permission(self, **more):
        return self.ask_permission(**more)()["result"]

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
        request = {
            "requestId": f"q{self.revision}",
            "sessionId": self.id,
            "toolCallId": "c1",
            "toolName": tool,
            "input": arguments,
        }
        return self.server.ask("interaction/requestUserInput", copies=2, **request, **more)["result"]

    def script_question(self):
        options = [{"value": name, "label": name} for name in ("SQLite", "Postgres")]
        self.question("AskUserQuestion", {}, questions=[{"question": "Which one?", "header": "DB", "options": options}])

    def script_questions(self):
        systems = [
            {"value": name, "label": name, "description": f"Test on {name}."} for name in ("Linux", "Mac", "BSD")
        ]
        shells = [{"value": name, "label": name} for name in ("bash", "fish")]
        questions = [
            {"question": "Which systems?", "header": "OS", "options": systems, "multiSelect": True},
            {"question": "Which shell?", "header": "Shell", "options": shells, "multiSelect": False},
        ]
        self.question("AskUserQuestion", {}, questions=questions)

    def script_enter_plan(self):
        self.switch("plan", "tool")

    def script_plan(self):
        answer = self.question("ExitPlanMode", {"plan": "1. Do it."}, schema={"interaction": "plan_approval"})
        if answer.get("content") == {"answer": "approve"}:
            self.switch(self.mode, "tool")
            self.end_tool("c1", "Approved.")

    def answer(self):
        self.say("Twelve tests.")

    def script_delegate(self):
        """A subagent, which is in the background unless the client's preferences say otherwise."""
        self.say("Asking.")
        if self.agents_in_background:
            self.in_background("subagent", self.answer, finishes=True)
        else:
            self.answer()

    def script_detach(self):
        """The model may ask for the background itself, whatever the preferences."""
        self.say("Asking.")
        self.in_background("subagent", self.answer, finishes=True)

    def script_detach_and_fail(self):
        self.in_background("subagent", self.script_fail, finishes=True)

    def script_detach_forever(self):
        self.in_background("subagent", self.script_wait, finishes=False)
        self.say("Asking.")

    def script_detach_and_ask(self):
        """The subagent's question is still open when the parent's turn ends."""
        self.in_background("subagent", self.answer, finishes=False)
        asked = self.ask_permission(sessionId="sess_child", origin={"kind": "subagent", "parentSessionId": self.id})
        self.round_trip()
        self.round_trip()

        def finish():
            asked()
            self.tasks["task_0"].put("completed")

        in_a_thread(finish)
        return {"response": "Asking."}

    def script_serve(self):
        self.in_background("bash", self.answer, finishes=False)

    def script_build(self):
        self.in_background("bash", self.script_wait, finishes=True)

    def reply_ends(self, source="main_turn", **usage):
        window = {"contextWindow": CONTEXT_WINDOW} if source == "main_turn" else {}
        self.emit("session.updated", content="", querySource=source, stopReason="stop", usage=usage, **window)

    def script_usage(self):
        self.reply_ends(inputTokens=1000, cacheReadTokens=800, outputTokens=50, totalTokens=1050)
        self.reply_ends("session_title", inputTokens=30, outputTokens=5, totalTokens=35)
        self.reply_ends(totalTokens=1200)
        self.reply_ends()

    def stream_breaks(self, text):
        """ZCode drops what it has streamed of this reply, and asks the model for all of it again."""
        attempt = {"attemptId": "a1", "retryNumber": 1, "maxRetries": 10}
        self.emit("streamRecovery.updated", failureKind="provider_network_error", message=KEY, **attempt)
        self.emit("streamRecovery.updated", attemptId="a1", discardedTextBytes=len(text), discardedReasoningBytes=0)
        self.emit("streamRecovery.updated", streamMode="sse", **attempt)

    def script_retry(self):
        self.say("First. ")
        self.reply_ends()
        for pieces in (["One, ", "two"], ["On"], ["One", ", two, th", "ree."]):
            self.say("Hmm.", "reasoning_delta")
            for piece in pieces:
                self.say(piece)
            if pieces[-1] != "ree.":
                self.stream_breaks("".join(pieces))
        self.reply_ends()
        self.say("One")

    def script_retry_otherwise(self):
        self.say("Steps:\n1. Read")
        self.emit("model.streaming", kind="tool_input_start", toolCallId="c1", toolName="Read")
        self.stream_breaks("Steps:\n1. Read")
        for piece in ("Steps:\n", "1. ", "Look", " first."):
            self.say(piece)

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
