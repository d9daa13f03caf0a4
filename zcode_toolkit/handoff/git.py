"""The state of the project's repository, which shows the files that shell commands changed."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress

from zcode_toolkit.base.text import printable

_SECONDS = 3
# It must not write the index, or start a program that the repository's settings name for watching files.
_STATUS = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "status"]


def git_status(folder: str) -> list[str]:
    """The branch, then a line for each change. Empty if there is no repository, or no git."""
    if not os.path.isdir(folder):
        return []
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # With `-C`, since Windows would look for a program named git in the working directory first.
    command = [_STATUS[0], "-C", folder, "-c", "color.status=false", *_STATUS[1:], "--short", "--branch"]
    with suppress(OSError):
        try:
            done = subprocess.run(
                command, env=environment, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            return [f"`git status` took more than {_SECONDS} seconds. Run it yourself."]
        lines = done.stdout.decode(errors="replace").splitlines()
        if done.returncode == 0 and lines:
            branch, *changes = map(printable, lines)
            return [f"Branch: {branch.removeprefix('## ')}{'' if changes else ', with nothing to commit'}", *changes]
    return []
