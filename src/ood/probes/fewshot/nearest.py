"""Nearest class mean, nearest support row and highest cosine."""

import numpy as np

from ood.probes.fewshot.arithmetic import column_means, dots
from ood.probes.fewshot.batch import Batch, Classifier, already_solved


def _nearest_mean(batch: Batch) -> tuple[np.ndarray]:
    support, query = batch.sides(batch.centred)
    means = column_means(support.reshape(len(support), batch.ways, batch.shots, -1))[:, :, 0]
    return (_nearest(batch, dots(query, means), np.vecdot(means, means)),)


def _nearest_row(batch: Batch) -> tuple[np.ndarray]:
    support, _ = batch.sides(batch.centred)
    return (_nearest(batch, batch.query_products, np.vecdot(support, support)) // batch.shots,)


def _highest_cosine(batch: Batch) -> tuple[np.ndarray]:
    # |q - s|^2 = |q|^2 + |s|^2 - 2 cos, so the highest cosine is the nearest row once each zero
    # support row is charged the |s|^2 = 1 that the others have.
    support, _ = batch.sides(batch.centred)
    squares = np.vecdot(support, support) + (batch.norms[:, : batch.n_support] == 0)
    return (_nearest(batch, batch.query_products, squares) // batch.shots,)


def _nearest(batch: Batch, products: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The first candidate s that minimises |s|^2 - 2 q.s, counting rounding errors as ties."""
    distances = squares[:, None] - 2 * products
    best = distances.argmin(axis=2)
    least = distances.min(axis=2)
    slack = 1e-6 * (np.take_along_axis(squares, best, axis=1) + np.abs(least))
    # A zero query is equally far from all unit rows, whose lengths are only as exact as float32.
    slack[batch.norms[:, batch.n_support :] == 0] = 2e-6
    return np.argmax(distances <= (least + slack)[..., None], axis=2)


PROTO = Classifier(_nearest_mean, already_solved)
NN = Classifier(_nearest_row, already_solved)
CC = Classifier(_highest_cosine, already_solved)
