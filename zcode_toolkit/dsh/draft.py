"""A log in memory, to be edited row by row and written back with its untouched frames byte for byte."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import zstandard

from dsh_format import Damage, Log, encode_line, packer, unpack
from zcode_toolkit.base.errors import MISSHAPEN
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.dsh.legacy import read_header
from zcode_toolkit.dsh.rules.shapes import KNOWN_TYPES, source_seqs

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


@dataclass(eq=False)
class Row:
    value: Any  # None for a line that is not JSON.
    line: bytes | None  # As stored; None once it has been changed, or if it is new.
    unit: int  # The run of frames that it came from.


class Draft:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.rows: list[Row] = []
        self.fixes: Counter[str] = Counter()
        self.broken: Damage | None = None  # Damage to the frames that ends what can be read.
        self._units: list[tuple[int, int, int]] = []  # Start, end and number of lines.
        self.header: Json | None = None
        try:
            for line in log.lines():
                self.rows.append(Row(self._parsed(line), line, 0))
        except Damage as damage:
            if damage.code == "zero-padding":
                self.fixes[damage.code] += 1
            else:
                self.broken = damage
        try:
            self.header = read_header(self.rows[0].value if self.rows else None)
        except Damage:
            return
        self._assign_units()

    def _parsed(self, line: bytes) -> Any:
        try:
            return self.log.parse(line)
        except ValueError:
            return None

    def _assign_units(self) -> None:
        """A unit is the shortest run of frames that ends with a line. Rows past the last one are framed anew."""
        if not (self.log.plain or self.broken):
            view, decoder, start, lines = memoryview(self.log.data), zstandard.ZstdDecompressor(), 0, 0
            for first, end in zip([0, *self.log.frames.ends], self.log.frames.ends):
                last = b"\n" if first == start else b""
                for chunk in unpack(view[first:end], decoder):
                    lines, last = lines + chunk.count(b"\n"), chunk[-1:]
                if last == b"\n" and lines:
                    self._units.append((start, end, lines))
                    start, lines = end, 0
        numbers = (number for number, (_, _, lines) in enumerate(self._units) for _ in range(lines))
        for index, row in enumerate(self.rows):
            row.unit = next(numbers, len(self._units) + index // 200)
        if self._units and self._units[0][1:] != (self.log.frames.ends[0], 1):
            self.fixes["shared-header-frame"] += 1
            self._units[0] = (0, 0, -1)

    def events(self, *kinds: str) -> Iterator[tuple[Row, Json]]:
        """The rows after the header that have a type and an object as data, with that data."""
        for row in self.rows[1:]:
            event = row.value
            sound = type(event) is dict and type(event.get("data")) is dict and type(event.get("type")) is str
            if sound and (not kinds or event["type"] in kinds):
                yield row, event["data"]

    def changed(self, row: Row, code: str = "") -> None:
        row.line = None
        self.fixes.update([code] if code else [])

    def encode(self, plain: bool) -> bytes:
        pack, pieces = packer(plain), []
        for unit, group in groupby(self.rows, key=lambda row: row.unit):
            rows = list(group)
            start, end, count = self._units[unit] if unit < len(self._units) else (0, 0, -1)
            if not plain and count == len(rows) and all(row.line is not None for row in rows):
                pieces.append(self.log.data[start:end])
                continue
            lines = [encode_line(row.value) if row.line is None else row.line + b"\n" for row in rows]
            alone = 1 if rows[0] is self.rows[0] else 0
            pieces += [pack(b"".join(part)) for part in (lines[:alone], lines[alone:]) if part]
        return b"".join(pieces)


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
