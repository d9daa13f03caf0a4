"""ZCode's slash commands.

ZCode 4.0.0 runs `/compact`, `/init` and custom commands when a prompt begins with one. It also lists `/plan` and
`/goal`, but leaves those to the desktop, and would give them to the model as plain text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from zcode_toolkit.base.jsonio import Json, object_or_empty, text_or

PLAN = "plan"
GOAL = "goal"
_COMMAND = re.compile(r"\s*/(\S+)\s*(.*)", re.DOTALL)


def offer(listed: Any) -> Iterator[Json]:
    """The update for a snapshot's `slashCommands`."""
    if type(listed) is not list:
        return
    commands = []
    for command in map(object_or_empty, listed):
        name = text_or(command.get("name"))
        if not name or name == GOAL:
            continue
        offered: Json = {"name": name, "description": text_or(command.get("description"))}
        if hint := text_or(command.get("inputHint")).removeprefix(f"/{name}").strip():
            offered["input"] = {"hint": hint}
        commands.append(offered)
    yield {"sessionUpdate": "available_commands_update", "availableCommands": commands}


def argument(command: str, prompt: str) -> str | None:
    """What follows a command, or None if the prompt does not begin with it."""
    found = _COMMAND.match(prompt)
    return found[2] if found and found[1] == command else None
