"""The supported Python API."""

import re

import pytest
from world import TOOL

from zcode_toolkit import api


def test_the_example_in_the_manual_runs(world, monkeypatch, capsys):
    monkeypatch.setenv("ZCODE_SESSION_DB_PATH", str(world.db))
    monkeypatch.setenv("DSH_HOME", str(world.root))
    (example,) = re.findall(r"```python\n(.*?)```", (TOOL.parent / "docs" / "api.md").read_text("utf-8"), re.S)
    exec(example, {})
    assert capsys.readouterr().out == "created: The user's own\nprompt Hello\nreply Hello to you\n"
    assert [session["sync"] for session in api.sessions()] == ["in step"] * 2


def test_a_refusal_is_a_tool_error(world):
    with pytest.raises(api.ToolError, match="No session"):
        api.sync("nothing", db=str(world.db), root=str(world.root))
