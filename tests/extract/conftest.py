import pytest


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("ood.extract.plan.CHUNK_ROWS", {"image": 4, "video": 2})
