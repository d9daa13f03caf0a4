"""The wheel works outside the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest
from world import TOOL


def test_the_wheel_holds_every_module_and_passes_its_selftest(tmp_path):
    wheel = pytest.importorskip("hatchling.builders.wheel")
    (built,) = wheel.WheelBuilder(str(TOOL.parent)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        archive.extractall(tmp_path / "site")
    names = {path.name for path in (tmp_path / "site").iterdir() if path.is_file()}
    assert names == {"dsh_check.mjs", *(path.name for path in TOOL.parent.glob("*.py"))}
    assert "zcode-tool = zcode_tool:main" in next((tmp_path / "site").glob("*.dist-info/entry_points.txt")).read_text()
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-m", "zcode_tool", "selftest"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stdout.endswith("all checks passed\n"), done.stderr
