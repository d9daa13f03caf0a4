"""Runs a command and stops it at its Nth change to the disk: python stopper.py HOW N WORDS..."""

import errno
import os
import sqlite3
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
import zcode_tool  # noqa: E402
from zcode_toolkit.base import processes as host_processes  # noqa: E402

FINISHED, KILLED, CRASHED = 70, 71, 72


def stop_at(how, stage, words):
    """Never returns. The exit code is one of the above, or the command's own if it was stopped and ended in order."""
    left = [stage]

    def tick(error):
        left[0] -= 1
        if left[0] == 0:
            if how == "kill":
                os._exit(KILLED)
            raise KeyboardInterrupt if how == "interrupt" else error

    def audit(event, arguments):
        writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & os.O_CREAT
        if (writes or event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")) and "__pycache__" not in str(
            arguments[0]
        ):
            tick(OSError(errno.ENOSPC, "No space left on device"))

    class Connection(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "commit" and self.total_changes:
                tick(sqlite3.OperationalError("database or disk is full"))
            return super().execute(statement, *values)

    connect, sync = sqlite3.connect, os.fsync
    sqlite3.connect = lambda *values, **more: connect(*values, factory=Connection, **more)
    os.fsync = lambda handle: (tick(OSError(errno.ENOSPC, "No space left on device")), sync(handle))
    host_processes.processes = lambda: [host_processes.Process(1, "init")]
    code = CRASHED
    try:
        with open(os.devnull, "w") as sink, redirect_stdout(sink), redirect_stderr(sink):
            sys.addaudithook(audit)
            code = zcode_tool.main(words)
    finally:
        os._exit(FINISHED if left[0] > 0 and code == 0 else code)


def stopped(how, stage, words):
    if not hasattr(os, "fork"):
        return subprocess.run([sys.executable, __file__, how, str(stage), *words]).returncode
    if (child := os.fork()) == 0:
        stop_at(how, stage, words)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    stop_at(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
