"""Giving a v4 log's events new seqs after an insertion, with every reference following."""

from __future__ import annotations

import re
from copy import deepcopy
from typing import Any

from dsh_draft import Draft, Row
from dsh_shapes import KNOWN_TYPES, source_seqs
from session_errors import MISSHAPEN
from session_json import Json

_CITING = {
    "compaction/summary": ("shadowedSeqs", "shadowedRange"),
    "compaction/prune": ("shadowedSeqs", "shadowedRange"),
    "session/title": ("messageSeqs",),
    "session/title-llm-request": ("messageSeqs",),
    "developer/message": ("headerSeq",),
    "command/done": ("sourceEventSeq",),
    "session-log-deepseek/delivery-accepted": ("throughSeq",),
}
_STAND_IN_ID = re.compile(r"((?:forked|interrupted)-tool-result-.*-)(\d+)", re.S)


def renumber(draft: Draft, rows: list[Row]) -> bool:
    """Make `rows` the log; a new row has no seq. Changes nothing, and returns False, if a reference is in doubt."""
    stored = [row.value for row in draft.rows[1:]]
    try:
        if [event["seq"] for event in stored] != list(range(len(stored))):
            return False
        places = {row.value["seq"]: seq for seq, row in enumerate(rows[1:]) if "seq" in row.value}
        moved = [
            row.value if row.value.get("seq") == seq else _moved(row.value, seq, places)
            for seq, row in enumerate(rows[1:])
        ]
    except MISSHAPEN:
        return False
    for row, event in zip(rows[1:], moved):
        if event is not row.value:
            row.value, row.line = event, None
    draft.rows = rows
    return True


def _follow(value: Any, places: dict[int, int]) -> Any:
    if type(value) is dict:
        return {key: places[seq] for key, seq in value.items()}
    return [places[seq] for seq in value] if type(value) is list else places[value]


def _moved(old: Json, seq: int, places: dict[int, int]) -> Json:
    kind = old["type"]
    event = {"type": kind, "seq": seq, **{key: deepcopy(value) for key, value in old.items() if key != "seq"}}
    data, known = event["data"], _CITING.get(kind, ())
    if kind not in KNOWN_TYPES or any(re.search("Seqs?$", key) and key not in known for key in data):
        raise ValueError("it may cite a seq in a way that is not understood")
    for key in data.keys() & set(known):
        data[key] = _follow(data[key], places)
    if "sourceEventSeqs" in event:
        event["sourceEventSeqs"] = [places[cited] for cited in source_seqs(old)]
    if type(event.get("surfaceOp")) is dict:
        event["surfaceOp"].update({key: places[event["surfaceOp"][key]] for key in ("startSeq", "endSeq")})
    for target in data["targets"] if kind == "image/offload" else ():
        target["seq"] = places[target["seq"]]
    if kind == "tool/result" and (named := _STAND_IN_ID.fullmatch(data["message"]["id"])):
        data["message"]["id"] = f"{named[1]}{places.get(int(named[2]), named[2]) if 'seq' in old else seq}"
    return event
