"""The nine open-set and zero-shot benchmarks, on made-up features with the official class names."""

import numpy as np
import pytest

import ood
from ood.datasets.catalog import class_lists
from ood.datasets.catalog.benchmarks import builtin
from ood.digests import number
from ood.probes import textmap
from tests.datasets.trees import build

APART = len(class_lists()["kinetics700_apart"])
CLASSES = {
    "zeroshot_k400_ucf": (400, 31),
    "zeroshot_k400_hmdb": (400, 22),
    "zeroshot_k400_rareact": (400, 128),
    "zeroshot_k700_ucf": (APART, 101),
    "zeroshot_k700_hmdb": (APART, 51),
    "zeroshot_k700_rareact": (APART, 128),
    "openset_k400_ucf": (400, 31),
    "openset_k400_hmdb": (400, 22),
    "openset_ucf_hmdb": (101, 34),
}
SETS = sorted({(one.name, one.split) for name in CLASSES for one in builtin()[name].selections})
VECTORS = {
    name: np.random.default_rng(number(name)).normal(size=16)
    for dataset, _ in SETS
    for name in class_lists()[dataset]
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("output-shifts"), np.random.default_rng(0)
    for dataset, split in SETS:
        labels = np.repeat(class_lists()[dataset], 2)
        features = rng.normal([VECTORS[name] for name in labels], 0.05)
        np.savez(folder / "f.npz", features=features, labels=labels)
        ood.import_features(
            folder / "f.npz", model="m", dataset=dataset, split=split, workspace=folder
        )
    return folder


@pytest.mark.parametrize("name", CLASSES)
def test_the_papers_classes_meet(home, name, monkeypatch):
    monkeypatch.setattr(textmap, "HIDDEN", 64)
    monkeypatch.setattr(textmap, "MOST_STEPS", 10)
    if name.startswith("zeroshot"):
        records = ood.probe(benchmark=name, text_encoder=VECTORS, workspace=home).records
        counts = tuple(record.rows[0]["candidates"] for record in records)
    else:
        records = ood.probe(benchmark=name, classifier="knn", workspace=home).records
        counts = (len(records[0].arrays["classes"]) - 1, records[0].rows[0]["unknown_classes"])
    assert counts == CLASSES[name]
    assert records[-1].rows[0]["value"] > 60


def test_kinetics700_is_divided_without_loss():
    apart, overlap = (class_lists()[f"kinetics700_{part}"] for part in ("apart", "overlap"))
    assert sorted(apart + overlap) == sorted(class_lists()["kinetics700"])
    assert {"archery", "crawling baby", "swimming front crawl"} <= set(overlap)


def test_official_trees_give_every_set(tmp_path):
    roots = {name: tmp_path / name for name, _ in SETS}
    for name, root in roots.items():
        build(name, root)
    rows = ood.check_data(benchmark=list(CLASSES), root=roots).rows
    assert {(row["dataset"], row["split"]) for row in rows if row["found"]} == set(SETS)
