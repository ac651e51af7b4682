import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import ood
from ood.probes import tuning
from tests.support import blobs, cli, imported


@pytest.fixture
def sets(tmp_path):
    made = {
        "train": blobs(classes=7, views=3),
        "test": blobs(classes=7, seed=1, views=2),
        "shifted": blobs(classes=7, seed=2, spread=4),
    }
    imported(tmp_path, *made["train"], split="train")
    imported(tmp_path, *made["test"], split="test")
    features, labels = made["shifted"]
    made["shifted"] = features[60:], labels[60:]  # so that positions and names disagree
    imported(tmp_path, *made["shifted"], dataset="shifted")
    return made


def rows_of(features, labels):
    return features.reshape(-1, features.shape[2]), labels.repeat(features.shape[1])


def test_svm_trains_on_every_view_and_averages_scores(sets):
    run = cli(
        "probe", "--train", "d:train", "--test", "d:test", "--test", "shifted", "--C", 0.1, "--json"
    )
    found = {(row["dataset"], row["metric"]): row for row in run.rows}
    model = LinearSVC(C=0.1, tol=1e-8).fit(*rows_of(*sets["train"]))
    for dataset, (features, labels) in (("d", sets["test"]), ("shifted", sets["shifted"])):
        scores = model.decision_function(features.mean(axis=1))
        predicted = model.classes_[scores.argmax(axis=1)]
        expected = {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "top5": metrics.top_k_accuracy_score(labels, scores, k=5, labels=model.classes_),
            "mean_class_accuracy": metrics.recall_score(
                labels, predicted, labels=np.unique(labels), average="macro"
            ),
        }
        for metric, value in expected.items():
            assert found[dataset, metric]["value"] == pytest.approx(100 * value, abs=0.7)
    ind, out = found["d", "accuracy"], found["shifted", "accuracy"]
    assert (ind["role"], out["role"], ind["classifier"], ind["C"]) == ("ind", "ood", "svm-ovr", 0.1)
    assert out["drop"] == pytest.approx(ind["value"] - out["value"])
    table = cli(
        "probe", "--train", "d:train", "--test", "d:test", "--test", "shifted", "--C", 0.1
    ).out
    line = next(line for line in table.splitlines() if "top-1" in line)
    assert all(f"{number:.2f}" in line for number in (ind["value"], out["value"], out["drop"]))


@pytest.mark.parametrize(
    ("classifier", "options", "reference", "unit"),
    [
        ("lr", {"C": 1}, LogisticRegression(tol=1e-8, max_iter=1000), False),
        ("proto", {}, NearestCentroid(), True),
        ("nn", {}, KNeighborsClassifier(1), True),
        (
            "knn",
            {"k": 7},
            KNeighborsClassifier(7, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.07)),
            True,
        ),
        (LogisticRegression(), {}, LogisticRegression(), False),
    ],
)
def test_classifiers_match_scikit_learn(sets, classifier, options, reference, unit):
    [record] = ood.probe(train="d:train", test="shifted", classifier=classifier, **options).records
    scale = normalize if unit else np.asarray
    x, y = rows_of(*sets["train"])
    expected = reference.fit(scale(x), y).predict(scale(sets["shifted"][0][:, 0]))
    assert np.mean(record.arrays["classes"][record.arrays["predictions"]] == expected) > 0.99


def test_c_is_chosen_without_looking_at_the_test_set(sets):
    features, labels = sets["test"]
    shuffled = np.random.default_rng(0).permutation(labels)
    a, b = (
        ood.probe(train=sets["train"], test=(features, y)).records[0] for y in (labels, shuffled)
    )
    assert (a.arrays["scores"] == b.arrays["scores"]).all()
    assert a.rows[0]["select"] == "holdout"
    sweep = dict(a.arrays["sweep"].tolist())
    assert sweep[a.rows[0]["C"]] == max(sweep.values())


def test_held_out_scores_are_not_flattered_by_groups():
    """Labels are noise, and each group is five near copies: only a leak could beat chance."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(100, 200)).repeat(5, axis=0) + rng.normal(0, 0.01, (500, 200))
    labels, groups = rng.integers(0, 2, 100).repeat(5), np.arange(100).repeat(5)
    test = rng.normal(size=(10, 200)), np.arange(10) % 2
    grouped, blind = (
        ood.probe(train=(features, labels, given), test=test).records[0].arrays["sweep"][:, 1].max()
        for given in (groups, None)
    )
    assert grouped < 70 < 95 < blind


def test_folds_keep_groups_whole_and_every_class_in_training():
    groups, strata = np.arange(41).repeat(3).astype(str), np.r_[np.arange(40) % 4, 4].repeat(3)
    folds = tuning.held_out_folds(groups, strata, 0)
    assert (np.sum(folds, axis=0) == (strata != 4)).all()
    for fold in folds:
        assert set(groups[fold]).isdisjoint(groups[~fold])
        assert np.bincount(strata[fold]).tolist() == [6] * 4


def test_the_grid_grows_towards_a_better_c():
    scores = tuning.sweep(lambda costs: [-abs(np.log10(cost) - 2) for cost in costs])
    assert (tuning.best_cost(scores), max(scores)) == (100, 1000)


def test_selecting_on_test_is_marked_and_gives_the_best_of_the_grid(sets):
    sides = {"train": "d:train", "test": "shifted"}
    fixed = ood.probe(**sides, C=list(tuning.COSTS)).to_polars().filter(metric="accuracy")
    assert ood.probe(**sides, select="test").value == fixed["value"].max()
    assert (
        "(on test)"
        in cli("probe", "--train", "d:train", "--test", "shifted", "--select", "test").out
    )


def test_per_class_accuracy(sets):
    result = ood.probe(train="d:train", test="shifted", classifier="proto", per_class=True)
    arrays, labels = result.records[0].arrays, sets["shifted"][1]
    right = arrays["classes"][arrays["predictions"]] == labels
    found = {row["class"]: row["value"] for row in result.rows if "class" in row}
    assert found == pytest.approx(
        {name: 100 * right[labels == name].mean() for name in set(labels)}
    )


@pytest.mark.parametrize("classifier", ["svm", "lr"])
def test_multi_label_metrics_equal_scikit_learn(classifier):
    rng = np.random.default_rng(0)
    marks = rng.random((400, 4)) < 0.4
    features = marks @ rng.normal(size=(4, 12)) + rng.normal(size=(400, 12))
    train, test = (features[:300], marks[:300]), (features[300:], marks[300:])
    result = ood.probe(train=train, test=test, classifier=classifier)
    scores, found = (
        result.records[0].arrays["scores"],
        {r["metric"]: r["value"] for r in result.rows},
    )
    f1 = metrics.f1_score(marks[300:], scores > 0, average="samples", zero_division=0)
    assert found == pytest.approx(
        {"map": 100 * metrics.average_precision_score(marks[300:], scores), "f1": 100 * f1}
    )
    assert found["map"] > 80
    with pytest.raises(ood.OodError, match="svm or lr"):
        ood.probe(train=train, test=test, classifier="knn")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labels": np.array(["Class_0", "class1"]).repeat(90)}, "Is 'Class_0' 'class0'"),
        ({"features": blobs(dim=17)[0]}, "different feature spaces"),
        ({"ids": np.arange(179, 359)}, "1 samples are in both"),
        ({"groups": np.arange(179, 359)}, "1 groups are in both"),
        ({"features": np.r_[blobs()[0][:2], blobs(seed=1)[0][2:]]}, "same content"),
    ],
)
def test_leaks_and_mismatches_are_errors(tmp_path, change, words):
    imported(tmp_path, *blobs(), split="train", ids=np.arange(180), groups=np.arange(180))
    test = dict(zip(("features", "labels"), blobs(seed=1), strict=True))
    imported(tmp_path, **test | change, split="test")
    run = cli("probe", "--train", "d:train", "--test", "d:test")
    assert run.status == 1
    assert words in run.err


def test_duplicates_can_be_left_out_of_training_and_are_counted():
    (features, labels), (others, _) = blobs(), blobs(seed=1)
    others[:7] = features[:7]
    result = ood.probe(train=(features, labels), test=(others, labels), drop_duplicates=True, C=1)
    assert (result.rows[0]["duplicates"], result.rows[0]["train_samples"]) == (7, 173)


def test_an_ambiguous_pairing_lists_the_choices(tmp_path, sets):
    (tmp_path / "again").mkdir()
    other = imported(tmp_path / "again", *blobs(seed=5), split="test")
    run = cli("probe", "--train", "d:train", "--test", "d:test")
    assert run.status == 1
    assert other.id in run.err
    rows = cli(
        "probe", "--train", "d:train", "--test", "d:test", "--store", other.id, "--json"
    ).rows
    assert {row["store"] for row in rows} == {other.id}
    assert "splits test, train" in cli("probe", "--train", "d", "--test", "shifted").err


def test_clustering_figures_equal_scikit_learn_on_the_saved_clusters(tmp_path):
    features, labels = blobs(spread=1)
    result = ood.probe(imported(tmp_path, features, labels), classifier="kmeans")
    arrays, found = result.records[0].arrays, {r["metric"]: r["value"] / 100 for r in result.rows}
    assert found == pytest.approx(
        {
            "accuracy": np.mean(arrays["classes"][arrays["predictions"]] == labels),
            "nmi": metrics.normalized_mutual_info_score(labels, arrays["clusters"]),
            "ari": metrics.adjusted_rand_score(labels, arrays["clusters"]),
        }
    )
    assert found["accuracy"] > 0.85
    assert "NMI" in cli("probe", "--classifier", "kmeans").out
