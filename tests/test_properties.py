"""Seeded properties of our readers and writers."""

import itertools
import random

import pytest
import zcode_replay
from world import World, pack, shape

from dsh_format import Log, find_frames, last_records
from sample_zcode import png, reasoning, tool
from session_model import PROMPT, entry_text, messages
from zcode_live import Surface

PIECES = [
    "plain",
    "购物车",
    "😀",
    "line\nbreak",
    "\u2028",
    '"quoted"',
    "back\\slash",
    "'; drop table part; --",
    "\x1b[31m",
    "\\ud83d",
]
# Calls that both clients can say in full, so that they come back the same.
CALLS = [
    ("Bash", {"command": "ls", "description": "List", "timeout": 5000}),
    ("Read", {"file_path": "/a.py", "offset": 3, "limit": 9}),
    ("Edit", {"file_path": "/a.py", "old_string": "a", "new_string": "b", "replace_all": True}),
    ("Grep", {"pattern": "x", "glob": "*.py", "-i": True, "output_mode": "content"}),
    ("TaskOutput", {"task_id": "b1", "block": False, "timeout": 10}),
    ("mcp__db__query", {"nested": {"list": [1, 2.5, None]}}),
]
_numbers = itertools.count()


def words(chance):
    return f"unique{next(_numbers)} " + " ".join(chance.choices(PIECES, k=chance.randint(1, 4)))


def add_turns(world, session, chance, depth=0, rewinds=True):
    children = []
    for _ in range(chance.randint(1, 5)):
        if chance.random() < 0.3:
            session.reminder("runtime context")
        image = [session.attach("shot.png", png(4, 4, chance.randrange(256)))] * (chance.random() < 0.2)
        first = session.prompt(words(chance), *image)
        for _ in range(chance.randint(0, 3)):
            blocks = [reasoning(words(chance))] * chance.randint(0, 1) + [words(chance)] * chance.randint(0, 1)
            for _ in range(chance.randint(1, 3)):
                status = chance.choice(["completed"] * 5 + ["error", "running"])
                blocks.append(
                    tool(
                        *chance.choice(CALLS),
                        words(chance) * chance.randint(0, 1),
                        status,
                        chance.choice([None, None, "same"]) if not blocks else None,
                    )
                )
            if depth < 2 and chance.random() < 0.15:
                children.append(f"agent_{next(_numbers)}")
                blocks.append(tool("Agent", {"description": "Help", "prompt": "Do it"}, "Done", agentId=children[-1]))
            session.reply(*blocks)
            if chance.random() < 0.1:
                session.compact(words(chance), chance.choice([None, first]))
        session.reply(words(chance), **({"error": {"name": "AbortError"}} if chance.random() < 0.1 else {}))
        if chance.random() < 0.2:
            session.compact(words(chance), chance.choice([None, first]))
    if rewinds and chance.random() < 0.3:
        dead = session.prompt(words(chance))
        session.compact(words(chance))
        session.rewind(dead)
    session.todos(*((words(chance), "pending") for _ in range(chance.randint(0, 2))))
    return children


def random_zcode_session(world, seed, name=None, depth=0, **more):
    chance, name = random.Random(f"{seed} {depth}"), name or f"sess_random_{seed}"
    with world.session(name, f"Session {name}", **more) as session:
        children = add_turns(world, session, chance, depth)
    for number, child in enumerate(children):
        random_zcode_session(
            world, f"{seed}/{number}", f"sess_subagent_{child}", depth + 1, parent_id=name, task_type="subagent_child"
        )
    return name


def spoken(items):
    return [item[1] for item in items if item[0] in ("user", "assistant") and item[1] != "runtime context"]


@pytest.mark.parametrize("seed", range(30))
def test_there_and_back_again_gives_the_same_conversation(tmp_path, seed):
    world = World(tmp_path, old_layout=seed % 3 == 0)
    name = random_zcode_session(world, seed)
    there = world.export(name)
    back = world.convert(there, "--copy", "--fidelity", "full", "--keep-reasoning")
    assert shape(world.read(there), calls=False) == shape(world.read(name), calls=False)
    assert shape(world.read(back)) == shape(world.read(name))
    assert shape(world.read(world.export(back, "--copy"))) == shape(world.read(there))
    assert spoken(world.replay(back)) == spoken(zcode_replay.replay(world.zcode, name))
    assert zcode_replay.prompts_shown(world.zcode, back) == zcode_replay.prompts_shown(world.zcode, name)
    assert world.ok("dsh2zcode", "verify", back)["ok"] and world.ok("zcode2dsh", "verify", there)["ok"]


@pytest.mark.parametrize("seed", range(20))
def test_any_series_of_syncs_keeps_twins_equal_and_each_can_be_undone(world, seed):
    chance = random.Random(seed)
    with world.session("sess_a", "A") as session:
        add_turns(world, session, chance, 2, rewinds=False)
    dsh = world.export("sess_a")
    for _ in range(5):
        in_zcode = chance.random() < 0.5
        if in_zcode:
            with world.session("sess_a") as session:
                add_turns(world, session, chance, 2, rewinds=False)
        else:
            tail = [entry.ref for entry in messages(world.read(dsh).live, PROMPT)][1:]
            with world.continuing(dsh) as script:
                script.prompt(words(chance))
                script.reply(words(chance), ("glob", {"pattern": "*"}, words(chance)))
                if chance.random() < 0.5:
                    script.compact(words(chance), chance.choice([None, *tail]))
                script.reply(words(chance))
        status = {one["id"]: one["sync"] for one in world.ok("zcode2dsh", "list")}["sess_a"]
        assert status == ("ahead" if in_zcode else "behind")
        before = world.state(caches=False)
        world.ok("sync", dsh, "--commit")
        world.ok("zcode2dsh" if in_zcode else "dsh2zcode", "rollback", dsh if in_zcode else "sess_a")
        assert world.state(caches=False) == before
        dropped = world.ok("sync", dsh, "--commit")["report"]["counts"].get("tail-dropped")
        ours, theirs = world.read("sess_a"), world.read(dsh)
        assert sorted(map(entry_text, ours.entries)) == sorted(map(entry_text, theirs.entries))
        assert [one["sync"] for one in world.ok("dsh2zcode", "list")] == ["in step"]
        if dropped:
            break
        assert list(map(entry_text, ours.live)) == list(map(entry_text, theirs.live))


@pytest.mark.parametrize("seed", range(20))
def test_lines_are_the_same_however_they_are_framed_or_torn(tmp_path, seed):
    chance = random.Random(seed)
    lines = [
        f'{{"n":{number},"s":"{"字" * chance.choice([0, 9, 9000])}\u2028"}}'.encode()
        for number in range(chance.randint(1, 60))
    ]
    whole = b"".join(line + b"\n" for line in lines)
    cuts = sorted({0, len(whole), *(chance.randrange(len(whole)) for _ in range(chance.randint(0, 30)))})
    data = pack(*(whole[start:end] for start, end in zip(cuts, cuts[1:])))
    assert list(Log.of("a.zstd", data).lines()) == lines
    assert len(find_frames(data).ends) == len(cuts) - 1
    last = pack(b'{"n":-1}\n')
    path = tmp_path / "torn.zstd"
    path.write_bytes(pack(*(line + b"\n" for line in lines)) + last[: chance.randint(1, len(last) - 6)])
    torn = Log.at(path)
    assert list(torn.lines()) == lines and torn.torn
    assert [record["n"] for record in last_records(path)] == list(reversed(range(len(lines))))


@pytest.mark.parametrize("seed", range(10))
def test_the_surface_behaves_like_a_list(seed):
    chance, surface, model = random.Random(seed), Surface(), []
    for seq in range(200):
        if model and chance.random() < 0.3:
            first, last = sorted(chance.choices(range(len(model)), k=2))
            surface.replace(surface.stretch(model[first], model[last]), seq)
            model[first : last + 1] = [seq]
        else:
            surface.append(seq)
            model.append(seq)
        assert list(surface) == model
