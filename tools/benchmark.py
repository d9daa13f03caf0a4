"""Times whole commands against a floor measured in the same run: python tools/benchmark.py [--events N]

The floor only decompresses and parses every line, or selects and parses every row. Linux and macOS only.
"""

import argparse
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOL = [sys.executable, str(ROOT / "zcode_tool.py")]
LOG_FLOOR = """import io, json, sys, zstandard
stream = zstandard.ZstdDecompressor().stream_reader(open(sys.argv[1], "rb"), read_across_frames=True)
for line in io.BufferedReader(stream): json.loads(line)"""
ROW_FLOOR = """import json, sqlite3, sys, zstandard
db = sqlite3.connect(sys.argv[1])
for table in ("message", "part"):
    for (data,) in db.execute(f"select data from {table} where session_id = ?", [sys.argv[2]]): json.loads(data)"""
WORDS = 'def return self total price cart order if else for in import value None 修复 订单 = ( ) : . , " [ ]'.split()  # noqa: SIM905


def generate(folder, events, compactions, sessions):
    """One long session of about 1.2 kB an event and three events a frame, and perhaps many short ones."""
    sys.path.insert(0, str(ROOT))
    from zcode_toolkit.samples.dsh import DshScript
    from zcode_toolkit.samples.zcode import create_store, editing

    chance = random.Random(1)
    lines = [" ".join(chance.choices(WORDS, k=14)) for _ in range(5000)]

    class Script(DshScript):
        """Adds what makes real events large: the streamed deltas of each reply, and the lines of each read."""

        def __init__(self, name):
            super().__init__(name, str(folder))
            write = self.out.write

            def framed(event):
                data = event["data"]
                if event["type"] == "assistant/message":
                    data["usage"] = {"inputTokens": 9000, "outputTokens": 200}
                    for index, block in enumerate(data["message"]["content"]):
                        said = block.get("text") or block["arguments"]
                        pieces = [said[at : at + 12] for at in range(0, len(said), 12)]
                        data["stream"].append(
                            {"type": "chunks", "index": index, "dt": [9] * len(pieces), "texts": pieces}
                        )
                write(event)
                if event["seq"] % 3 == 2:
                    end_frame()

            end_frame, self.out.write, self.out.end_frame = self.out.end_frame, framed, lambda: None
            self.end = end_frame

        def save(self, home):
            self.out.close_turn("completed")
            self.end()
            return super().save(home)

        def prune(self):
            node = self.out.life.nodes[seq := max(self.out.life.nodes)]
            span = {"shadowedRange": {"start": seq, "end": seq}, "shadowedSeqs": [seq], "shadowedTokenCount": 0}
            self.out.add("compaction/prune", span)
            data = {**node.rest, "message": {**node.rest["message"], "content": [{"type": "text", "text": "pruned"}]}}
            operation = {"op": "replace", "startSeq": seq, "endSeq": seq}
            self.out.add("tool/result", data, surfaceOp=operation, sourceEventSeqs=[seq])

    def text(count):
        return "\n".join(chance.choices(lines, k=count))

    def session(name, size):
        script, turn = Script(name), 0
        script.title(f"Session {name}")
        while script.out.checker.next_seq < size:
            turn += 1
            first = script.prompt(text(3))
            for _ in range(5):
                numbered = "\n".join(f"{at}: {line}" for at, line in enumerate(text(70).split("\n"), 1))
                call = chance.choice(
                    [
                        ("bash", {"description": "Run the tests", "command": "pytest -q"}, text(55)),
                        ("read", {"file_path": "cart.py"}, numbered),
                        ("edit", {"file_path": "cart.py", "old_string": text(6), "new_string": text(7)}, "Updated."),
                    ]
                )
                script.reply({"type": "reasoning", "text": text(6)}, text(2), call)
            if compactions:
                script.prune()
            script.reply(text(6))
            if compactions and turn % 5 == 0:
                script.compact(text(20), first)
        return script.save(folder / "dsh")

    create_store(folder / "zcode")
    with editing(folder / "zcode", "sess_own") as own:
        own.create("The user's own", str(folder)).prompt("Hello")
    for index in range(sessions):
        session(f"session-{index}", 100)
    print(session("session-long", events))


def measure(*command, before=lambda: None, rounds=3):
    """The least CPU time of a few runs, and the peak memory in MB."""
    results = []
    for _ in range(rounds):
        before()
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0, command
        results.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)))
    return min(results)


def row(name, result, floor=None, unit="the floor"):
    ratio = f"{result[0] / floor[0]:5.1f}x {unit} ({floor[0]:.2f} s)" if floor else ""
    print(f"{name:<52}{result[0]:6.2f} s {result[1]:5.0f} MB  {ratio}", flush=True)


def prepare(scratch, events, compactions=0, sessions=0):
    """In a process of its own: a child's peak memory would otherwise start from ours."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    words = [sys.executable, __file__, "--generate", *map(str, (folder, events, compactions, sessions))]
    return folder, Path(subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.strip())


def both_ways(folder, log):
    db, back = folder / "work" / "cli" / "db" / "db.sqlite", folder / "back"

    def fresh():
        shutil.rmtree(folder / "work", ignore_errors=True)
        shutil.copytree(folder / "zcode", folder / "work")

    flags = ["--fidelity", "full", "--keep-reasoning", "--commit", "--force", "--db", db, "--root", folder / "dsh"]
    there = measure(*TOOL, "dsh2zcode", "convert", "session-long", *flags, before=fresh)
    export = ["zcode2dsh", "export", "Session session-long", "--commit", "--db", db, "--root", back]
    home = measure(*TOOL, *export, before=lambda: shutil.rmtree(back, ignore_errors=True))
    with closing(sqlite3.connect(db)) as rows:
        (imported,) = rows.execute("select id from session order by rowid desc").fetchone()
    return (
        there,
        measure(sys.executable, "-c", LOG_FLOOR, log),
        home,
        measure(sys.executable, "-c", ROW_FLOOR, db, imported),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000)
    parser.add_argument("--sessions", type=int, default=2_000)
    parser.add_argument("--generate", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.generate:
        return generate(Path(args.generate[0]), *map(int, args.generate[1:]))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = scratch
        bare = measure(sys.executable, "-c", "import argparse, json, sqlite3, zstandard", rounds=20)
        row("--help", measure(*TOOL, "--help", rounds=20), bare, "a bare Python")
        folder, log = prepare(scratch, args.events)
        there, log_floor, home, row_floor = both_ways(folder, log)
        row(f"DSH to ZCode, {args.events:,} events", there, log_floor)
        row("ZCode to DSH, the same session", home, row_floor)
        row("dsh scan, the same log", measure(*TOOL, "dsh", "scan", folder / "dsh"), log_floor)
        small = both_ways(*prepare(scratch, args.events // 5, 1))
        large = both_ways(*prepare(scratch, args.events * 2, 1))
        row(f"DSH to ZCode, {args.events * 2:,} with compactions and prunes", large[0], small[0], "a tenth of it")
        row("ZCode to DSH, the same session", large[2], small[2], "a tenth of it")
        folder, _ = prepare(scratch, 100, 0, args.sessions - 1)
        stores = ["--db", folder / "zcode", "--root", folder / "dsh"]
        bulk = measure(*TOOL, "dsh2zcode", "convert", "--all", "--commit", "--force", *stores, rounds=1)
        row(f"convert --all, {args.sessions:,} sessions", bulk)
        for words in ("zcode2dsh list", "dsh2zcode list", "sync --all --commit"):
            row(f"{words}, {args.sessions:,} pairs in step", measure(*TOOL, *words.split(), *stores))
    return None


if __name__ == "__main__":
    main()
