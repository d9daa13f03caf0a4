"""The sample sessions that `selftest` works on."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from zcode_toolkit.samples.dsh import DshScript
from zcode_toolkit.samples.zcode import create_store, editing, png, reasoning, tool

ZCODE_SAMPLE = "sess_cart"
DSH_SAMPLE = "session-blog"


class Samples(NamedTuple):
    db: Path
    root: Path


def build(folder: Path) -> Samples:
    project = folder / "shop"
    project.mkdir(parents=True)
    cart = str(project / "cart.py")
    home = folder / "zcode"
    db = create_store(home)
    with editing(home, ZCODE_SAMPLE) as session:
        session.create("修复购物车 rounding", str(project))
        session.reminder("Platform: sample. Shell: bash.")
        session.prompt(
            "The cart total is a cent short. Never touch payments.py.", session.attach("total.png", png(96, 48, 200))
        )
        source = "1\tdef total(prices):\n2\t    return sum(prices)"
        session.reply(reasoning("Floats, probably."), "Let me look.", tool("Read", {"file_path": cart}, source))
        session.reply("`total` adds floats, so it drifts.")
        kept = session.prompt("请修复它，然后跑测试。")
        edit = {"file_path": cart, "old_string": "sum(prices)", "new_string": "round(sum(prices), 2)"}
        session.reply(
            tool("Edit", edit, "Edited."), tool("Bash", {"command": "pytest -q", "timeout": 60000}, "3 passed")
        )
        session.reply("Fixed: totals are rounded to cents.")
        session.compact("The cart total drifted because it added floats. payments.py must stay untouched.", kept)
        session.prompt("Who else calls total()?")
        search = {"description": "Find callers", "prompt": "List the callers of total()."}
        session.reply(tool("Agent", search, "Only checkout.py.", agentId="agent_callers"))
        session.reply("Only checkout.py does.")
        session.todos(("Fix rounding", "completed"), ("Add a changelog entry", "pending"))
    with editing(home, "sess_subagent_agent_callers") as child:
        child.create("Find callers", str(project), parent_id=ZCODE_SAMPLE, task_type="subagent_child")
        child.prompt(search["prompt"])
        child.reply(tool("Grep", {"pattern": "total\\(", "output_mode": "content"}, "checkout.py:9:total(prices)"))
        child.reply("Only checkout.py.")
    script = DshScript(DSH_SAMPLE, str(project))
    script.title("Fix the blog's 404")
    script.prompt("Visitors get a 404. Find out why, and do not rename any post.")
    script.prompt("Current runtime context: a sample.", kind="runtime-context")
    script.reply(
        "I'll check the log.",
        ("bash", {"description": "Find 404s", "command": "grep 404 access.log"}, "GET /post/tea.html 404"),
    )
    script.reply(
        (
            "edit",
            {"file_path": "index.html", "old_string": "/post/", "new_string": "/posts/"},
            "The file has been updated.",
        )
    )
    script.reply("The link said /post/ where the folder is /posts/. It is fixed.")
    script.save(folder / "dsh")
    return Samples(db, folder / "dsh")
