"""The loader's rules on bookkeeping that cites other events: titles, the inbox, children, retries and the like."""

from __future__ import annotations

from typing import Any

from dsh_format import VERSION, Damage
from zcode_toolkit.base.jsonio import Json, is_count, object_or_empty
from zcode_toolkit.dsh.rules.lifecycle import Lifecycle, Rule
from zcode_toolkit.dsh.rules.shapes import filled, need

_CATALOG_MODES = {0: ("continuable", "one-shot"), 1: ("continuable", "one-shot", "unknown"), 2: ("external",)}


class Records:
    def __init__(self, header: Json, life: Lifecycle) -> None:
        self._header, self._life = header, life
        self.inherited: int | None = None  # The seq of the marker that ends a fork's copy of its parent.
        self.children: set[str] = set()
        self.title = ""
        self.goal: Json | None = None  # The last goal/change, unless that cleared the goal.
        self.cwd: str | None = header.get("cwd")
        self.prompts: set[int] = set()
        self.last_prompt_time = 0
        self.deferred: list[tuple[int, Damage]] = []  # Faults that do not count in the inherited part of a fork.
        self._inbox: dict[str, list[Any]] = {"next-turn": [], "next-step": []}
        self._provider = None
        self._tools: dict[int, list[Any]] = {}
        self._retries: dict[tuple[str, int], Json | None] = {}
        self._chains: dict[str, Json] = {}
        self._commands: set[str] = set()
        self._dispatches: dict[str, Json] = {}
        self.rules: dict[str, Rule] = {
            "user/message": self._user,
            "developer/message": self._developer,
            "request/header": self._request,
            "session/title": self._title,
            "session/title-llm-request": self._cited_prompts,
            "session/end-seed": self._end_seed,
            "session-log-deepseek/delivery-accepted": self._delivery,
            "agent/inbox/spliced": self._splice,
            "subagent/catalog": self._catalog,
            "goal/change": self._goal,
            "working-directory/change": self._directory,
            "llm/retry": self._retry,
            "llm/retry-started": self._retry_started,
            "command/run": self._command_run,
            "command/done": self._command_done,
            "tool/ptc-dispatch-start": self._dispatch_start,
            "tool/ptc-dispatch": self._dispatch,
        }

    def _user(self, event: Json, data: Json) -> None:
        if data["source"]["kind"] == "user":
            self.prompts.add(event["seq"])
            self.last_prompt_time = event["time"]

    def _request(self, event: Json, data: Json) -> None:
        self._provider = data["header"]["config"]["provider"]
        self._tools[event["seq"]] = [object_or_empty(tool).get("name") for tool in data["header"].get("tools", ())]
        self._life.in_turn(event, data)

    def _developer(self, event: Json, data: Json) -> None:
        for block in data["message"]["content"]:
            if block["type"] == "tool-addition":
                once = self._tools.get(data["headerSeq"], []).count(block["toolName"]) == 1
                need(once, "tool-change", "an added tool is not defined once in the request header that it cites")

    def _cited_prompts(self, event: Json, data: Json) -> None:
        cited = data["messageSeqs"]
        sound = type(cited) is list and len(set(cited)) == len(cited) and self.prompts.issuperset(cited)
        need(sound, "bad-title", "it cites something other than distinct earlier prompts")

    def _title(self, event: Json, data: Json) -> None:
        self.title = data.get("title", "")
        self._cited_prompts(event, data)
        by_user = data["source"].get("kind") == "user"
        need(by_user == (not data["messageSeqs"]), "bad-title", "only a title set by the user cites no prompt")

    def _end_seed(self, event: Json, data: Json) -> None:
        self._life.resumed()
        if data.get("inherited") is True:
            self.inherited = event["seq"]
            self.children.clear()
            self.deferred.clear()

    def _delivery(self, event: Json, data: Json) -> None:
        need(is_count(data.get("sessionFormatVersion", 0)), "delivery-marker", "it names no format version")
        if data.get("sessionFormatVersion", 0) == VERSION == self._header["version"]:
            before = is_count(data["throughSeq"]) and data["throughSeq"] < event["seq"]
            need(before, "delivery-marker", "it confirms events that come after it")
            if data["sessionId"] != self._header["id"]:
                self.deferred.append((event["seq"], Damage("delivery-marker", "it names another session")))

    def _splice(self, event: Json, data: Json) -> None:
        queue = self._inbox.get(data["target"])
        start = data["start"]
        removed = data.get("removedCount")
        if removed is None:
            removed = 0
        if queue is None or not (is_count(start) and is_count(removed) and start + removed <= len(queue)):
            raise Damage("bad-inbox", "the splice does not fit the queue")
        added = [message.get("id") for message in data["inserted"]]
        queue[start : start + removed] = added
        if added:
            waiting = self._inbox["next-turn"] + self._inbox["next-step"]
            need(len(set(waiting)) == len(waiting), "bad-inbox", "a message is queued twice")

    def _catalog(self, event: Json, data: Json) -> None:
        known_mode = data.get("mode") in _CATALOG_MODES.get(data.get("version", -1), ())
        # Only a child that can be continued must have a label.
        label_fits = type(data["label"]) is str if "label" in data else data.get("mode") != "continuable"
        sound = known_mode and label_fits
        if not (sound and type(data.get("childId")) is str and is_count(data.get("childCreatedAt"))):
            self.deferred.append((event["seq"], Damage("child-catalog", "it is not a catalog entry that DSH knows")))
        elif data["childId"] in self.children:
            self.deferred.append((event["seq"], Damage("child-catalog", "the child is listed twice")))
        else:
            self.children.add(data["childId"])

    def _goal(self, event: Json, data: Json) -> None:
        self.goal = data if "goal" in data else None

    def _directory(self, event: Json, data: Json) -> None:
        self.cwd = data.get("cwd")

    def _retry(self, event: Json, data: Json) -> None:
        """The retries of one request form a chain: they share a retryId, and count from 1."""
        life = self._life
        place = repr([data.get(key) for key in ("turn", "step", "provider", "policyKey")])
        step = life.step or life.next_step - 1  # The open step, else the last one.
        here = (data["turn"], data["step"], data["provider"]) == (life.turn, step, self._provider)
        need(here and filled(data["retryId"]), "bad-retry", "it does not match the open step and its provider")
        before = self._chains.get(place, {"retry": 0, "retryId": data["retryId"]})
        follows = data["retry"] == before["retry"] + 1 and data["retryId"] == before["retryId"]
        need(follows and (data["retryId"], data["retry"]) not in self._retries, "bad-retry", "it is out of sequence")
        self._chains[place] = data
        self._retries[data["retryId"], data["retry"]] = data

    def _retry_started(self, event: Json, data: Json) -> None:
        planned = self._retries.get((data["retryId"], data["retry"])) or {}
        same = planned and (planned["turn"], planned["step"]) == (data["turn"], data["step"])
        need(same, "bad-retry", "no such retry is scheduled")
        self._retries[data["retryId"], data["retry"]] = None  # It cannot start twice.

    def _command_run(self, event: Json, data: Json) -> None:
        fresh = filled(data["commandId"]) and data["commandId"] not in self._commands
        need(fresh, "bad-command", "the command id is empty or repeated")
        self._commands.add(data["commandId"])

    def _command_done(self, event: Json, data: Json) -> None:
        need(data["commandId"] in self._commands, "bad-command", "it has no command/run before it")
        if "sourceEventSeq" in data:
            sound = data["kind"] == "success" and 0 <= data["sourceEventSeq"] < event["seq"]
            need(sound, "bad-command", "sourceEventSeq is not an earlier event of a command that succeeded")

    def _dispatch_start(self, event: Json, data: Json) -> None:
        self._life.in_turn(event, data)
        need(filled(data["subCallId"]) and data["subCallId"] not in self._dispatches, "bad-dispatch", "its id repeats")
        root = data["rootCallId"]
        parent = data["parentCallId"]
        nested = self._dispatches.get(parent, {}).get("rootCallId") == root
        need(parent == root or nested, "bad-dispatch", "its parent belongs to another call")
        self._dispatches[data["subCallId"]] = data

    def _dispatch(self, event: Json, data: Json) -> None:
        self._life.in_turn(event, data)
        start = self._dispatches.get(data["subCallId"], {})
        same = all(start.get(key) == data.get(key) for key in ("rootCallId", "parentCallId", "name", "arguments"))
        need("subCallId" in start and same, "bad-dispatch", "it does not match exactly one start")
        # It cannot end twice, but a nested call may still name it as its parent.
        self._dispatches[data["subCallId"]] = {"rootCallId": data["rootCallId"]}
