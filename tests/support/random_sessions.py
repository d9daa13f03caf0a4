"""Seeded sessions with every kind of content."""

import itertools
import random

from zcode_toolkit.samples.zcode import png, reasoning, tool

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
