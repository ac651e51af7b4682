"""One-vs-rest SVMs with the squared hinge and C = 1 on raw features, as `LinearSVC` defines them.

Each way minimises |w|^2 / 2 + sum(max(0, r)^2), where r = 1 - y f is a row's shortfall from the
margin, y = +-1, and the intercept is the weight of a constant feature 1. With K = X X' + 1 and
f = K (y alpha), the optimum has alpha = 2 max(0, r). Given the rows with r > 0, that is the system

    (K + I / 2) (y alpha) = y   on those rows,

and solving it again for the rows that then fall short is Newton's method. Whole steps nearly always
settle in a few rounds. They can cycle, so later rounds stop at the lowest point along the step.
"""

import numpy as np

from ood.errors import OodError
from ood.probes.fewshot.batch import Batch, Classifier
from ood.probes.fewshot.systems import solve_on_rows

_TOLERANCE = 1e-6  # on the margins y f
_LONGEST = 1e6  # of a row; beyond it even float64 loses the I / 2 beside K
_WHOLE_STEPS, _MOST_STEPS = 15, 1_000


def _measure(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    # Raw rows can be long and nearly parallel, and float32 products would then lose the I / 2.
    rows = batch.buffer("wide", np.float64)
    rows[...] = batch.raw()
    if batch.norms.max() > _LONGEST:
        raise OodError(
            f"svm-ovr trains on raw features, and takes rows up to {_LONGEST:,.0f} long. These "
            f"reach {batch.norms.max():.3g}. Scale them down."
        )
    support, query = batch.sides(rows)
    return support @ support.mT + 1, query @ support.mT + 1


def _solve(ways: int, gram: np.ndarray, query: np.ndarray) -> np.ndarray:
    count, n, _ = gram.shape
    y = np.repeat(2 * np.eye(ways) - 1, n // ways, axis=1)
    gram.reshape(count, -1)[:, :: n + 1] += 0.5

    # At w = 0 every row falls short, so all ways share the first system.
    alpha = np.linalg.solve(gram, y.T).mT * y
    short = alpha / 2
    unsolved = np.ones((count, ways), bool)
    for step in range(_MOST_STEPS):
        episode, way = at = np.nonzero(unsolved)
        chosen = short[at] > 0
        weights = np.zeros(alpha.shape)
        weights[at] = solve_on_rows(gram, episode, chosen, y[way, :, None])[..., 0]
        busy = np.unique(episode)
        scores = (weights[busy] @ gram[busy])[unsolved[busy]]
        new_alpha = weights[at] * y[way]
        new_short = np.where(chosen, new_alpha / 2, 1 - scores * y[way])
        wrong = np.where(chosen, new_alpha < 0, new_short > _TOLERANCE).any(axis=1)
        if step >= _WHOLE_STEPS:
            moves = new_alpha - alpha[at], new_short - short[at]
            length = _best_length(alpha[at], short[at], *moves)
            back = np.reshape(wrong, (-1, 1)) * (1 - length)
            new_alpha, new_short = new_alpha - back * moves[0], new_short - back * moves[1]
        alpha[at], short[at], unsolved[at] = new_alpha, new_short, wrong
        if not unsolved.any():
            return np.argmax((alpha * y) @ query.mT, axis=1)
    raise OodError(f"svm-ovr did not converge in {_MOST_STEPS} steps. Scale the features down.")


def _best_length(
    alpha: np.ndarray, short: np.ndarray, d_alpha: np.ndarray, d_short: np.ndarray
) -> np.ndarray:
    """How much of each step, up to all of it, lowers the objective most: its slope is bisected."""
    length = np.zeros((len(alpha), 1))
    for bit in 0.5 ** np.arange(1, 51):
        trial = length + bit
        excess = 2 * np.maximum(short + trial * d_short, 0) - (alpha + trial * d_alpha)
        length += bit * (np.vecdot(excess, d_short) < 0)[:, None]
    return length + bit  # just past the lowest point, so that a row at its margin has crossed it


OVR = Classifier(_measure, _solve)
