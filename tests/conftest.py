import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images, videos and annotation files."""
    if not os.environ.get("OOD_TEST_DATA"):
        pytest.skip("OOD_TEST_DATA is not set")
    return Path(os.environ["OOD_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has its own workspace, and none sees the user's data."""
    monkeypatch.setenv("OOD_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.delenv("OOD_DATA", raising=False)
    return tmp_path / "workspace"
