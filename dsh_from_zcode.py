"""A delivery as DSH blocks and events."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from dsh_events import EventWriter
from dsh_format import VERSION
from zcode_map import CallIds, translate
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json, dumps, mend_surrogates, object_or_empty, whole
from zcode_toolkit.base.paths import file_leaf
from zcode_toolkit.dsh.messages import OUTCOME_UNKNOWN, card, framed, head_message, result_message, text_block
from zcode_toolkit.dsh.rules.checker import Checker, image_facts
from zcode_toolkit.model.budget import entry_tokens
from zcode_toolkit.model.conversation import (
    DSH,
    PROMPT,
    SUMMARY,
    Call,
    Content,
    Entry,
    Media,
    Message,
    Step,
    calls,
    entry_text,
    one_line,
)
from zcode_toolkit.model.delivery import Delivery, Options
from zcode_toolkit.model.marks import HANDOFF
from zcode_toolkit.model.media import placeholder
from zcode_toolkit.model.names import derived_id
from zcode_toolkit.model.report import Report

_GOAL_ROUNDS = 256  # DSH's default.


class Attachment(NamedTuple):
    reference: Json
    media: Media


@dataclass
class Built:
    """The frames to add to one session's log, checked."""

    header: Json
    frames: list[bytes]
    last_seq: int
    title: str
    inherited: int
    attachments: list[Attachment] = field(default_factory=list)


def new_header(delivery: Delivery, parent: Json | None) -> Json:
    header = {
        "type": "session",
        "version": VERSION,
        "id": delivery.target_id,
        "createdAt": delivery.source.created or delivery.entries[0].time,
        "cwd": delivery.cwd,
        "isSeeded": False,
        "delegationDepth": parent["delegationDepth"] + 1 if parent else 0,
    }
    return {**header, "parentSession": parent["id"], "origin": "subagent"} if parent else header


class LogBuilder:
    def __init__(self, delivery: Delivery, checker: Checker, plain: bool, options: Options, report: Report) -> None:
        self._delivery, self._options, self._report = delivery, options, report
        self._out = EventWriter(checker, plain, report)
        self._attachments: list[Attachment] = []
        stored = delivery.existing.entries if delivery.existing else []
        self._call_ids = CallIds({call.id for call in calls(stored)}, report)
        self._wanted = {entry.key: entry for entry in delivery.entries}
        self._at = {entry.ref: self._wanted[entry.key] for entry in stored}  # The entry that each message seq holds.
        self._order = {entry: index for index, entry in enumerate(delivery.entries)}
        self._model = {"provider": options.provider or "zcode", "model": options.model or "unknown"}
        self._children = {child.target_id: child for child in delivery.children}
        self._ending = "completed"

    def build(self) -> Built:
        out, delivery = self._out, self._delivery
        if delivery.existing:
            out.recover()
        out.time = delivery.new[0].time
        if not delivery.existing:
            self._begin()
        if not len(out.life.surface):
            # Without a head, DSH appends its own system message on resume, and refuses the log from then on.
            out.open_step()
            out.in_step("system/message", {"message": head_message(delivery.batch.mark("head"))}, surfaceOp="append")
        for entry in delivery.new:
            out.time = entry.time
            if isinstance(entry, Step):
                self._step(entry)
            elif isinstance(entry, Message):
                self._message(entry)
            out.end_frame(if_full=True)
        self._close_turn()
        self._state()
        live = [self._at[seq] for seq in out.life.surface if seq in self._at]
        if live != [entry for entry in delivery.entries if entry.live]:
            raise ToolError(
                "This compaction cannot be added to the DSH twin in order. Make a fresh twin with `sync --from`."
            )
        checker = out.checker
        title = mend_surrogates(str(checker.records.title))[0]
        return Built(
            checker.header, out.finish(), checker.next_seq - 1, title, checker.records.inherited or 0, self._attachments
        )

    def _begin(self) -> None:
        out, title = self._out, self._delivery.source.title
        out.write(out.checker.header)
        out.end_frame()
        if "parentSession" in out.checker.header:
            out.add("subagent/descriptor", {"version": 3, "mode": "continuable", "provider": "spawn", "label": title})
        out.add("session/title", {"title": title, "messageSeqs": [], "source": {"kind": "user"}})

    def _close_turn(self) -> None:
        time, self._out.time = self._out.time, self._out.checker.last_time
        self._out.close_turn(self._ending)
        self._out.time, self._ending = time, "completed"

    def _blocks(self, content: Content) -> list[Json]:
        return [text_block(item) if isinstance(item, str) else self._attachment(item) for item in content]

    def _attachment(self, media: Media) -> Json:
        data = media.read()
        if data is None:
            self._report.count("missing-media", media.name)
            return text_block(placeholder(media))
        reference = image_facts(data)
        if reference:
            self._report.count("relabelled-media", times=reference["mediaType"] != media.mime)
            reference.update({"name": file_leaf(media.name)} if media.name else {})
        else:
            self._report.count("image-as-file", media.name, media.mime.startswith("image/"))
            digest = hashlib.sha256(data).hexdigest()
            reference = {"attachmentId": f"sha256:{digest}", "name": file_leaf(media.name), "bytes": len(data)}
        self._attachments.append(Attachment(reference, media))
        return {"type": "image" if "mediaType" in reference else "file", "attachment": reference}

    def _message(self, entry: Message) -> None:
        out = self._out
        message: Json = {"id": self._delivery.mark(entry), "role": "user", "source": {"kind": "user"}}
        message["content"] = self._blocks(entry.content)
        if entry.kind == SUMMARY:
            message["source"] = {"kind": "compact-checkpoint", "compactionId": derived_id("", message["id"])}
            if self._compact(entry, message):
                return
        elif entry.kind != PROMPT:  # One of DSH's own kinds: its upgrades have refused those of plugins.
            message["source"] = _notice(one_line(entry_text(entry), 100))
        if entry.opens_turn and (self._ending != "completed" or out.life.step is None):
            self._close_turn()
        out.open_step()
        self._at[out.add("user/message", message, surfaceOp="append")] = entry
        if entry.opens_turn and self._delivery.batch.action != HANDOFF:  # A briefing waits for no reply.
            self._ending = "interrupted"

    def _compact(self, summary: Message, message: Json) -> bool:
        """Hide every earlier entry that is not live. Returns whether the summary took the place of some."""
        runs: list[list[int]] = [[]]
        dead: list[list[Entry]] = [[]]
        own, hiding = 0, False
        for seq in self._out.life.surface:
            entry = self._at.get(seq)
            if entry:
                hiding = not entry.live
            if seq == self._out.life.head or (entry and entry.live):
                runs.append([])
                dead.append([])
                own = len(runs) - 1 if not entry or self._order[entry] < self._order[summary] else own
            elif hiding or self._out.life.nodes[seq].role != "tool":  # DSH's runtime context goes with its neighbours.
                runs[-1].append(seq)
                dead[-1] += [entry] if entry else []
        for index, run in enumerate(runs):
            if index == own and dead[index]:
                size = sum(map(entry_tokens, dead[index]))
                self._at[self._out.compact(run, message, self._model, size)] = summary
            elif dead[index]:  # A replacement must be one stretch. An empty message hides the others, and is not sent.
                empty = {"id": self._delivery.batch.mark(f"gap{run[0]}"), "role": "user", "content": []}
                self._out.replace(run, {**empty, "source": _notice("Compacted")})
        return bool(dead[own])

    def _step(self, step: Step) -> None:
        out, delivery = self._out, self._delivery
        content: list[Json] = []
        made: list[tuple[Call, Json, Json]] = []
        for block in step.blocks:
            if isinstance(block, Call):
                name, arguments = block.name, block.arguments
                if delivery.source.client != DSH:
                    name, arguments = translate(block, DSH, self._report)
                call_id = self._call_ids.claim(block.id, step.key, len(made))
                text = dumps(arguments) if block.raw is None else block.raw
                content.append({"type": "tool-call", "id": call_id, "name": name or "unknown", "arguments": text})
                made.append((block, content[-1], arguments))
            else:
                content.append(
                    text_block(block) if isinstance(block, str) else {"type": "reasoning", "text": block.text}
                )
        self._model = {
            "provider": self._options.provider or step.provider or "zcode",
            "model": self._options.model or step.model or "unknown",
        }
        message = {
            "id": delivery.mark(step),
            "role": "assistant",
            "source": {"kind": "model", **self._model},
            "content": content,
        }
        data: Json = {"message": message, "stream": []}
        if step.usage and delivery.keep_usage:
            data["usage"] = dict(
                zip(("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"), step.usage)
            )
        out.open_step()
        self._at[out.in_step("assistant/message", data, surfaceOp="append")] = step
        for index, (call, asked, arguments) in enumerate(made):
            started = out.in_step(
                "tool/call", {"callId": asked["id"], "name": asked["name"], "arguments": asked["arguments"]}
            )
            out.time = max(out.time, call.time)
            if call.child:
                self._catalog(delivery.child_ids.get(call.child, ""))
            self._result(call, asked, arguments, f"{delivery.batch_text}.{step.key}r{index}..", started)
        out.close_step()
        self._ending = "interrupted" if made or step.streaming else "completed"

    def _result(self, call: Call, asked: Json, arguments: Json, message_id: str, started: int) -> None:
        out = self._out
        message = result_message(message_id, asked["id"], self._blocks(call.result), call.failed or not call.answered)
        meta = card(asked["name"], arguments, call)
        data: Json = {"error": OUTCOME_UNKNOWN} if not call.answered else {"meta": meta} if meta else {}
        on_screen = framed(asked["name"], meta, message["content"]) if meta else None
        first = {**message, "content": on_screen} if on_screen else message
        seq = out.in_step("tool/result", {"message": first, **data}, surfaceOp="append", sourceEventSeqs=[started])
        if on_screen:
            operation = {"op": "replace", "startSeq": seq, "endSeq": seq}
            out.in_step("tool/result", {"message": message, **data}, surfaceOp=operation, sourceEventSeqs=[seq])

    def _catalog(self, child_id: str) -> None:
        child = self._children.get(child_id)
        if child and child_id not in self._out.checker.records.children:
            created = child.existing.created if child.existing else new_header(child, None)["createdAt"]
            fact = {"version": 0, "childId": child_id, "childCreatedAt": created, "mode": "continuable"}
            self._out.add("subagent/catalog", {**fact, "label": (child.existing or child.source).title})

    def _state(self) -> None:
        """Written after the last turn, because the start of a turn clears DSH's todo list."""
        out, todos = self._out, self._delivery.todos
        for child_id in self._children:
            self._catalog(child_id)
        if todos:
            out.add("todo/write", {"todos": [{"content": todo.content, "status": todo.status} for todo in todos]})
        self._goal()
        if self._delivery.first_prompt:
            prompt = {"id": self._delivery.batch.mark("first"), "role": "user", "source": {"kind": "user"}}
            prompt_with_text = {**prompt, "content": [text_block(self._delivery.first_prompt)]}
            out.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [prompt_with_text]})

    def _goal(self) -> None:
        """DSH replays goal changes strictly: a goal is born active, and each change is one revision."""
        out, goal, existing = self._out, self._delivery.goal, self._delivery.existing
        had = existing.goal if existing else None
        if goal == had or (
            goal and had and (goal.objective, goal.status, had.status) == (had.objective, "paused", "blocked")
        ):
            return
        change = {"kind": "goal/change", "version": 1}
        if last := out.checker.records.goal:
            old = object_or_empty(last["goal"])
            cleared = {"id": old.get("id"), "revision": whole(old.get("revision")) + 1}
            at = max(out.time, whole(last.get("updatedAt")))
            out.add("goal/change", {**change, "operation": "clear", "cleared": cleared, "clearedAt": at})
        if goal and goal.objective.strip():
            state = {
                "id": derived_id("goal-", self._delivery.batch.text()),
                "objective": goal.objective.strip("\ufeff").strip(),
            }
            later = {"active": [], "complete": [("complete", "complete")]}.get(goal.status, [("pause", "paused")])
            for revision, (operation, phase) in enumerate([("create", "active"), *later], 1):
                snapshot = {**state, "revision": revision, "phase": phase, "maxGoalRounds": _GOAL_ROUNDS}
                times = {"roundsStarted": 0, "createdAt": out.time, "updatedAt": out.time}
                out.add("goal/change", {**change, "operation": operation, "goal": snapshot, **times})


def _notice(summary: str) -> Json:
    return {"kind": "tool-jobs", "form": "notice", "summary": mend_surrogates(summary)[0]}
