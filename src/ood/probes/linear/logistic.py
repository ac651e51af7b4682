"""Logistic regression with the objective of scikit-learn's LogisticRegression.

    f(W, b) = |W|²/2 + C·Σ cross-entropy(Wx + b)

f is convex, and 1-strongly convex in W, so at any point

    f - min f  <=  |∇_W f|²/2 + |∇_b f|₁·max|b - b*|.

The first term is the duality gap. The search stops when it is within `allowed_gap` and the
bias's gradient is so small that even a bias one whole logit off would cost only 0.1%. Here b
is taken as the logits at the centre of the rows, which leaves f as it is.
"""

from collections.abc import Sequence

import numpy as np

from ood.probes.linear.descent import Descent, loss_and_gradient
from ood.probes.linear.model import Linear, allowed_gap, ascending, assemble, unconverged
from ood.probes.rows import Rows, label_matrix, open_rows, training_labels
from ood.probes.spectrum import sample_rows, spectrum

MAX_STEPS = 2000
# Logits are cut off here, since subnormal probabilities slow a matrix product many times over.
FLOOR = -50.0
# The steps at which the preconditioner is built afresh.
REFRESH = (0, 10, 40, 160, 640)
RANK = 128


def fit_lr(
    x: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    costs: Sequence[float],
    *,
    rows: np.ndarray | None = None,
) -> list[Linear]:
    """A model for each C in `costs`, trained on `x[rows]`, whose scores are logits.

    `x` is (rows, dim). Codes `y` (rows,) give a softmax, and a bool matrix (rows, classes) a
    sigmoid for each class.
    """
    path = ascending(costs)
    members = label_matrix(training_labels(x, y, n_classes, rows), n_classes)
    joint, certain = y.ndim == 1, members.all(axis=0)
    classes = np.flatnonzero(members.any(axis=0) & ~certain)
    models = {}
    with open_rows(x, rows) as data:
        problem = _Problem(data, members[:, classes], joint)
        w = np.column_stack([np.zeros((len(classes), data.dim)), problem.prior])
        for cost in path:
            if len(classes):
                w = problem.solve(cost, w)
            models[cost] = assemble(w, classes, n_classes)
            models[cost].bias[certain] = -FLOOR
    return [models[cost] for cost in costs]


class _Problem:
    """One softmax over all columns of `members` if `joint`, else a problem for each column."""

    def __init__(self, data: Rows, members: np.ndarray, joint: bool) -> None:
        self.data, self.members, self.joint = data, members, joint
        self.truth = members.argmax(axis=1) if joint and members.size else None
        counts = members.sum(axis=0)
        rate = counts / len(data)
        self.prior = np.log(rate) if joint else np.log(rate / (1 - rate))
        entropy = -counts * np.log(rate)
        self.blind = (
            entropy.sum(keepdims=True)
            if joint
            else entropy - (len(data) - counts) * np.log1p(-rate)
        )
        self.slopes = np.empty(members.shape, np.float32)

    def solve(self, cost: float, w: np.ndarray) -> np.ndarray:
        """Certified weights (classes, dim + 1), in float64 passes if float32 ones fall short."""
        # scikit-learn fits two classes with the one vector w₁ - w₀, whose penalty is twice that
        # of the pair (w₀, w₁) at its best, w₀ = -w₁.
        share = 0.5 if self.joint and len(w) == 2 else 1
        for dtype in (np.float32, np.float64):
            w, certified = self._descend(share * cost, w, dtype)
            if certified:
                return w
        raise unconverged("logistic regression", cost)

    def _descend(
        self, cost: float, start: np.ndarray, dtype: type[np.floating]
    ) -> tuple[np.ndarray, bool]:
        problems, entropy = len(self.blind), self._softmax if self.joint else self._sigmoids

        def objective(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            w = point.reshape(start.shape)
            loss, gradient = loss_and_gradient(self.data, w, entropy, dtype)
            gradient *= cost
            gradient[:, :-1] += w[:, :-1]
            penalty = np.vecdot(w[:, :-1], w[:, :-1]).reshape(problems, -1).sum(axis=1) / 2
            return penalty + cost * loss, gradient.reshape(problems, -1)

        search = Descent(objective, start.reshape(problems, -1))
        for step in range(MAX_STEPS):
            if step in REFRESH:
                curvature = _Curvature(self.data, self.slopes, cost, self.joint)
            gap, tilt = (
                term.reshape(problems, -1).sum(axis=1) for term in curvature.gap(search.gradient)
            )
            allowed = allowed_gap(search.value, cost * self.blind)
            certified = (gap <= allowed) & (tilt <= 1e-3 * search.value)
            if certified.all():
                break
            search.step(curvature.solve, ~certified)
        return search.point.reshape(start.shape), bool(certified.all())

    def _softmax(self, scores: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Loss and p - y, both from the wrong classes' mass, which is precise even when tiny."""
        assert self.truth is not None
        true = np.arange(len(scores)), self.truth[part]
        scores -= scores.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(scores, FLOOR))
        right = odds[true].astype(np.float64)
        odds[true] = 0
        wrong = odds.sum(axis=1)
        odds[true] = -wrong
        odds /= (right + wrong).astype(odds.dtype)[:, None]
        self.slopes[part] = odds
        return (np.log1p(right - 1 + wrong) - scores[true]).sum(keepdims=True), odds

    def _sigmoids(self, scores: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Loss by class and p - y, from the logit of the wrong answer."""
        flip = 1 - 2 * self.members[part].astype(scores.dtype)
        wrong = flip * scores
        small = np.exp(np.maximum(-np.abs(wrong), FLOOR))
        self.slopes[part] = slopes = flip * np.where(wrong > 0, 1, small) / (1 + small)
        return (np.maximum(wrong, 0) + np.log1p(small)).sum(axis=0, dtype=np.float64), slopes


class _Curvature:
    """An approximate Hessian from `slopes`, the p - y of every row and class.

    A class's block is I + C·Σ h·zz' with h = p(1 - p). Measuring rows from that class's
    h-weighted centre separates its bias from its weights. What remains, the spread about the
    centre, is taken to have one shape in all classes and to differ only in scale.
    """

    def __init__(self, data: Rows, slopes: np.ndarray, cost: float, joint: bool) -> None:
        h = np.abs(slopes)
        h *= 1 - h
        h += 1e-12
        totals = h.sum(axis=0, dtype=np.float64)
        (sums,) = data.sum(lambda block, part: (h[part].T @ block,))
        self.joint, self.scales, self.centres = joint, cost * totals, sums / totals[:, None]
        self.origin = sums.sum(axis=0) / totals.sum() if joint else self.centres
        by_row = h.sum(axis=1)
        drawn, shares = sample_rows(by_row)
        expected = (h[drawn] / by_row[drawn, None]) @ self.centres.astype(np.float32)
        self.spread = spectrum((data[drawn] - expected) * np.sqrt(shares)[:, None], RANK)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        g = gradient.reshape(len(self.scales), -1)
        weights = self.spread.solve(g[:, :-1] - g[:, -1:] * self.centres, self.scales)
        step = np.column_stack([weights, g[:, -1] / self.scales - np.vecdot(weights, self.centres)])
        if self.joint:  # a softmax ignores what all classes share, and the optimum has none of it
            step -= step.mean(axis=0)
        return step.reshape(gradient.shape)

    def gap(self, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By class: |∇_W|²/2 plus what a Newton step on the bias would gain, and |∇_b|."""
        g = gradient.reshape(len(self.scales), -1)
        by_weight, by_bias = g[:, :-1] - g[:, -1:] * self.origin, g[:, -1]
        return (np.vecdot(by_weight, by_weight) + by_bias**2 / self.scales) / 2, np.abs(by_bias)
