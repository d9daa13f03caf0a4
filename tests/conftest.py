import pytest
from world import World, isolate


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Fixtures of a wider scope run before this one, and must call `isolate` themselves."""
    isolate(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
