"""The `meta` of a result that makes DSH's web UI show a native card. It never reaches the model."""

from __future__ import annotations

import re

from session_json import Json
from session_model import Call

_NUMBERED = re.compile(r"^ *([0-9]{1,9})(?:\t|: |→)(.*)", re.M)


def card(name: str, arguments: Json, call: Call) -> Json | None:
    """Shell and write cards need none: the UI draws them from the arguments."""
    path = arguments.get("file_path")
    if call.failed or type(path) is not str:
        return None
    if name == "edit" and type(arguments.get("old_string")) is str and type(arguments.get("new_string")) is str:
        return {"diffs": [{"path": path, "oldText": arguments["old_string"], "newText": arguments["new_string"]}]}
    if name == "read" and len(call.result) == 1 and isinstance(call.result[0], str):
        found = _NUMBERED.findall(call.result[0])
        first = int(found[0][0]) if found else 0
        if first and int(found[-1][0]) == first + len(found) - 1:
            lines = [{"number": number, "text": line[1]} for number, line in enumerate(found, first)]
            return {"path": path, "offset": first, "lines": lines, "totalLines": first + len(lines) - 1}
    return None
