"""Format 1 as it was first written. Every release must open these; never write them again."""

from pathlib import Path

import numpy as np
import pytest
import zarr

import ood
from ood.results.record import saved_records
from ood.workspace import Workspace

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def test_format_1_stores_open():
    store = ood.open_store(split="test", workspace=FORMAT_1)
    assert store.revision == "011b140a3533483472fc2f89fddfaf3f"
    assert store.features.shape == (17, 2, 4)
    assert store.features.sum(dtype=float) == pytest.approx(-0.8319593574851751, abs=1e-12)
    assert (store.ids[9], store.labels[9], store.groups[9]) == ("test/é10", "class1", "test5")
    assert store.label_column("tags")[:2].tolist() == [["c", ""], ["a", "b"]]
    assert (store.skipped, store.header.absent) == ({"test/é09": "truncated file"}, 1)
    plain = zarr.open(store.path, mode="r")["features"][:]
    np.testing.assert_array_equal(np.delete(plain, 9, axis=0), store.features)


def test_format_1_results_open():
    records = {record.protocol: record for record in saved_records(Workspace(FORMAT_1))}
    assert len(records.pop("imported").arrays["predictions"]) == 18
    figures = {"episodes": 75, "train-test": 100 * 13 / 17, "clustering": 100 * 14 / 17}
    assert {name: one.rows[0]["value"] for name, one in records.items()} == pytest.approx(figures)
    for name, record in records.items():
        right = record.arrays["predictions"] == record.arrays["truth"]
        assert 100 * right.mean() == pytest.approx(figures[name])


def test_format_1_is_pulled_probed_and_compared():
    assert [row["action"] for row in ood.pull(FORMAT_1)] == ["copied"] * 6
    assert [row["ok"] for row in ood.verify()] == [True] * 6
    assert ood.compare().rows[0]["value"] == pytest.approx(100 * 13 / 17)
    probed = ood.probe(train="blobs:train", test="blobs:test", classifier="proto")
    assert probed.value == pytest.approx(100 * 13 / 17)
