"""`ood.probe(reuse=True)`."""

import pytest

import ood
from ood.errors import OodError
from ood.store.read import Store
from tests.support import blobs, imported

PAIR = {"train": "d:train", "test": "d:test"}
HELD = {**PAIR, "unknown": ["class4", "class5"]}
EPISODES = {"split": "train", "episodes": 10}
VECTORS = {f"class{code}": [1, code, code % 2] for code in range(6)}
REQUESTS = {
    "episodes and clustering": {**EPISODES, "classifier": ["kmeans", "svm", "nn"], "shots": [1, 2]},
    "train/test": {**PAIR, "classifier": ["svm", "knn"], "k": [1, 3], "C": [1, 2]},
    "open-set": {**HELD, "open_set": True, "classifier": ["knn", "mahalanobis"]},
    "zero-shot": {**HELD, "zero_shot": True, "text_encoder": VECTORS},
}


@pytest.fixture(autouse=True)
def stores(tmp_path, workspace):
    for seed, split in enumerate(("train", "test")):
        imported(tmp_path, *blobs(seed=seed), split=split)


def missing(**options):
    plan = ood.probe(**options, reuse=True, dry_run=True)
    return [(row["classifier"], row.get("shots")) for row in plan.missing]


@pytest.mark.parametrize("options", REQUESTS.values(), ids=REQUESTS)
def test_saved_records_are_returned_without_reading_features(options, monkeypatch, workspace):
    assert missing(**options) and not (workspace / "results").exists()
    first = ood.probe(**options)
    monkeypatch.delattr(Store, "read")
    assert ood.probe(**options, reuse=True).rows == first.rows
    assert not missing(**options) and missing(**options, seed=11)


def test_only_what_is_missing_is_fitted():
    [kept] = ood.probe(**EPISODES, classifier="nn", shots=1).records
    options = REQUESTS["episodes and clustering"]
    assert missing(**options) == [("svm-ovo", 1), ("svm-ovo", 2), ("nn", 2), ("kmeans", None)]
    records = ood.probe(**options, reuse=True).records
    assert [record.created == kept.created for record in records] == [0, 1, 0, 0, 0]
    assert not missing(**options)
    ood.probe(**PAIR, classifier="knn", k=[1, 3])
    assert missing(**REQUESTS["train/test"]) == [("svm-ovr", None)]
    assert len(ood.probe(**REQUESTS["train/test"], reuse=True).records) == 4


def test_a_changed_store_or_text_and_a_lost_or_damaged_record_are_fitted_again(tmp_path):
    options = REQUESTS["train/test"]
    records = ood.probe(**options).records
    records[0].path.unlink()
    assert missing(**options) == [("svm-ovr", None)]
    records[3].path.write_bytes(b"damaged")
    assert len(missing(**options)) == 2
    ood.probe(**options, reuse=True)
    ood.probe(**REQUESTS["zero-shot"])
    assert not missing(**options)
    assert missing(**REQUESTS["zero-shot"] | {"text_encoder": VECTORS | {"class0": [2, 0, 1]}})
    imported(tmp_path, *blobs(seed=7), split="test")
    assert len(missing(**options)) == 2


def test_one_record_answers_two_wordings_and_mistakes_are_still_refused():
    ood.probe(**EPISODES)
    ood.probe(**EPISODES, ways=5)
    assert not missing(**EPISODES) and not missing(**EPISODES, ways=5)
    with pytest.raises(OodError, match="--restarts is for"):
        missing(**EPISODES, restarts=3)
