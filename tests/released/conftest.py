import zipfile

import pytest

from tests.released import readings


@pytest.fixture
def user(tmp_path):
    return readings.Workspace(tmp_path / "work")


@pytest.fixture
def wheel(tmp_path):
    """The folder of the release's code, for `from_wheel.py`."""
    folder = tmp_path.resolve() / "wheel"
    with zipfile.ZipFile(readings.WHEEL) as archive:
        archive.extractall(folder)
    return folder
