import pytest
from fake_zcode_editor import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
