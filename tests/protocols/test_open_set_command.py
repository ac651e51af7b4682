"""`ood probe --open-set`."""

import numpy as np
import pytest
from sklearn import metrics

import ood
from ood.errors import OodError
from ood.protocols.request import SCORES
from ood.results.record import saved_records
from ood.workspace import Workspace
from tests.support import blobs, cli, imported

NEW = ["class4", "class5"]
PAIR = ("probe", "--open-set", "--train", "d:train", "--test", "d:test")
HELD = ("--unknown", "class4", "--unknown", "class5")


def arrays(seed, keep=slice(None), **options):
    features, labels = blobs(seed=seed, dim=32, spread=0.8, **options)
    return features[keep], labels[keep]


@pytest.fixture
def stores(tmp_path):
    for seed, split in enumerate(("train", "test")):
        ids = np.array([f"{split}{n}" for n in range(180)])
        imported(tmp_path, *arrays(seed, views=2), split=split, ids=ids, groups=ids[::3].repeat(3))


def test_every_score_finds_unknowns_and_its_metrics_follow_from_the_saved_scores(stores):
    rows = cli(*PAIR, *HELD, "--json").rows
    records = saved_records(Workspace.at())
    assert [record.settings["classifier"] for record in records] == list(SCORES)
    assert rows == [row for record in records for row in record.rows]
    for record in records:
        saved = record.arrays
        unknown, scores = np.isin(saved["labels"], NEW), saved["scores"]
        assert saved["ids"].tolist() == [f"test{n}" for n in range(180)]
        assert ((saved["predictions"] == 4) == (scores > saved["threshold"])).all()
        fpr, tpr, _ = metrics.roc_curve(unknown, scores, drop_intermediate=False)
        closed = saved["classes"][saved["closed_predictions"]]
        expected = {
            "auroc": metrics.roc_auc_score(unknown, scores),
            "aupr": metrics.average_precision_score(unknown, scores),
            "fpr95": fpr[tpr >= 0.95][0],
            "balanced_accuracy": metrics.balanced_accuracy_score(
                unknown, scores > saved["threshold"]
            ),
            "open_f1": np.average(saved["open_f1"], weights=saved["openness"]) / 100,
            "closed_accuracy": metrics.accuracy_score(saved["labels"][~unknown], closed[~unknown]),
        }
        assert {row["metric"]: row["value"] / 100 for row in record.rows} == pytest.approx(expected)
        whole = metrics.f1_score(saved["truth"], saved["predictions"], average="macro")
        assert saved["open_f1"][-1] == pytest.approx(100 * whole)
        assert expected["auroc"] > 0.75 and all(row["ci95"] > 0 for row in record.rows)
        assert np.mean(scores[~unknown] > saved["threshold"]) < 0.25
    shown = cli(*PAIR, *HELD, "--reuse").out
    assert "AUROC" in shown and "60 unknown of d:test, in 2 classes; openness 10.6%" in shown


def test_nothing_depends_on_the_unknowns():
    def probe(seed):
        train, test = arrays(0), arrays(1)
        for features, _ in (train, test):
            features[120:] = np.random.default_rng(seed).normal(size=features[120:].shape) * seed
        return ood.probe(train=train, test=test, open_set=True, unknown=NEW).records

    for a, b in zip(probe(1), probe(5), strict=True):
        assert a.arrays["threshold"] == b.arrays["threshold"]
        assert a.arrays["scores"][:120] == pytest.approx(b.arrays["scores"][:120])
        assert a.arrays["scores"][120:] != pytest.approx(b.arrays["scores"][120:])


def test_each_set_of_unknowns_meets_the_known_set():
    tests = [arrays(1, part) for part in (slice(120), slice(120, 150), slice(120, None))]
    options = {"train": arrays(0, slice(120)), "open_set": True, "classifier": "knn", "k": 3}
    one, both = ood.probe(test=tests, **options).records
    assert [r.rows[0]["unknown_samples"] for r in (one, both)] == [30, 60]
    assert len(set(both.arrays["ids"])) == 180
    assert both.rows[0]["value"] == ood.probe(test=arrays(1), **options).value


def test_one_set_is_divided_by_groups():
    groups = np.arange(180) // 3
    options = {"open_set": True, "unknown": NEW, "classifier": "mahalanobis"}
    [record] = ood.probe(*arrays(0), groups=groups, **options).records
    counts = [record.rows[0][f"{kind}_samples"] for kind in ("train", "known", "unknown")]
    assert counts == [96, 24, 60] and record.rows[0]["excluded"] == 0
    assert set(np.unique(record.arrays["groups"], return_counts=True)[1]) == {3}


def test_encoders_meet_the_same_division_and_copies_stay_together():
    def tested(seed):
        features, labels = arrays(seed)
        options = {"open_set": True, "unknown": NEW, "classifier": "knn"}
        [record] = ood.probe(features.repeat(2, axis=0), labels.repeat(2), **options).records
        return record.arrays["ids"].tolist()

    assert tested(0) == tested(1) and len(tested(0)) == 2 * (24 + 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (PAIR, "none is unknown"),
        ((*PAIR, "--unknown", "clas4"), "Did you mean 'class4'"),
        ((*PAIR, *HELD, "--classifier", "svm"), "Unknown classifier for --open-set"),
        ((*PAIR, *HELD, "--select", "test"), "never tunes on tests"),
        ((*PAIR, *HELD, "--classifier", "knn", "--k", 500), "--k 500 is more than"),
        ((*PAIR, *HELD, "--classifier", "knn", "--C", 1), "--C is for"),
        ((*PAIR, *HELD, "--text-encoder", "x"), "needs --zero-shot"),
        ((*PAIR, "--zero-shot"), "give one of them"),
        ((*PAIR[:-1], "d:train", *HELD), "Leak"),
        (("probe", *PAIR[2:], *HELD), "--unknown needs --open-set"),
        (PAIR[:2], "needs --train and --test, or --dataset and --unknown"),
        ((*PAIR[:2], "--benchmark", "cdfsl"), "is few-shot"),
    ],
)
def test_mistakes_are_named(stores, options, message):
    run = cli(*options)
    assert run.status and message in run.err


def test_a_respelt_class_is_not_unknown_and_unknowns_need_knowns():
    features, labels = arrays(1)
    with pytest.raises(OodError, match=r"'Class_0' .* spelt another way"):
        respelt = np.where(labels == "class0", "Class_0", labels)
        ood.probe(train=arrays(0), test=(features, respelt), open_set=True)
    with pytest.raises(OodError, match="No test sample is of a training class"):
        ood.probe(train=arrays(0, slice(120)), test=arrays(1, slice(120, None)), open_set=True)


def test_a_benchmark_file_holds_classes_out(stores, tmp_path):
    (file := tmp_path / "own.toml").write_text(
        f'task = "open-set"\nunknown = {NEW}\nclassifier = "energy"\n'
        'train = { dataset = "d", split = "train" }\nind = { dataset = "d", split = "test" }'
    )
    by_file = cli("probe", "--benchmark", file, "--json").rows
    by_hand = cli(*PAIR, *HELD, "--classifier", "energy", "--json").rows
    assert [row["value"] for row in by_file] == [row["value"] for row in by_hand]


def test_only_the_first_set_gives_known_samples():
    options = {"train": arrays(0, slice(120)), "open_set": True, "classifier": "mahalanobis"}
    mixed, pure = (
        ood.probe(test=[arrays(1, slice(120)), arrays(2, part)], **options).rows[0]
        for part in (slice(None), slice(120, None))
    )
    assert (mixed["known_samples"], mixed["samples"], mixed["excluded"]) == (120, 60, 120)
    assert mixed["value"] == pytest.approx(pure["value"])
