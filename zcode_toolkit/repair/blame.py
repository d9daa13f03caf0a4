"""Did the agent cause a sudden stop? Only an interruption together with a command that could explain it says so."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field

from dsh_format import LOCK_NAME, Damage
from zcode_toolkit.base.errors import MISSHAPEN
from zcode_toolkit.base.files import is_locked
from zcode_toolkit.base.jsonio import Json, object_or_empty, text_or, tool_arguments
from zcode_toolkit.base.shell import code_stops_processes, stops_processes
from zcode_toolkit.dsh.messages import STAND_IN_CODES
from zcode_toolkit.dsh.read import start_reading
from zcode_toolkit.dsh.rules.shapes import message_of
from zcode_toolkit.dsh.source import Source
from zcode_toolkit.model.conversation import one_line
from zcode_toolkit.model.marks import parse_mark

AGENT_CAUSED, EXTERNAL, NO_ACCIDENT = "AGENT-CAUSED", "EXTERNAL", "NO-ACCIDENT"
_ASKED_FOR = ("user", "parent", "hook")  # Who may abort a turn on purpose.
_CLOSES_BROWSER = re.compile(r"(browser|chrome)_(close|quit|kill)$|(close|quit|kill)_(browser|chrome)$", re.I)


@dataclass
class Called:
    seq: int
    name: str
    arguments: Json
    reply: int  # The seq of the reply that made it. Parallel calls share it.
    started: bool = False
    answered: bool = False

    @property
    def text(self) -> str:
        keys = {"bash": "command", "pwsh": "command", "terminal_send": "text", "run_code": "code"}
        return text_or(self.arguments.get(keys.get(self.name, "")))

    @property
    def lethal(self) -> bool:
        if self.name == "run_code":
            return code_stops_processes(self.text)
        return bool(_CLOSES_BROWSER.search(self.name)) or stops_processes(self.text)


@dataclass
class Stop:
    turn: object
    seq: int
    how: str
    verdict: str = EXTERNAL
    evidence: list[Json] = field(default_factory=list)


@dataclass
class Blame:
    session: str
    file: str
    stops: list[Stop] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        """Of the last stop."""
        return self.stops[-1].verdict if self.stops else NO_ACCIDENT


def _judge(stop: Stop, made: list[Called], last_reply: int, tail_hidden: bool) -> Stop:
    for call in made:
        if call.answered and call.reply != last_reply:
            continue
        state = "finished just before" if call.answered else "unanswered" if call.started else "never started"
        cause = call.lethal and (call.started or tail_hidden)
        stop.verdict = AGENT_CAUSED if cause else stop.verdict
        stop.evidence.append(
            {"seq": call.seq, "tool": call.name, "command": one_line(call.text, 200), "state": state, "cause": cause}
        )
    return stop


def blame(source: Source) -> Blame:
    log = source.open()
    reader, events = start_reading(log.records(), source.attachment)
    found = Blame(reader.conversation.id, log.name)
    made: list[Called] = []
    waiting: dict[str, Called] = {}
    turn, last_reply, last_seq, imported, hidden = None, -1, 0, False, False
    try:
        for event in events:
            with suppress(*MISSHAPEN):
                kind, data, last_seq = event["type"], event["data"], event["seq"] + 0
                if kind == "turn/start":
                    turn, made, waiting, imported = data["turn"], [], {}, False
                elif kind == "session/end-seed" and data.get("inherited"):
                    found.stops.clear()  # Those happened to the session that this was forked from.
                elif kind in ("user/message", "assistant/message"):
                    imported = parse_mark(message_of(event).get("id")) is not None
                    last_reply = last_seq if kind == "assistant/message" else last_reply
                    for block in message_of(event)["content"]:
                        if block["type"] == "tool-call":
                            made.append(
                                Called(
                                    last_seq, text_or(block["name"]), tool_arguments(block["arguments"])[0], last_seq
                                )
                            )
                            waiting[block["id"]] = made[-1]
                elif kind == "tool/call":
                    waiting[data["callId"]].started, waiting[data["callId"]].seq = True, last_seq
                elif kind == "tool/result" and event["surfaceOp"] == "append":
                    code = text_or(object_or_empty(data.get("error")).get("code"))
                    waiting.pop(data["message"]["toolCallId"]).answered = (
                        code not in STAND_IN_CODES and "ABORT" not in code
                    )
                elif kind == "turn/end":
                    ended, turn, reason = turn, None, data["reason"]
                    unasked = (
                        reason["kind"] == "aborted"
                        and object_or_empty(reason.get("reason")).get("kind", "user") not in _ASKED_FOR
                    )
                    if (reason["kind"] == "interrupted" or unasked) and not imported:
                        how = (
                            "was cut short as DSH shut down"
                            if unasked
                            else "was found interrupted when DSH reopened it"
                        )
                        found.stops.append(_judge(Stop(ended, last_seq, how), made, last_reply, False))
    except Damage as damage:
        hidden = True
        found.remarks.append(f"The log cannot be read past seq {last_seq} ({damage}), which may hide evidence.")
    if turn is not None and source.path and is_locked(source.path.with_name(LOCK_NAME)):
        found.remarks.append(f"Turn {turn} is open because DSH is running it now.")
        return found
    if turn is not None:
        how = "stops here, and DSH has not reopened it"
        found.stops.append(_judge(Stop(turn, last_seq, how), made, last_reply, log.torn or hidden))
    if log.torn:
        found.remarks.append("The log has a torn tail, which may hide the last calls.")
    return found
