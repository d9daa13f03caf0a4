"""What makes DSH's web UI show a result as a native card. None of it reaches the model."""

from __future__ import annotations

import re

from session_json import Json
from session_model import Call

_FRAMES = {"read": "file", "read_image": "image"}
_NUMBERED = re.compile(r"^ *([0-9]{1,9})(?:\t|: |→)(.*)", re.M)


def card(name: str, arguments: Json, call: Call) -> Json | None:
    """Shell and write cards need none: the UI draws them from the arguments."""
    path = arguments.get("file_path")
    if call.failed or type(path) is not str:
        return None
    if name == "edit" and type(arguments.get("old_string")) is str and type(arguments.get("new_string")) is str:
        return {"diffs": [{"path": path, "oldText": arguments["old_string"], "newText": arguments["new_string"]}]}
    if name == "read_image":
        return {"path": path}
    if name == "read" and len(call.result) == 1 and isinstance(call.result[0], str):
        found = _NUMBERED.findall(call.result[0])
        first = int(found[0][0]) if found else 0
        if first and int(found[-1][0]) == first + len(found) - 1:
            lines = [{"number": number, "text": line[1]} for number, line in enumerate(found, first)]
            return {"path": path, "offset": first, "lines": lines, "totalLines": first + len(lines) - 1}
    return None


def framed(name: str, meta: Json, content: list[Json]) -> list[Json] | None:
    """A read's content inside DSH's own frame, if it lacks one: the UI of 0.2.1 draws no card without it.

    The UI shows a result as it was appended, and the model gets whatever replaced it. So this is appended, and at once
    replaced by the content as the source had it.
    """
    text = "\n".join(block["text"] for block in content if block["type"] == "text")
    if name not in _FRAMES or text.startswith("<path>"):
        return None
    path = " ".join(meta["path"].splitlines())
    frame = f"<path>{path}</path>\n<type>{_FRAMES[name]}</type>\n<content>\n{text}\n</content>"
    return [{"type": "text", "text": frame}, *(block for block in content if block["type"] != "text")]
