import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images, videos and annotation files."""
    if not os.environ.get("OOD_TEST_DATA"):
        pytest.skip("OOD_TEST_DATA is not set")
    return Path(os.environ["OOD_TEST_DATA"]).resolve()
