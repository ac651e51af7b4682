import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_array_equal
from scipy.stats import kstest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from ood.errors import OodError
from ood.probes.episodes import draw_episodes
from ood.probes.fewshot import CLASSIFIERS, arithmetic, logistic, ovr, predict, predict_episodes
from ood.probes.fewshot.sgd import batch_orders, initial_weights
from tests.references.fewshot import predict_in_a_loop

LABELS = np.repeat(np.arange(20), 70)
NAMES = list(CLASSIFIERS)


def overlapping(dim=96):
    """Classes that overlap, in correlated columns of unequal size, so that classifiers differ."""
    rng = np.random.default_rng(0)
    latent = 0.6 * rng.normal(size=(20, 12))[LABELS] + rng.normal(size=(len(LABELS), 12))
    rows = latent @ rng.normal(size=(12, dim)) / 4 + 0.5 * rng.normal(size=(len(LABELS), dim))
    return ((rows + 0.3) * rng.uniform(0.2, 1.5, dim)).astype(np.float32)


def draw(ways=5, shots=5, episodes=12, **settings):
    ids = np.arange(len(LABELS)).astype(str)
    settings |= {"ways": ways, "shots": shots, "episodes": episodes}
    return draw_episodes(ids, LABELS.astype(str), None, **settings)


X = overlapping()
ROW, COLUMN = np.arange(len(X)), np.arange(X.shape[1])
CASES = {
    "5-way 5-shot": (X, draw()),
    "1-shot": (X, draw(shots=1)),
    "2-way": (X, draw(ways=2, episodes=40)),
    "2-way 1-shot": (X, draw(ways=2, shots=1, episodes=40)),
    "20-way": (X, draw(ways=20, shots=2, episodes=4)),
    "50-shot 384-d": (overlapping(384), draw(shots=50, episodes=4)),
    "2048-d": (overlapping(2048), draw(episodes=2)),
    "uneven queries": (X, draw(imbalance=0.8)),
    "one query a way": (X, draw(ways=2, queries=1)),
    "support a little over dim": (overlapping(30), draw(shots=20)),
    "not separable": (overlapping(3), draw(shots=10)),
    "sparse": (np.maximum(X - 1, 0), draw()),
    "constant and zero columns": (np.where(COLUMN < 30, np.float32(COLUMN % 2), X), draw()),
    "duplicates within classes": (X[ROW // 10 * 10], draw()),
    "duplicates across classes": (X[ROW % 97], draw()),
    "zero rows": (X * (ROW % 9 > 0)[:, None], draw()),
    "all rows equal": (np.ones_like(X), draw(episodes=3)),
    "large offset": (X + 300, draw()),
    "large scale": (X * 1e6, draw()),
    "tiny scale": (X * 1e-25, draw()),
}
MILDER = {
    # Training is chaotic at the full offset: torch disagrees with itself across precisions.
    ("lc", "large offset"): X + 1,
    ("tim", "large offset"): X + 1,
    ("svm-ovr", "large scale"): X * 1e4,  # its limit
    # Where all ways tie, rounding picks the winner. These have equal rows within each class.
    **{(name, "all rows equal"): X[ROW // 70] for name in ("svm-ovr", "ridge", "bd-cspn", "tim")},
    ("svm-ovr", "tiny scale"): X * 1e-3,
}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        yield


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_the_plain_loop(name, case):
    features, episodes = CASES[case]
    first = (2 if episodes.support[0].size <= 10 else 1) if name == "lc" else None
    if name in ("tim", "pt-map") or (name, case) == ("svm-ovr", "50-shot 384-d"):
        episodes = replace(episodes, support=episodes.support[:2], query=episodes.query[:2])
    features = MILDER.get((name, case), features)
    (predictions,) = predict_episodes(features, episodes, [name], seed=3)
    with threadpool_limits(1):
        expected = predict_in_a_loop(features, episodes, name, seed=3, first=first, exact=True)
    assert predictions.shape == episodes.query.shape
    assert np.mean(predictions[:first] == expected) >= 0.998


@pytest.mark.parametrize("case", ["5-way 5-shot", "2-way", "not separable", "sparse"])
def test_svm_ovr_is_linear_svc(case):
    (predictions,) = predict_episodes(*CASES[case], ["svm-ovr"])
    assert np.mean(predictions == predict_in_a_loop(*CASES[case], "svm-ovr")) >= 0.998


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1, -1])
def test_equal_rows_score_by_chance(value):
    episodes = draw(episodes=3)
    for predictions in predict_episodes(np.full_like(X, value), episodes, NAMES):
        assert np.mean(predictions == episodes.truth) == pytest.approx(0.2, abs=0.08)


def test_the_data_tells_the_classifiers_apart():
    episodes = draw()
    proto, nn, cc, *others = predict_episodes(X, episodes, NAMES)
    assert_array_equal(nn, cc)
    distinct = [proto, nn, *others]
    for i, one in enumerate(distinct):
        assert 0.3 < np.mean(one == episodes.truth) < 0.9
        assert all(np.mean(one == other) < 0.99 for other in distinct[:i])


def test_svm_settles_without_libsvm_on_wide_features(monkeypatch):
    monkeypatch.delattr(sklearn.svm, "SVC")
    features = overlapping(384)
    for episodes in (draw(shots=1), draw(), draw(shots=50)):
        (predictions,) = predict_episodes(features, episodes, ["svm-ovo"])
        assert np.mean(predictions == episodes.truth) > 0.3


@pytest.mark.parametrize(("name", "solver"), [("lr", logistic), ("svm-ovr", ovr)])
def test_a_solver_says_when_it_has_not_converged(name, solver, monkeypatch):
    monkeypatch.setattr(solver, "_MOST_STEPS", 2)
    with pytest.raises(OodError, match="did not converge"):
        predict_episodes(X, draw(), [name])


@pytest.mark.parametrize("case", ["5-way 5-shot", "not separable", "support a little over dim"])
def test_svm_ovr_reaches_the_same_optimum_by_short_steps(case, monkeypatch):
    expected = predict_episodes(*CASES[case], ["svm-ovr"])
    monkeypatch.setattr(ovr, "_WHOLE_STEPS", 0)
    assert_array_equal(predict_episodes(*CASES[case], ["svm-ovr"]), expected)


@pytest.mark.parametrize("case", ["5-way 5-shot", "not separable", "large offset", "20-way"])
def test_company_blocks_and_threads_change_nothing(case, monkeypatch):
    features, episodes = CASES[case]
    together = predict_episodes(features, episodes, NAMES[::-1])[::-1]
    monkeypatch.setattr(predict, "BATCH_BYTES", 1)
    monkeypatch.setattr(predict, "BLOCK_BYTES", 1)
    with threadpool_limits(1):
        for name, expected in zip(NAMES, together, strict=True):
            assert_array_equal(predict_episodes(features, episodes, [name])[0], expected)


def test_features_may_be_read_only_strided_or_float64():
    episodes, frozen = draw(), X.copy()
    frozen.flags.writeable = False
    expected = predict_episodes(frozen, episodes, NAMES)
    for features in (np.asfortranarray(X), X.astype(np.float64)):
        assert_array_equal(predict_episodes(features, episodes, NAMES), expected)


def test_lc_randomness():
    weights = initial_weights(10, 0, 5, 2500)
    assert kstest(weights.ravel(), "uniform", (-0.02, 0.04)).pvalue > 1e-3
    orders = batch_orders(10, 0, 25)
    assert (np.sort(orders) == np.arange(25)).all() and len(np.unique(orders, axis=0)) == 100
    for seed, episode in ((11, 0), (10, 1)):
        assert (initial_weights(seed, episode, 5, 2500) != weights).any()
        assert (batch_orders(seed, episode, 25) != orders).any()


def test_an_estimator_is_cloned_and_given_unit_rows():
    episodes, estimator = draw(), RidgeClassifier()
    ridge, _ = predict_episodes(X, episodes, [estimator, "proto"])
    expected = predict_in_a_loop(
        X, episodes, lambda s, y, q: RidgeClassifier().fit(s, y).predict(q)
    )
    assert_array_equal(ridge, expected)
    assert not hasattr(estimator, "coef_")


def test_a_random_estimator_follows_the_seed():
    guess = make_pipeline(DummyClassifier(strategy="uniform"))
    one, same, other = (predict_episodes(X, draw(), [guess], seed=s)[0] for s in (1, 1, 2))
    assert_array_equal(one, same)
    assert (one != other).any()


@pytest.mark.parametrize("classifier", [*NAMES, RidgeClassifier()])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_is_named(classifier, value):
    episodes, features = draw(), X.copy()
    features[episodes.query[3, 7], 2] = value
    with pytest.raises(OodError, match=f"row {episodes.query[3, 7]}"):
        predict_episodes(features, episodes, [classifier])


@pytest.mark.parametrize(
    ("features", "classifiers", "message"),
    [
        (X, ["prot"], "Did you mean 'proto'"),
        (X, "proto", "must be a list"),
        (X, [LinearRegression()], "not a classifier"),
        (X, [RidgeClassifier], "not a classifier"),
        (X, [None], "not a classifier"),
        (X[:100], ["proto"], "have 100 rows"),
        (X[:, None], ["proto"], "shape"),
        (X[:, :0], ["proto"], "shape"),
        (X * 1e25, ["lc"], "overflow"),
        (X * 1e6, ["svm-ovr"], "Scale them down"),
    ],
)
def test_bad_requests(features, classifiers, message):
    with pytest.raises(OodError, match=message):
        predict_episodes(features, draw(), classifiers)


def test_built_in_classifiers_load_nothing_heavy():
    script = """
import sys, numpy as np
from ood.probes.episodes import draw_episodes
from ood.probes.fewshot import arithmetic, CLASSIFIERS, predict_episodes
episodes = draw_episodes(np.arange(100), np.arange(100) % 5, None, episodes=2)
predict_episodes(np.random.default_rng(0).normal(size=(100, 64)), episodes, list(CLASSIFIERS))
print(sorted({"torch", "scipy", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("vectors", [5, 20])
def test_products_in_pieces_are_the_plain_ones(monkeypatch, copies, vectors):
    monkeypatch.setattr(arithmetic, "_ALWAYS_COPIES", copies)
    rows = np.random.default_rng(0).standard_normal((2, 150, 1400))
    few = rows[:, :vectors] + 1
    np.testing.assert_allclose(arithmetic.dots(rows, few), rows @ few.mT, atol=1e-9)
    np.testing.assert_allclose(arithmetic.all_dots(rows), rows @ rows.mT, atol=1e-9)
