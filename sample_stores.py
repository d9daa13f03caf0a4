"""The sample sessions that `selftest` works on."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from dsh_events import EventWriter
from dsh_format import VERSION, log_name
from dsh_messages import head_message, result_message, text_block
from dsh_store import Store
from dsh_validate import Checker
from host_files import publish
from sample_zcode import START, create_store, editing, png, reasoning, tool
from session_json import Json, dumps
from session_report import Report

ZCODE_SAMPLE, DSH_SAMPLE = "sess_cart", "session-blog"


class Samples(NamedTuple):
    db: Path
    root: Path


class DshScript:
    """Writes a DSH log as the harness would, a frame for each step."""

    def __init__(self, session_id: str, cwd: str, **more: Any) -> None:
        self.header = {"type": "session", "version": VERSION, "id": session_id, "createdAt": START, "cwd": cwd}
        self.header.update({"isSeeded": False, "delegationDepth": 0, **more})
        self.out = EventWriter(Checker(self.header), False, Report())
        self.out.life.follows_prunes, self.out.time = True, START
        self.out.write(self.header)
        self.out.end_frame()

    def _id(self) -> str:
        self.out.time += 1000
        return f"{self.header['id']}-{self.out.checker.next_seq}-{self.out.time}"

    def message(self, *content: str | Json, kind: str = "user") -> Json:
        blocks = [text_block(item) if isinstance(item, str) else item for item in content]
        return {"id": self._id(), "role": "user", "source": {"kind": kind}, "content": blocks}

    def prompt(self, *content: str | Json, kind: str = "user") -> int:
        if kind == "user":
            self.out.close_turn("completed")
        self.out.open_step()
        if self.out.life.head is None:
            self.out.in_step("system/message", {"message": head_message(self._id())}, surfaceOp="append")
        return self.out.add("user/message", self.message(*content, kind=kind), surfaceOp="append")

    def reply(self, *blocks: str | Json | tuple[str, Json, str | None], failed: bool = False) -> None:
        """A tuple is a call's name, arguments and result. A result of None leaves the step open, as a crash does."""
        out, content = self.out, []
        made: list[tuple[Json, str | None]] = []
        for block in blocks:
            if isinstance(block, tuple):
                call = {
                    "id": f"call_{out.checker.next_seq}_{len(made)}",
                    "name": block[0],
                    "arguments": dumps(block[1]),
                }
                made.append((call, block[2]))
                block = {"type": "tool-call", **call}
            content.append(text_block(block) if isinstance(block, str) else block)
        out.open_step()
        source = {"kind": "model", "provider": "sample-provider", "model": "sample-model"}
        message = {"id": self._id(), "role": "assistant", "source": source, "content": content}
        out.in_step("assistant/message", {"message": message, "stream": []}, surfaceOp="append")
        for call, result in made:
            started = out.in_step(
                "tool/call", {"callId": call["id"], "name": call["name"], "arguments": call["arguments"]}
            )
            if result is not None:
                answer = result_message(self._id(), call["id"], [text_block(result)], failed)
                out.in_step("tool/result", {"message": answer}, surfaceOp="append", sourceEventSeqs=[started])
        if not out.life.pending:
            out.close_step()
        out.end_frame()

    def compact(self, summary: str, keep_from: int | None = None) -> None:
        live = list(self.out.life.surface)[1:]
        message = self.message(summary, kind="compact-checkpoint")
        message["source"]["compactionId"] = message["id"]
        stretch = live[: live.index(keep_from)] if keep_from else live
        self.out.compact(stretch, message, {"provider": "sample-provider", "model": "sample-model"}, 0)

    def title(self, title: str) -> None:
        self.out.add("session/title", {"title": title, "messageSeqs": [], "source": {"kind": "user"}})

    def save(self, home: Path) -> Path:
        if not self.out.life.pending:
            self.out.close_turn("completed")
        path = Store(home).folder(str(self.header["cwd"]), str(self.header["id"])) / log_name()
        publish(path, self.out.finish())
        return path


def build(folder: Path) -> Samples:
    project, home = folder / "shop", folder / "zcode"
    project.mkdir(parents=True)
    cart, db = str(project / "cart.py"), create_store(home)
    with editing(home, ZCODE_SAMPLE) as session:
        session.create("修复购物车 rounding", str(project))
        session.reminder("Platform: sample. Shell: bash.")
        session.prompt(
            "The cart total is a cent short. Never touch payments.py.", session.attach("total.png", png(96, 48, 200))
        )
        source = "1\tdef total(prices):\n2\t    return sum(prices)"
        session.reply(reasoning("Floats, probably."), "Let me look.", tool("Read", {"file_path": cart}, source))
        session.reply("`total` adds floats, so it drifts.")
        kept = session.prompt("请修复它，然后跑测试。")
        edit = {"file_path": cart, "old_string": "sum(prices)", "new_string": "round(sum(prices), 2)"}
        session.reply(
            tool("Edit", edit, "Edited."), tool("Bash", {"command": "pytest -q", "timeout": 60000}, "3 passed")
        )
        session.reply("Fixed: totals are rounded to cents.")
        session.compact("The cart total drifted because it added floats. payments.py must stay untouched.", kept)
        session.prompt("Who else calls total()?")
        search = {"description": "Find callers", "prompt": "List the callers of total()."}
        session.reply(tool("Agent", search, "Only checkout.py.", agentId="agent_callers"))
        session.reply("Only checkout.py does.")
        session.todos(("Fix rounding", "completed"), ("Add a changelog entry", "pending"))
    with editing(home, "sess_subagent_agent_callers") as child:
        child.create("Find callers", str(project), parent_id=ZCODE_SAMPLE, task_type="subagent_child")
        child.prompt(search["prompt"])
        child.reply(tool("Grep", {"pattern": "total\\(", "output_mode": "content"}, "checkout.py:9:total(prices)"))
        child.reply("Only checkout.py.")
    script = DshScript(DSH_SAMPLE, str(project))
    script.title("Fix the blog's 404")
    script.prompt("Visitors get a 404. Find out why, and do not rename any post.")
    script.prompt("Current runtime context: a sample.", kind="runtime-context")
    script.reply(
        "I'll check the log.",
        ("bash", {"description": "Find 404s", "command": "grep 404 access.log"}, "GET /post/tea.html 404"),
    )
    script.reply(
        (
            "edit",
            {"file_path": "index.html", "old_string": "/post/", "new_string": "/posts/"},
            "The file has been updated.",
        )
    )
    script.reply("The link said /post/ where the folder is /posts/. It is fixed.")
    script.save(folder / "dsh")
    return Samples(db, folder / "dsh")
