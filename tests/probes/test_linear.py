import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from ood.errors import OodError
from ood.probes.linear import OVO_MAX_ROWS, fit_lr, fit_svm, fit_svm_ovo, logistic, newton

COSTS = [1, 1e-4, 1e-2, 1e-3, 0.1, 10]


def problem(rows=700, dim=24, classes=5, unit=False, skewed=False):
    """Overlapping classes in off-centre, correlated features: read-only x, y and test rows."""
    rng = np.random.default_rng(0)
    shares = 0.4 ** np.arange(classes) if skewed else np.ones(classes)
    y = rng.choice(classes, rows + 2000, p=shares / shares.sum())
    y[:classes] = np.arange(classes)
    latent = 0.6 * rng.normal(size=(classes, dim))[y] + rng.normal(size=(len(y), dim))
    x = (latent / np.arange(1, dim + 1) ** 0.7) @ rng.normal(size=(dim, dim)) + 1
    x = (x / np.linalg.norm(x, axis=1, keepdims=True) if unit else x).astype(np.float32)
    x.flags.writeable = False
    return x[:rows], y[:rows], x[rows:]


CASES = {
    "raw": {},
    "unit": {"unit": True},
    "raw skewed": {"skewed": True},
    "unit skewed": {"unit": True, "skewed": True},
    "wide": {"rows": 60, "dim": 300},
    "square": {"rows": 120, "dim": 40},
    "two classes": {"classes": 2},
    "three rows": {"rows": 3, "dim": 4, "classes": 3},
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
every_fit = pytest.mark.parametrize("fit", [fit_svm, fit_lr, fit_svm_ovo])


def hinge(x, member, cost, w, b):
    slack = np.maximum(1 - np.where(member, 1, -1) * (x.astype(float) @ w + b), 0)
    return (w @ w + b * b) / 2 + cost * slack @ slack


def entropy(x, y, cost, w, b):
    logits = x.astype(float) @ w + b
    return (w**2).sum() / 2 + cost * (logsumexp(logits, 1) - logits[np.arange(len(y)), y]).sum()


def linear_svc(x, member, cost):
    svc = LinearSVC(C=cost, dual=False, tol=1e-9, max_iter=10_000).fit(x.astype(float), member)
    return svc.coef_[0], svc.intercept_[0]


def regression(x, y, cost):
    return LogisticRegression(C=cost, solver="newton-cg", tol=1e-9).fit(x.astype(float), y)


@every_case
def test_svm_matches_linear_svc(case):
    x, y, test = problem(**case)
    classes = y.max() + 1
    for cost, model in zip(COSTS, fit_svm(x, y, classes, COSTS), strict=True):
        expected = []
        for code in range(classes):
            w, b = linear_svc(x, y == code, cost)
            ours = hinge(x, y == code, cost, model.weights[:, code], model.bias[code])
            assert ours <= 1.002 * hinge(x, y == code, cost, w, b)
            expected.append(test @ w + b)
        assert np.mean(model.scores(test).argmax(1) == np.argmax(expected, 0)) >= 0.99


@every_case
def test_lr_matches_logistic_regression(case):
    x, y, test = problem(**case)
    for cost, model in zip(COSTS, fit_lr(x, y, y.max() + 1, COSTS), strict=True):
        peer = regression(x, y, cost)
        assert np.mean(model.scores(test).argmax(1) == peer.predict(test)) >= 0.99
        assert np.abs(softmax(model.scores(test), 1) - peer.predict_proba(test)).mean() < 2e-3
        if y.max() > 1:
            best = entropy(x, y, cost, peer.coef_.T, peer.intercept_)
            assert entropy(x, y, cost, model.weights, model.bias) <= 1.002 * best


def test_multi_label_columns_are_separate_problems():
    x, y, test = problem()
    members = np.column_stack([y < 2, y % 2 == 0, y == 4, y < 0, y >= 0])
    svm, lr = fit_svm(x, members, 5, [0.1])[0], fit_lr(x, members, 5, [0.1])[0]
    for code in range(3):
        w, b = linear_svc(x, members[:, code], 0.1)
        assert_allclose(svm.scores(test)[:, code], test @ w + b, atol=0.03)
        expected = regression(x, members[:, code], 0.1).predict_proba(test)[:, 1]
        assert_allclose(expit(lr.scores(test)[:, code]), expected, atol=0.01)
    for model in (svm, lr):
        assert (model.scores(test)[:, 3] < 0).all()
        assert (model.scores(test)[:, 4] > 0).all()


@pytest.mark.parametrize("cost", [1e-6, 1e3])
@pytest.mark.parametrize("kind", ["contradictory", "constant", "offset"])
def test_svm_on_awkward_features(kind, cost):
    x, y, _ = problem(rows=120)
    x = {"contradictory": np.tile(x[:30], (4, 1)), "constant": x * 0 + 1, "offset": x + 100}[kind]
    model = fit_svm(x, y, 5, [cost])[0]
    ours = hinge(x, y == 0, cost, model.weights[:, 0].astype(float), float(model.bias[0]))
    assert ours <= 1.002 * hinge(x, y == 0, cost, *linear_svc(x, y == 0, cost))


def test_svm_in_batches_of_classes_is_the_same(monkeypatch):
    x, y, test = problem()
    together = fit_svm(x, y, 5, [1])[0].scores(test)
    monkeypatch.setattr(newton, "LEAST_ROOM", 1)
    assert_allclose(fit_svm(x, y, 5, [1])[0].scores(test), together, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 6])
def test_ovo_votes_as_svc_does(classes):
    x, y, test = problem(rows=200, classes=classes)
    for cost, model in zip([1, 0.01], fit_svm_ovo(x, y, classes, [1, 0.01]), strict=True):
        peer = make_pipeline(StandardScaler(), SVC(kernel="linear", C=cost)).fit(x, y)
        assert_array_equal(model.scores(test).argmax(1), peer.predict(test))


def test_ovo_refuses_many_rows():
    y = np.arange(OVO_MAX_ROWS + 1) % 2
    with pytest.raises(OodError, match="svm-ovr"):
        fit_svm_ovo(np.zeros((len(y), 1), np.float32), y, 2, [1])


@every_fit
def test_other_rows_and_absent_classes_play_no_part(fit):
    x, y, test = problem(rows=1500)
    rows = np.flatnonzero(y != 1)[::-1]
    x = np.where(y[:, None] == 1, np.nan, x)
    scores = fit(x, y, 6, [0.01], rows=rows)[0].scores(test)
    assert scores.dtype == np.float32
    assert_allclose(scores, fit(x[rows], y[rows], 6, [0.01])[0].scores(test), atol=1e-5)
    assert set(scores.argmax(1)) == {0, 2, 3, 4}


@pytest.mark.parametrize("fit", [fit_svm, fit_lr])
def test_a_single_class_is_always_predicted(fit):
    x, y, test = problem(rows=20)
    assert set(fit(x, y * 0 + 2, 4, [1])[0].scores(test).argmax(1)) == {2}


@every_fit
def test_bad_input_is_refused(fit):
    x, y, test = problem(rows=50)
    with pytest.raises(OodError, match="NaN"):
        fit(np.where(y[:, None] == 0, np.nan, x), y, 5, [1])
    with pytest.raises(OodError, match="NaN"):
        fit(x, y, 5, [1])[0].scores(test * np.nan)
    with pytest.raises(OodError, match="positive"):
        fit(x, y, 5, [0])
    with pytest.raises(OodError, match="codes"):
        fit(x, y, 4, [1])
    with pytest.raises(OodError, match="no rows"):
        fit(x, y, 5, [1], rows=np.array([], int))


@pytest.mark.parametrize(("fit", "module"), [(fit_svm, newton), (fit_lr, logistic)])
def test_an_unconverged_fit_is_an_error(fit, module, monkeypatch):
    monkeypatch.setattr(module, "MAX_STEPS", 1)
    x, y, _ = problem(rows=120)
    with pytest.raises(OodError, match="did not converge at C=10"):
        fit(x, y, 5, [10])


def test_importing_loads_nothing_heavy():
    code = (
        "import sys; from ood.probes import kmeans, linear, metrics, neighbours, similarity;"
        "assert not {'scipy', 'sklearn', 'faiss', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
