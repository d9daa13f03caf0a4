"""How these stores were made. It runs the release in /srv/zcode-tool, and builds native turns with that one's samples."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

RELEASE, HOME, PROJECT = Path("/srv/zcode-tool"), Path("/srv/stores"), "/srv/shop"
sys.path[:0] = [str(RELEASE), str(RELEASE / "tests")]

from dsh_store import Store  # noqa: E402
from dsh_validate import image_facts  # noqa: E402
from host_files import publish  # noqa: E402
from sample_zcode import create_store, png, tool  # noqa: E402
from world import World  # noqa: E402

DEPLOY = {"command": "./deploy", "description": "Deploy"}
# ZCode is not running, whatever else is. Only one write takes a snapshot, to keep these files small.
NO_SNAPSHOT = "--force", "--no-backup"


class Stores(World):
    def __init__(self):
        self.folder, self.zcode, self.root, self.cwd = HOME, HOME / "zcode", HOME / "dsh", PROJECT
        self.root.mkdir(parents=True)
        self.db = create_store(self.zcode)

    def write(self, *words):
        command = [sys.executable, RELEASE / "zcode_tool.py", *self.words(*words, "--commit", "--json")]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def image_block(stores, data):
    reference = image_facts(data)
    publish(Store(stores.root).attachment_path(reference), [data])
    return {"type": "image", "attachment": reference}


def born_in_zcode(stores):
    with stores.session("sess_cart", "Cart") as session:
        session.prompt("购物车 is a cent short.", session.attach("total.png", png(2, 2, 1)))
        session.reply(tool("Agent", {"description": "Callers", "prompt": "Who calls it?"}, "checkout.py", agentId="a"))
    with stores.session("sess_subagent_a", "Callers", parent_id="sess_cart", task_type="subagent_child") as child:
        child.prompt("Who calls it?")
    stores.list_in_desktop("sess_cart", "Cart")
    stores.write("zcode2dsh", "export", "sess_cart", "--out-id", "session-cart")
    with stores.session("sess_cart") as session:
        session.todos(("Find the cent", "pending"))
    with stores.continuing("session-cart") as script:
        kept = script.prompt("Round it.")
        script.reply("Rounded.")
        script.compact("The cart was short.", kept)
        script.out.add("todo/write", {"todos": [{"content": "Find the cent", "status": "completed"}]})
    stores.write("sync", "sess_cart", *NO_SNAPSHOT)
    with stores.session("sess_cart") as session:
        session.prompt("Ship the cart.")
        running = tool("Bash", DEPLOY, status="running", call_id="deploy")
        session.reply("Shipping.", running, time={"created": session.time + 1000})
    stores.write("sync", "sess_cart")


def born_in_dsh(stores):
    with stores.script(
        "blog-child", "Links", origin="subagent", parentSession="session-blog", delegationDepth=1
    ) as child:
        child.prompt("List the links.")
    with stores.script("session-blog", "Blog") as script:
        script.prompt("The blog gives a 404.", image_block(stores, png(2, 2, 2)))
        script.reply("A link is wrong.")
    twin = stores.write("sync", "session-blog", *NO_SNAPSHOT)["target_id"]
    with stores.session(twin) as session:
        kept = session.prompt("Fix it.")
        session.reply("Fixed.")
        session.compact("A link was wrong.", kept)
    stores.write("sync", twin)
    with stores.continuing("session-blog") as script:
        script.prompt("Ship the blog.")
        script.reply("Shipping.", ("bash", DEPLOY, None))
    stores.write("sync", twin, "--force")


def keep(target):
    """Databases as SQL, and every other file as it is."""
    for path in sorted(HOME.rglob("*")):
        copy = target / path.relative_to(HOME)
        if not path.is_file() or path.name.endswith(("-wal", "-shm")):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as db:
                copy.with_suffix(".sql").write_text("".join(f"{line}\n" for line in db.iterdump()), "utf-8")
        else:
            shutil.copyfile(path, copy)


if __name__ == "__main__":
    stores = Stores()
    born_in_zcode(stores)
    born_in_dsh(stores)
    stores.write("handoff", "sess_cart", "--to", "dsh", "--out-id", "session-handoff")
    stores.write("handoff", "session-blog", "--to", "zcode", *NO_SNAPSHOT)
    stores.write("dsh", "safeguard", "--backup-to", HOME / "safeguard")
    keep(Path(__file__).parent)
