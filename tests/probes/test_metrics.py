import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics as sk

from ood.errors import OodError
from ood.probes.intervals import student
from ood.probes.metrics import clustering, multi_label, per_class, single_label
from ood.probes.similarity import decision_similarity


def draw(n_groups, size=4, classes=7, seed=0):
    """Scores, truth and groups, where a group shares its class and most of its noise."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups), size)
    shares = np.arange(2, classes + 2)
    truth = rng.choice(classes, n_groups, p=shares / shares.sum())[groups]
    noise = rng.normal(size=(n_groups, classes))[groups] + rng.normal(0, 0.4, (len(truth), classes))
    return noise + 1.5 * np.eye(classes)[truth], truth, 3 * groups + 5


def everything(scores, truth, groups):
    members = np.eye(scores.shape[1], dtype=bool)[truth]
    single = single_label(scores, scores.argmax(1), truth, groups)
    return single | multi_label(scores, scores > 1, members, groups)


def test_single_label_values():
    scores, truth, groups = draw(100)
    predictions = scores.argmax(1)
    found = {
        name: value / 100
        for name, (value, _) in single_label(scores, predictions, truth, groups).items()
    }
    assert found == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, predictions),
            "top5": sk.top_k_accuracy_score(truth, scores, k=5),
            "mean_class_accuracy": sk.balanced_accuracy_score(truth, predictions),
        }
    )
    values, widths, counts = per_class(predictions, truth, groups, 8)
    assert_allclose(values[:7], 100 * sk.recall_score(truth, predictions, average=None))
    assert_array_equal(counts, np.bincount(truth, minlength=8))
    assert_array_equal(np.isnan([values, widths]), [counts == 0] * 2)


def test_top5_gains_nothing_from_ties_and_needs_six_classes():
    truth = np.arange(5)
    assert single_label(np.zeros((5, 6)), truth, truth, truth)["top5"][0] == 0
    assert "top5" not in single_label(np.eye(5), truth, truth, truth)
    assert "top5" not in single_label(None, truth, truth, truth)


@pytest.mark.parametrize("decimals", [0, 6])
def test_multi_label_values(decimals):
    rng = np.random.default_rng(0)
    truth = rng.random((200, 5)) < [0.3, 0.02, 0, 0.1, 0.5]
    scores = (truth + rng.normal(size=truth.shape)).round(decimals)
    found, kept = multi_label(scores, scores > 1, truth, np.arange(200)), truth.any(0)
    expected = sk.average_precision_score(truth[:, kept], scores[:, kept])
    assert found["map"][0] == pytest.approx(100 * expected)
    expected = sk.f1_score(truth, scores > 1, average="samples", zero_division=0)
    assert found["f1"][0] == pytest.approx(100 * expected)


@pytest.mark.parametrize("kind", ["fair", "perfect", "one cluster", "singletons"])
def test_clustering_values(kind):
    scores, truth, groups = draw(60)
    labels = {
        "fair": scores.argmax(1),
        "perfect": 9 - truth,
        "one cluster": truth * 0,
        "singletons": np.arange(len(truth)),
    }[kind]
    found = clustering(labels, truth, groups)
    assert found["nmi"][0] == pytest.approx(100 * sk.normalized_mutual_info_score(truth, labels))
    assert found["ari"][0] == pytest.approx(100 * sk.adjusted_rand_score(truth, labels))
    assert (found["accuracy"][0] == 100) == (kind == "perfect")
    assert all(width > 0 for _, width in found.values())


@pytest.mark.parametrize("n_groups", [40, 300])
def test_intervals_cover_the_truth_without_being_loose(n_groups):
    population = everything(*draw(40_000))
    trials = [everything(*draw(n_groups, seed=seed)) for seed in range(1, 201)]
    for name, (true, _) in population.items():
        values, widths = np.transpose([trial[name] for trial in trials])
        biased = name == "map" and n_groups == 40  # AP of a handful of positives runs high
        assert np.mean(np.abs(values - true) <= widths) >= (0.85 if biased else 0.9), name
        if name != "top5":  # so near 100% that the interval is mostly on one side
            assert widths.mean() <= 1.4 * 1.96 * values.std(), name


def test_clustering_intervals_match_the_spread_of_fresh_samples():
    draws = (draw(150, seed=seed) for seed in range(30))
    trials = [clustering(scores.argmax(1), truth, groups) for scores, truth, groups in draws]
    for name in ("accuracy", "nmi", "ari"):
        values, widths = np.transpose([trial[name] for trial in trials])
        assert widths.mean() == pytest.approx(1.96 * values.std(ddof=1), rel=0.3), name


def test_copies_within_a_group_add_no_certainty():
    scores, truth, groups = draw(50)
    once = everything(scores, truth, groups)
    thrice = everything(*(np.repeat(a, 3, axis=0) for a in (scores, truth, groups)))
    assert_allclose(list(thrice.values()), list(once.values()))


def test_a_perfect_score_on_few_samples_is_still_uncertain():
    truth = np.arange(10) % 6
    exact = 100 * (1 - stats.binomtest(10, 10).proportion_ci().low)
    for value, width in everything(2 * np.eye(6)[truth], truth, np.arange(10)).values():
        assert value == pytest.approx(100)
        assert width == pytest.approx(exact, rel=0.2)


def test_one_group_has_no_interval():
    scores, truth, groups = draw(20)
    found = everything(scores, truth, groups * 0) | clustering(scores.argmax(1), truth, groups * 0)
    assert all(np.isfinite(value) and np.isnan(width) for value, width in found.values())


def test_student_quantiles():
    freedoms = [1, 2, 3, 4, 5, 10, 1000]
    assert_allclose([student(n) for n in freedoms], stats.t.ppf(0.975, freedoms), rtol=1e-3)


def test_mismatched_or_nan_input_is_refused():
    scores, truth, groups = draw(5)
    with pytest.raises(OodError, match="shape"):
        single_label(None, truth[:, None], truth, groups)
    with pytest.raises(OodError, match="NaN"):
        single_label(scores * np.nan, truth, truth, groups)


@pytest.mark.parametrize("multi", [False, True])
def test_decision_similarity(multi):
    scores, truth, _ = draw(100)
    a, b = scores.argmax(1), (scores + np.arange(7) / 3).argmax(1)
    sets = np.tri(7, 12, 4, dtype=bool) if multi else np.arange(7)
    assert decision_similarity(sets[a], sets[b], sets[truth]) == pytest.approx(
        {
            "agreement": 100 * np.mean(a == b),
            "kappa": 100 * sk.cohen_kappa_score(a, b),
            "error_consistency": 100 * sk.cohen_kappa_score(a == truth, b == truth),
        }
    )


def test_error_consistency_is_undefined_without_errors():
    truth = np.arange(4)
    found = decision_similarity(truth, truth, truth)
    assert found["agreement"] == found["kappa"] == 100
    assert np.isnan(found["error_consistency"])
