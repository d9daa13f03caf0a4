import os

import pytest
from world import World

from zcode_toolkit.base import processes as host_processes


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the real home folder, the real stores' variables, or the programs that are really running."""
    home = str(tmp_path_factory.mktemp("home"))
    for name in [name for name in os.environ if name.startswith(("ZCODE_", "DSH_"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, home)
    monkeypatch.setattr(host_processes, "processes", lambda: [host_processes.Process(1, "init")])


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
