"""LaplacianShot (Ziko et al. 2020): near prototypes, and in agreement with neighbouring queries.

With squared distances a to the rectified prototypes and W linking each query to its nearest ones,
the soft labels are updated as Y = softmax(-a + lambda W Y).
"""

import numpy as np

from ood.probes.fewshot.arithmetic import all_dots, centre, dots, softmax
from ood.probes.fewshot.batch import Batch, Classifier
from ood.probes.fewshot.cosine import rectified_prototypes

NEIGHBOURS, STRENGTH, STEPS = 2, 0.7, 20  # the paper's k = 3 counts the query itself


def _measure(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    # Uncentred rows can all lie so close together that the neighbours outvote any distance.
    rows = batch.unit()
    scale = centre(rows)
    prototypes = rectified_prototypes(batch, rows, scale)
    query, scale = batch.sides(rows)[1], batch.sides(scale)[1]
    # Both kinds of distance leave out |q|^2, which is the same for all of a query's candidates.
    closeness = 2 * dots(query, prototypes).mT * scale[:, None]
    closeness -= np.vecdot(prototypes, prototypes)[..., None]

    nearness = all_dots(query)
    nearness *= 2 * scale[:, None]
    nearness *= scale[..., None]
    nearness -= scale[:, None] > 0
    found = [np.broadcast_to(np.arange(scale.shape[1]), scale.shape)]
    for _ in range(min(NEIGHBOURS, scale.shape[1] - 1)):
        np.put_along_axis(nearness, found[-1][..., None], -np.inf, axis=2)
        found.append(nearness.argmax(axis=2))
    return closeness, np.stack(found[1:], axis=1)


def _solve(ways: int, closeness: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    count, _, n = closeness.shape
    closeness = closeness.swapaxes(0, 1).reshape(ways, -1)
    neighbours = (neighbours.swapaxes(0, 1) + n * np.arange(count)[:, None]).reshape(-1, count * n)
    scores = closeness
    for _ in range(STEPS):
        scores = closeness + STRENGTH * softmax(scores, 0).take(neighbours, axis=1).sum(axis=1)
    return scores.argmax(axis=0).reshape(count, n)


LAPLACIANSHOT = Classifier(_measure, _solve, transductive=True)
