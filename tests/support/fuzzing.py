"""Random damage to frames, logs, zips, asars and rows. The tests run a little of it; for more:

python tests/support/fuzzing.py SECONDS [FIRST_SEED]
"""

import copy
import io
import json
import os
import random
import sqlite3
import struct
import sys
import tempfile
import time
import traceback
import zipfile
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
import old_logs  # noqa: E402
from random_sessions import random_zcode_session  # noqa: E402
from world import World, encode, lines_of, rows_of  # noqa: E402

import dsh_extract_reader  # noqa: E402
from zcode_toolkit.base.errors import ToolError  # noqa: E402

ODD = [
    None,
    True,
    -1,
    0,
    3,
    1.5,
    2**70,
    "",
    " ",
    "x",
    "../../x",
    "\ud83d",
    "a\0b",
    [],
    [None],
    [[1, 2**40]],
    ["x"],
    {},
    {"type": "text"},
    {"a": {}},
]


def scramble(value, chance):
    """Replace or remove one member, at any depth."""
    places = []
    waiting = [value]
    for inner in waiting:
        for key in inner if isinstance(inner, dict) else range(len(inner)):
            places.append((inner, key))
            waiting += [inner[key]] if isinstance(inner[key], (dict, list)) else []
    if places:
        inner, key = chance.choice(places)
        if chance.random() < 0.25:
            del inner[key]
        else:
            inner[key] = copy.deepcopy(chance.choice(ODD))
    return value


def garble(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) or 1)
        data[at : at + chance.choice([0, 1, 1, 1, 50, len(data)])] = chance.randbytes(chance.choice([0, 1, 1, 4]))
    return bytes(data)


def must_end_in_order(world, *commands):
    for words in commands:
        result = world.run(*words.split())
        assert result.code in (0, 1) and "Please report" not in result.err and "not valid Unicode" not in result.err, (
            words,
            result,
        )


def fuzz_logs(world, chance):
    if chance.random() < 0.3:
        name = "session-old"
        old_logs.sample(world, name, chance.randrange(4))
        world.convert(name, "--no-backup")
    else:
        name = world.export(random_zcode_session(world, chance.random(), "sess_fuzzed"))
    path = world.log(name)
    original = rows_of(path)
    for _ in range(12):
        rows = copy.deepcopy(original)
        for _ in range(chance.randint(1, 2)):
            scramble(chance.choice(rows[:2] if chance.random() < 0.1 else rows), chance)
        path.write_bytes(garble(encode(original), chance) if chance.random() < 0.15 else encode(rows))
        must_end_in_order(
            world,
            "dsh scan",
            "dsh2zcode list",
            f"dsh2zcode inspect {name}",
            f"dsh blame {name}",
            f"sync {name}",
            f"handoff {name}",
            f"recall {name} --seq 4",
            f"zcode2dsh rollback {name} --dry-run",
            f"dsh repair {name} --stand-in",
            f"dsh2zcode convert {name} --copy --salvage --keep-reasoning --budget 300",
        )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as entries:
        entries.writestr("session.v4.jsonl", lines_of(original))
        entries.writestr("subagents/a/session.v4.jsonl", lines_of(original))
    for _ in range(6):
        (world.folder / "a.zip").write_bytes(garble(archive.getvalue(), chance))
        assert world.run("dsh2zcode", "convert", world.folder / "a.zip").code in (0, 1)


def fuzz_rows(world, chance):
    name = random_zcode_session(world, chance.random(), "sess_fuzzed")
    world.export(name)
    with closing(sqlite3.connect(world.db, isolation_level=None)) as db:
        db.execute("pragma synchronous = off")
        for _ in range(15):
            table, column = chance.choice(
                [("part", "data")] * 6 + [("message", "data")] * 3 + [("session", "revert"), ("session_entry", "data")]
            )
            row, old = chance.choice(db.execute(f"select id, {column} from {table}").fetchall())
            start = json.loads(old or '{"targetMessageID": "x", "keptMessageIDs": ["y"]}')
            new = (
                chance.choice([b"\xff", "", 5, "[]", "null"])
                if chance.random() < 0.1
                else json.dumps(scramble(start, chance))
            )
            db.execute(f"update {table} set {column} = ? where id = ?", [new, row])
            must_end_in_order(
                world,
                "zcode2dsh list",
                f"zcode2dsh export {name} --copy",
                f"dsh2zcode verify {name}",
                f"sync {name}",
                f"handoff {name}",
                f"recall {name} --search a",
                f"recall {name} --seq 1",
            )
            db.execute(f"update {table} set {column} = ? where id = ?", [old, row])


def fuzz_asar(world, chance):
    for _ in range(30):
        package = {
            "files": {
                "package.json": {"offset": "0", "size": 2},
                "lib": {"files": {"a.js": {"offset": "2", "size": 1}}},
            }
        }
        index = {"files": {"dsh-session": package, "dsh-session-format-catalog": copy.deepcopy(package)}}
        for name in ("@deepseek-ai", "node_modules", "dsh"):
            index = {"files": {name: index}}
        text = json.dumps(scramble(index, chance)).encode()
        data = struct.pack("<4I", 4, len(text) + 8, 0, len(text)) + text + b"{};"
        (world.folder / "app.asar").write_bytes(garble(data, chance) if chance.random() < 0.4 else data)
        with suppress(ToolError):
            reader = dsh_extract_reader.open_reader(world.folder / "app.asar")
            assert reader.describe().endswith("app.asar")
            dsh_extract_reader._extract(reader, Path(tempfile.mkdtemp(dir=world.folder)))


FUZZERS = [fuzz_logs, fuzz_rows, fuzz_asar]

if __name__ == "__main__":
    from zcode_toolkit.base import processes as host_processes

    host_processes.processes = lambda: [host_processes.Process(1, "init")]
    deadline, seed, seen = time.monotonic() + float(sys.argv[1]), int((sys.argv[2:] or [0])[0]), set()
    while time.monotonic() < deadline:
        for fuzzer in FUZZERS:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["HOME"] = os.environ["USERPROFILE"] = scratch
                try:
                    fuzzer(World(Path(scratch)), random.Random(seed))
                except Exception as error:
                    place = (
                        str(error)[-90:]
                        if isinstance(error, AssertionError)
                        else traceback.extract_tb(error.__traceback__)[-1][:2]
                    )
                    if place not in seen:
                        seen.add(place)
                        print(
                            f"{fuzzer.__name__} seed {seed}:",
                            "".join(traceback.format_exc().splitlines(True)[-7:])[-900:],
                            flush=True,
                        )
        seed += 1
    print(f"Reached seed {seed}; {len(seen)} kinds of failure.")
    sys.exit(bool(seen))
