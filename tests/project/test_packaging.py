"""An installed copy works outside the checkout, under today's names and the released ones."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from world import TOOL

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wheel")]
ROOT, HERE = TOOL.parent, Path(__file__).parent
RELEASED = HERE.parent / "data" / "released-names.txt"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, unpacked. It is built from the sdist, so that must hold all that the build needs."""
    wheel, sdist = (pytest.importorskip(f"hatchling.builders.{kind}") for kind in ("wheel", "sdist"))
    folder = tmp_path_factory.mktemp("build")
    (source,) = sdist.SdistBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    subprocess.run([sys.executable, "-m", tarfile.__name__, "-e", source, folder / "source"], check=True)
    (unpacked,) = (folder / "source").iterdir()
    (built,) = wheel.WheelBuilder(str(unpacked)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def python(site, *words):
    env = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, *map(str, words)], cwd=site.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_holds_every_file_and_passes_its_selftest(site):
    wanted = [*ROOT.glob("*.py"), *ROOT.glob("*.mjs"), *(ROOT / "zcode_toolkit").rglob("*.*")]
    assert [path for path in wanted if path.suffix != ".pyc" and not (site / path.relative_to(ROOT)).exists()] == []
    assert "zcode-tool = zcode_tool:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()
    assert python(site, "-m", "zcode_tool", "selftest").endswith("all checks passed\n")


def test_every_released_name_still_imports_and_takes_its_arguments(site):
    modules = {line.partition(".")[0] for line in RELEASED.read_text("utf-8").splitlines()}
    assert len(modules) == 89 and all((site / f"{name}.py").exists() for name in modules)
    assert python(site, HERE / "public_names.py", "check", RELEASED) == ""


def test_the_adapters_do_what_the_released_functions_did(site, world):
    script = """
import sys
from pathlib import Path
import cmd_convert, cmd_export, move_session, move_stores, move_sync, sample_zcode, session_marks

db, root = sys.argv[1:]
request = move_session.Request(commit=True)
with move_stores.Stores(db, root) as stores:
    assert move_session.export(stores, stores.database.find("sess_own"), request).action == "created"
with sample_zcode.editing(Path(db).parents[2], "sess_own") as session:
    session.prompt("More")
with move_stores.Stores(db, root) as stores:
    (link,) = stores.pairs()
    assert link.dsh.origin.peer == session_marks.digest("sess_own") and stores.standing(link) == "ahead"
    assert cmd_convert.in_zcode(stores, link.dsh.id) == link.zcode == stores.zcode_twin(link.dsh.id)
    assert stores.stored(cmd_export.in_dsh(stores, "sess_own")) is link.dsh
    print(move_sync.sync(stores, stores.find("sess_own"), move_sync.Choices(request)).action)
assert session_marks.Batch("n", 1, owner="a", peer="b", through="c").text() == "zt1.n1.a.b.c"
"""
    assert python(site, "-c", script, world.db, world.root) == "appended\n"


def test_the_briefing_of_an_installed_copy_names_a_script_that_runs(site, world):
    briefing = python(site, "-m", "zcode_tool", *world.words("handoff", "sess_own"))
    script = Path(re.search(r"utf8 '?(.*zcode_tool\.py)'? recall", briefing)[1])
    assert script == site.resolve() / "zcode_tool.py"
    assert "Hello to you" in python(site, script, *world.words("recall", "sess_own", "--seq", 2))
