"""Open-set scores and metrics against torch, SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.covariance import LedoitWolf
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score, roc_curve
from sklearn.preprocessing import normalize

from ood.probes import detection, evidential, neighbours, novelty
from ood.probes.textmap import DECAY, RATE, TextMap
from tests.support import blobs


@pytest.fixture
def problem():
    features, labels = blobs(classes=5, each=20, dim=12)
    y = np.unique(labels, return_inverse=True)[1]
    return features[:, 0], y, np.flatnonzero(np.arange(100) % 4), blobs(7, 5, 12, seed=1)[0][:, 0]


def test_scores_of_logits():
    logits = np.random.default_rng(0).normal(size=(50, 6)) * 6
    assert_allclose(novelty.from_logits("msp", logits, 2), 1 - softmax(logits / 2, axis=1).max(1))
    assert_allclose(novelty.from_logits("energy", logits, 2), -2 * logsumexp(logits / 2, axis=1))
    assert_allclose(novelty.from_logits("max-logit", logits, 2), -logits.max(1))
    assert_allclose(evidential.uncertainty(logits), 6 / (np.exp(logits.clip(-10, 10)) + 1).sum(1))
    surer, sure = novelty.from_logits("msp", np.array([[90.0, 0], [80, 0]]), 1)
    assert 0 < surer < sure


def test_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 5))
    drawn = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert novelty.best_temperature(4 * logits, drawn) == pytest.approx(4)


@pytest.mark.parametrize("dim", [12, 200])
def test_mahalanobis(problem, dim):
    x, y, rows, test = problem
    mix = np.random.default_rng(0).normal(size=(12, dim)).astype(np.float32)
    x, test = np.tanh(x @ mix / 4), np.tanh(test @ mix / 4)
    means = np.array([x[rows][y[rows] == code].mean(axis=0, dtype=float) for code in range(5)])
    precision = LedoitWolf(assume_centered=True).fit(x[rows] - means[y[rows]]).precision_
    squares = cdist(test, means, "mahalanobis", VI=precision) ** 2
    scores, closed = novelty.mahalanobis(x, y, rows, test)
    assert_allclose(scores, squares.min(axis=1), rtol=1e-6)
    assert (closed == squares.argmin(axis=1)).all()


def test_kth_neighbour(problem):
    x, y, rows, test = problem
    distances = np.sort(cdist(normalize(test), normalize(x[rows])), axis=1)
    for k, (scores, closed) in novelty.kth_neighbour(x, y, rows, test, [1, 7], "cpu").items():
        assert_allclose(scores, distances[:, k - 1], atol=1e-5)
        assert (closed == neighbours.knn_scores(x, y, 5, test, [k], rows=rows)[0].argmax(1)).all()


@pytest.mark.parametrize("n", [1, 19, 20, 101, 9537])
def test_threshold_has_the_papers_rank(n):
    scores = np.random.default_rng(n).random(n)
    assert novelty.threshold(scores) == sorted(scores, reverse=True)[n - int(0.95 * n) - 1]


def test_evidential_loss_and_slopes_match_torch():
    import torch

    logits = torch.tensor(np.random.default_rng(0).normal(size=(30, 5)) * 7, requires_grad=True)
    y, alphas = np.arange(30) % 5, logits.clamp(-10, 10).exp() + 1
    loss = (alphas.sum(1).log() - alphas[range(30), y].log()).mean()
    loss.backward()
    value, slopes = evidential.loss_and_slopes(logits.detach().numpy(), y)
    assert value == pytest.approx(loss.item())
    assert_allclose(slopes, logits.grad, atol=1e-12)


def test_evidential_head_is_indifferent_to_the_scale_of_features(problem):
    x, y, rows, test = problem
    small, large = (
        evidential.fit_evidential(x[:, None] * scale, y, 5, rows, 0.1, 0).scores(test * scale)
        for scale in (2.0**-10, 2.0**10)
    )
    assert_allclose(small, large, atol=1e-4)
    assert np.mean(small[:25].argmax(axis=1) == np.repeat(range(5), 5)) > 0.7


def test_text_map_trains_as_torch_does(problem):
    import torch
    from torch.nn import functional

    x, y, _, _ = problem
    names = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
    model = TextMap(x[:, None], y, names, np.arange(100), 0.1, 0)
    first, bias, last = (torch.tensor(p, requires_grad=True) for p in model.parameters)
    groups = [{"params": [first, last]}, {"params": [bias], "weight_decay": 0}]
    adam = torch.optim.AdamW(groups, lr=RATE, weight_decay=DECAY)
    texts = torch.tensor(normalize(normalize(names) - normalize(names).mean(axis=0)))

    def logits():
        directions = functional.normalize((texts @ first + bias).relu() @ last)
        return torch.tensor(normalize(x - x.mean(axis=0))) @ directions.T / 0.1

    for _ in range(8):
        adam.zero_grad()
        functional.cross_entropy(logits(), torch.tensor(y)).backward()
        adam.step()
    model.train(8)
    assert_allclose(model.scores(x[:, None], names), logits().softmax(1).detach(), atol=1e-3)


def trial(seed, groups=60, each=1, tied=False):
    """Three known classes and three unknown ones; a group's samples are copies."""
    rng = np.random.default_rng(seed)
    labels = np.arange(groups) % 6
    scores = rng.normal(size=groups) + (labels >= 3)
    scores = scores.round() if tied else scores
    predictions = np.where(scores > 1, 3, np.where(rng.random(groups) < 0.7, labels % 3, 0))
    return [a.repeat(each) for a in (scores, labels, predictions, np.arange(groups))]


def figures(scores, labels, predictions, groups):
    curve = detection.Openness(labels, predictions, 3, 0)
    return detection.figures(scores, labels >= 3, predictions == 3, curve, groups, 0)


@pytest.mark.parametrize("tied", [False, True])
def test_ranking_metrics(tied):
    scores, labels, predictions, groups = trial(0, 240, tied=tied)
    ours, unknown = figures(scores, labels, predictions, groups), labels >= 3
    fpr, tpr, _ = roc_curve(unknown, scores, drop_intermediate=False)
    assert ours["auroc"][0] == pytest.approx(100 * roc_auc_score(unknown, scores))
    assert ours["aupr"][0] == pytest.approx(100 * average_precision_score(unknown, scores))
    assert ours["fpr95"][0] == pytest.approx(100 * fpr[tpr >= 0.95][0])
    assert ours["balanced_accuracy"][0] == pytest.approx(100 * roc_auc_score(unknown, scores > 1))
    value, influence = detection.auroc(scores, unknown)
    assert value == pytest.approx(roc_auc_score(unknown, scores))
    without = roc_auc_score(unknown[1:], scores[1:])
    assert influence[0] == pytest.approx(value - without, rel=0.02)


def test_openness_curve():
    _, labels, predictions, _ = trial(0)
    curve = detection.Openness(labels, predictions, 3, 0)
    assert curve.drawn.sum(axis=1).tolist() == np.repeat(range(4), 10).tolist()
    kept = [np.isin(labels, [0, 1, 2, *(3 + np.flatnonzero(draw))]) for draw in curve.drawn]
    each = [f1_score(labels[k].clip(max=3), predictions[k], average="macro") for k in kept]
    assert_allclose(curve.f1(), np.reshape(each, (4, 10)).mean(axis=1))
    paper = detection.Openness(np.arange(135), np.zeros(135, int), 101, 0)
    assert round(100 * paper.levels[-1], 2) == 7.48


def test_rejecting_nothing_leaves_balanced_accuracy_as_unsure_as_its_few_unknowns():
    labels = np.repeat([0, 1, 2, 3], [300, 300, 300, 5])
    predictions = np.where(np.arange(905) < 20, 3, 0)
    found = figures(np.arange(905.0), labels, predictions, np.arange(905))
    assert found["balanced_accuracy"][1] > 20


def test_intervals_resample_groups():
    alone, copied = figures(*trial(0, 120)), figures(*trial(0, 120, each=5))
    assert_allclose(list(alone.values()), list(copied.values()))
    areas = [detection.auroc(s, y >= 3)[0] for s, y, *_ in (trial(n, 120) for n in range(300))]
    assert alone["auroc"][1] == pytest.approx(196 * np.std(areas), rel=0.3)
