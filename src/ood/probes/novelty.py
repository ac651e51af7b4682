"""How unlike the training classes a sample is. Every score is higher for unknown samples."""

from collections.abc import Sequence

import numpy as np

from ood.errors import OodError
from ood.probes import neighbours
from ood.probes.device import on_gpu
from ood.probes.rows import open_rows

TEMPERATURES = tuple(2 ** (power / 2) for power in range(-14, 7))
KS = (1, 5, 10, 20, 50)


def log_sum_exp(logits: np.ndarray) -> np.ndarray:
    top = logits.max(axis=1)
    return top + np.log(np.exp(logits - top[:, None]).sum(axis=1))


def from_logits(name: str, logits: np.ndarray, temperature: float) -> np.ndarray:
    """`msp` (Hendrycks and Gimpel, 2017), `max-logit`, or `energy` (Liu et al., 2020)."""
    if name == "max-logit":
        return -logits.max(axis=1).astype(np.float64)
    scaled = logits.astype(np.float64) / temperature
    if name == "energy":
        return -temperature * log_sum_exp(scaled)
    # 1 - p from the other classes' odds, which keeps the order of samples whose p rounds to 1.
    odds = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    odds[np.arange(len(odds)), scaled.argmax(axis=1)] = 0
    return odds.sum(axis=1) / (1 + odds.sum(axis=1))


def best_temperature(logits: np.ndarray, y: np.ndarray) -> float:
    """The temperature with the least cross-entropy on held-out `logits`.

    One sample in all counts as wrong, or a set without a mistake would drive it to zero.
    """
    logits = logits - logits.max(axis=1, keepdims=True)
    doubt = 1 / (len(y) + 2)
    target = (1 - doubt) * logits[np.arange(len(y)), y] + doubt * logits.mean(axis=1)
    return min(TEMPERATURES, key=lambda t: float(np.mean(log_sum_exp(logits / t) - target / t)))


def mahalanobis(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, test: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distance to the nearest class mean of `x[rows]`, and that class.

    Classes share one covariance (Lee et al., 2018), shrunk towards a multiple of the identity by
    Ledoit and Wolf's (2004) rule, so that it can be inverted with fewer rows than dimensions.
    """
    classes, codes = np.unique(y[rows], return_inverse=True)
    means = np.array([x[rows[codes == c]].mean(axis=0, dtype=float) for c in range(len(classes))])

    def moments(block: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        residuals = block - means[codes[part]]
        return residuals.T @ residuals, np.square(np.vecdot(residuals, residuals)).sum()

    with open_rows(x, rows) as data:
        covariance, fourth = (total / len(rows) for total in data.sum(moments))
    level, size = np.trace(covariance) / len(covariance), np.square(covariance).sum()
    if not level > 0:
        raise OodError("mahalanobis needs classes whose samples differ; choose other scores.")
    distance = size - len(covariance) * level**2
    shrinkage = np.clip((fourth - size) / len(rows) / max(distance, 1e-300), 1e-9, 1)
    covariance *= 1 - shrinkage
    covariance[np.diag_indices_from(covariance)] += shrinkage * level
    origin = means.mean(axis=0)
    solved = np.linalg.solve(covariance, np.concatenate([means - origin, test - origin]).T).T
    to_means, to_test = solved[: len(means)], solved[len(means) :]
    squares = np.vecdot(to_means, means - origin) - 2 * to_test @ (means - origin).T
    return squares.min(axis=1) + np.vecdot(to_test, test - origin), classes[squares.argmin(axis=1)]


def kth_neighbour(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, test: np.ndarray, ks: Sequence[int], device: str
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each k, the distance to the k-th nearest of `x[rows]`, and the vote of those k.

    Rows have unit length (Sun et al., 2022). Votes are weighted as in `neighbours.knn_scores`.
    """
    with open_rows(x, rows) as data:
        cosines, nearest = neighbours.search(
            data, neighbours.unit_rows(test), max(ks), on_gpu(device)
        )
    cosines, labels = cosines.astype(np.float64), y[rows][nearest]
    votes, found = np.zeros((len(test), y.max() + 1)), {}
    for rank in range(max(ks)):
        votes[np.arange(len(test)), labels[:, rank]] += np.exp(
            cosines[:, rank] / neighbours.TEMPERATURE
        )
        if rank + 1 in ks:
            found[rank + 1] = np.sqrt(np.maximum(2 - 2 * cosines[:, rank], 0)), votes.argmax(axis=1)
    return found


def threshold(scores: np.ndarray) -> float:
    """Of N known samples' scores from the highest down, the one at rank N - floor(0.95 N)."""
    return float(np.sort(scores)[len(scores) * 95 // 100])
