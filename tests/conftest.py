import pytest
from harness import needs_harness
from world import World, isolate


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    """Whatever needs the real DSH is slow."""
    for item in items:
        if needs_harness.mark in item.iter_markers():
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Fixtures of a wider scope run before this one, and must call `isolate` themselves."""
    isolate(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def twin(world):
    """The id of a DSH twin of the world's own ZCode session."""
    return world.ok("switch", "sess_own")["target_id"]
