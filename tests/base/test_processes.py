"""Listing processes, and telling ZCode from the others."""

import os

import pytest

from zcode_toolkit.base import processes as host_processes
from zcode_toolkit.base.processes import Process, is_zcode, processes


@pytest.mark.parametrize(
    ("program", "arguments", "expected"),
    [
        ("/Applications/ZCode.app/Contents/MacOS/ZCode", "", True),
        ("/Applications/ZCode.app/Contents/Frameworks/x/ZCode Helper (GPU)", "", True),
        ("zcode-cli", "", True),
        ("zcode-agent-12", "", True),
        ("node.exe", '"C:\\Program Files\\ZCode\\resources\\glm\\zcode.cjs" app-server', True),
        ("zcode-tool", "sync", False),
        ("zcode-tool.exe", "", False),
        ("/home/a/zcode-tool/.venv/bin/python", "zcode_tool.py --db /home/a/zcode", False),
        ("vim", "zcode.cjs", False),
        ("node", "server.js --dir /home/a/zcode", False),
    ],
)
def test_zcode_is_told_from_other_programs(program, arguments, expected):
    assert is_zcode(Process(1, program, arguments)) == expected


def test_the_real_process_list_has_our_parent_and_not_us():
    pids = {process.pid for process in processes()}
    assert pids and os.getpid() not in pids and (os.name == "nt" or os.getppid() in pids)
    if os.name != "nt":
        assert os.getpid() in {process.pid for process in host_processes._from_ps()}
