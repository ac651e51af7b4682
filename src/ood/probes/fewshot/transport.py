"""PT-MAP (Hu et al. 2021): a power transform, then class means refined by optimal transport.

Each step shares the queries out evenly among the ways (Sinkhorn's algorithm) and moves each mean
towards that of its support and its share. A mean stays a combination of its way's first mean and
the queries, so the steps need only the Gram matrix of those.
"""

import numpy as np

from ood.probes.fewshot.arithmetic import all_dots, centre, column_means, inverse
from ood.probes.fewshot.batch import Batch, Classifier

STEPS, RATE, SHARPNESS = 20, 0.2, 10.0
_TOLERANCE = 1e-4  # on a way's share of the queries, relative
_MOST_ROUNDS, _ROUNDS_PER_CHECK = 1_000, 5


def _measure(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    # The root is for skewed, non-negative features. On signed ones it would blow up values near 0.
    rows = batch.raw()
    for episode in rows:
        if episode.min() >= 0:
            np.sqrt(episode, out=episode)
    rows *= inverse(batch.lengths(rows))[..., None]
    for side in batch.sides(rows):
        side *= centre(side)[..., None]
    support = batch.sides(rows)[0].reshape(len(rows), batch.ways, batch.shots, -1)
    basis = rows[:, batch.n_support - batch.ways :]
    basis[:, : batch.ways] = column_means(support)[:, :, 0]
    return all_dots(basis), np.full((len(rows), 1, 1), batch.shots, np.float32)


def _solve(ways: int, gram: np.ndarray, shots: np.ndarray) -> np.ndarray:
    count, n, _ = gram.shape
    first = np.eye(ways, n, dtype=np.float32)
    means, gains = np.tile(first, (count, 1, 1)), np.ones((count, ways, 1))
    for _ in range(STEPS + 1):
        products = means @ gram
        # A query's own |q|^2 scales its column, which Sinkhorn's algorithm undoes.
        closeness = 2 * products[..., ways:] - np.vecdot(products, means)[..., None]
        plan = _share_out(np.exp(SHARPNESS * closeness, dtype=np.float64), gains)
        members = shots * first
        members[..., ways:] = plan
        means += RATE * (members / members.sum(axis=2, keepdims=True) - means)
    return plan.argmax(axis=1)


def _share_out(kernel: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale (episodes, ways, queries) so that each query sums to 1 and all ways sum alike.

    `gains` holds the ways' factors, and is updated in place so that the next call starts near.
    """
    share = kernel.shape[2] / kernel.shape[1]
    todo, part, gain = np.arange(len(kernel)), kernel, gains
    for _ in range(_MOST_ROUNDS // _ROUNDS_PER_CHECK):
        for _ in range(_ROUNDS_PER_CHECK):
            before, gain = gain, share / (part @ (1 / (gain.mT @ part)).mT)
        gains[todo] = gain
        moving = np.abs(gain / before - 1).max(axis=(1, 2)) > _TOLERANCE
        if not moving.any():
            break
        if not moving.all():
            todo, part, gain = todo[moving], part[moving], gain[moving]
    return kernel * gains / (gains.mT @ kernel)


PT_MAP = Classifier(_measure, _solve, transductive=True)
