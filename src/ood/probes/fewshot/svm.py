"""Standardisation, then linear SVMs with C = 1 that vote one against one, as `SVC` does.

Each pair of ways is a small dual problem. With labels y = +-1 and multipliers 0 <= alpha <= 1,
the decision values are f = K (y alpha) + b, and the optimum has sum(y alpha) = 0 and, per row,

    alpha = 0 and y f >= 1,   or   0 < alpha < 1 and y f = 1,   or   alpha = 1 and y f <= 1.

A guess at each row's case makes that a linear system. We solve it, move the rows that break
their case and repeat (block principal pivoting). An episode is accepted only when every condition
holds. Those that do not settle, mostly ones with fewer dimensions than rows, go to libsvm.
"""

import numpy as np

from ood.probes.fewshot.arithmetic import column_means
from ood.probes.fewshot.batch import Batch, Classifier
from ood.probes.fewshot.systems import solve_on_rows

_TOLERANCE = 1e-4  # on the margins y f; libsvm's default is 1e-3
_RIDGE = 1e-6  # of K's diagonal: above float32 rounding, so duplicate rows stay solvable
_MOST_PIVOTS = 25


def _standardised_kernel(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    support, _ = batch.sides(batch.centred)
    squares = np.einsum("erd,erd->ed", support, support)[:, None] / batch.n_support
    # Rounding leaves a small mean after centring. In a constant column that is all there is.
    variance = squares - column_means(support) ** 2
    varies = variance > 1e-3 * squares + 1e-36
    scale = 1 / np.sqrt(np.where(varies, variance, np.inf))
    support, query = batch.sides(np.multiply(batch.centred, scale, out=batch.buffer("scratch")))
    return support @ support.mT, query @ support.mT


def _solve(ways: int, gram: np.ndarray, query: np.ndarray) -> np.ndarray:
    count, n, _ = gram.shape
    shots = n // ways
    first, second = np.triu_indices(ways, 1)
    blocks = gram.reshape(count, ways, shots, ways, shots).swapaxes(2, 3)
    pairs = np.empty((count, len(first), 2, shots, 2, shots), np.float32)
    for i, rows in enumerate((first, second)):
        for j, columns in enumerate((first, second)):
            pairs[:, :, i, :, j] = blocks[:, rows, columns]
    weights, intercepts, settled = _fit_pairs(pairs.reshape(-1, 2 * shots, 2 * shots))

    # table[i, j] holds the weights of way i's rows in its contest with way j.
    table = np.zeros((count, ways, ways, shots), np.float32)
    weights = weights.reshape(count, -1, 2, shots)
    table[:, first, second], table[:, second, first] = weights[:, :, 0], weights[:, :, 1]
    intercepts = intercepts.reshape(count, -1, 1)
    predictions = np.empty(query.shape[:2], np.int64)
    step = max(1, (1 << 22) // (count * ways * ways))
    for start in range(0, query.shape[1], step):
        part = query[:, start : start + step]
        halves = table @ part.reshape(count, -1, ways, shots).transpose(0, 2, 3, 1)
        first_wins = halves[:, first, second] + halves[:, second, first] + intercepts > 0
        wins = np.zeros(halves.shape, bool)
        wins[:, first, second], wins[:, second, first] = first_wins, ~first_wins
        predictions[:, start : start + step] = wins.sum(axis=2).argmax(axis=1)

    for e in np.flatnonzero(~settled.reshape(count, -1).all(axis=1)):
        from sklearn.svm import SVC

        model = SVC(kernel="precomputed", tol=_TOLERANCE).fit(gram[e], np.arange(n) // shots)
        predictions[e] = model.predict(query[e])
    return predictions


def _fit_pairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """y alpha, b and whether they are optimal, for problems whose first half has y = +1."""
    count, n, _ = gram.shape
    y = np.repeat(np.array([1, -1], np.float32), n // 2)
    diagonal = gram.reshape(count, -1)[:, :: n + 1]
    diagonal += _RIDGE * diagonal.mean(axis=1, keepdims=True) + 1e-12

    # First guess: the rows of each way that lie furthest towards the other way's mean.
    depth = ((gram @ y) * y).reshape(count, 2, -1)
    guessed = min(n // 2, 5 + n // 8)
    free = (depth <= np.sort(depth)[..., guessed - 1, None]).reshape(count, n)
    capped = np.zeros_like(free)

    weights, intercepts = np.zeros((count, n), np.float32), np.zeros(count)
    settled, todo = np.zeros(count, bool), np.arange(count)
    for _ in range(_MOST_PIVOTS):
        weights[todo], intercepts[todo] = _solve_guess(gram, todo, y, free, capped)
        alpha = weights[todo] * y
        margins = (_times(gram, todo, weights[todo]) + intercepts[todo, None]) * y
        to_zero, to_cap = free & (alpha < 0), free & (alpha > 1)
        to_free = np.where(capped, margins > 1 + _TOLERANCE, ~free & (margins < 1 - _TOLERANCE))
        still = ~(to_zero | to_cap | to_free).any(axis=1)
        # Without a multiplier strictly inside its bounds b is not unique: libsvm has a convention.
        inside = (alpha > 1e-4 * alpha.max(axis=1, keepdims=True)) & (alpha < 1 - 1e-4)
        settled[todo] = still & inside.any(axis=1)

        free, capped = free & ~(to_zero | to_cap) | to_free, capped & ~to_free | to_cap
        # Huge multipliers mean a singular system, from which pivoting rarely recovers.
        go_on = ~still & free.any(axis=1) & (np.abs(alpha).max(axis=1) < 100)
        todo, free, capped = todo[go_on], free[go_on], capped[go_on]
        if not len(todo):
            break
    return weights, intercepts, settled


def _times(gram: np.ndarray, which: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """gram[which] times the vectors. For most of the matrices, using all beats copying them."""
    if 3 * len(which) < len(gram):
        return (gram[which] @ vectors[..., None])[..., 0]
    spread = np.zeros(gram.shape[:2], np.float32)
    spread[which] = vectors
    return (gram @ spread[..., None])[which, :, 0]


def _solve_guess(
    gram: np.ndarray, which: np.ndarray, y: np.ndarray, free: np.ndarray, capped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """y alpha and b that put the free rows on the margin, given alpha = 1 on the capped ones.

    With K u = y - K (y capped) and K v = 1 on the free rows, y alpha = u - b v there, and b
    follows from sum(y alpha) = 0.
    """
    weights = capped * y
    targets = np.tile(y, (len(which), 1))
    pulled = capped.any(axis=1)
    targets[pulled] -= _times(gram, which[pulled], weights[pulled])

    sides = np.stack([targets, np.ones_like(targets)], axis=2)
    u, v = np.moveaxis(solve_on_rows(gram, which, free, sides), 2, 0)
    intercepts = (u.sum(axis=1) + weights.sum(axis=1)) / v.sum(axis=1)
    return weights + u - intercepts[:, None] * v, intercepts


SVM = Classifier(_standardised_kernel, _solve)
