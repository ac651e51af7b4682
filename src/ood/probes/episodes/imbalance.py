"""Queries shared out among the ways by a Dirichlet distribution (Veilleux et al. 2021).

An episode keeps the classes and support of its balanced twin, and draws its queries anew from the
samples outside the support's groups. The twin's queries are among those, so there are enough.
"""

from numbers import Real

import numpy as np

from ood.errors import OodError
from ood.probes.episodes.pool import Pool
from ood.probes.episodes.randomness import Use, distinct, gamma_weights, mix


def concentration(value: object) -> float:
    """`value` as a Dirichlet concentration, or an error."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0.01 <= float(value) <= 1e6:
        raise OodError(
            f"imbalance must be a number from 0.01 to 1,000,000, not {value!r}. It is a Dirichlet "
            "concentration: 2 is usual, and less is more uneven. Leave it out for balanced queries."
        )
    return float(value)


def uneven_queries(
    pool: Pool,
    keys: np.ndarray,
    classes: np.ndarray,
    support: np.ndarray,
    total: int,
    imbalance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(episodes, total) positions in the pool and their ways, and each episode's moved queries."""
    count, ways = classes.shape
    starts, sizes = _barred_cells(pool, classes, support)
    room = pool.size[classes] - sizes.sum(axis=2)
    weights = gamma_weights(mix(mix(keys, Use.SHARES)[:, None], np.arange(ways)), imbalance)
    counts = _apportion(weights, total, np.full_like(room, total))
    moved = np.maximum(counts - room, 0).sum(axis=1)
    counts[moved > 0] = _apportion(weights[moved > 0], total, room[moved > 0])

    ranks = distinct(mix(mix(keys, Use.UNEVEN)[:, None], np.arange(ways)), room, counts.max())
    episode, way, _ = taken = np.nonzero(np.arange(counts.max()) < counts[..., None])
    # A rank among the free samples becomes a position by skipping the barred cells before it.
    # All ways of all episodes are searched at once, each in a range of numbers of its own.
    skipped = np.cumsum(sizes, axis=2) - sizes
    free_before = np.maximum.accumulate(np.where(sizes > 0, starts - skipped, 0), axis=2)
    floor = np.arange(count * ways).reshape(count, ways, 1) * (len(pool.rows) + 1)
    positions = pool.start[classes][episode, way] + ranks[taken]
    after = np.searchsorted(
        (floor + free_before).ravel(), floor[episode, way, 0] + positions, side="right"
    )
    barred = np.append(0, np.cumsum(sizes))
    positions += barred[after] - barred[(episode * ways + way) * sizes.shape[2]]
    return positions.reshape(count, total), way.reshape(count, total), moved


def _barred_cells(
    pool: Pool, classes: np.ndarray, support: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Starts and sizes, (episodes, ways, support), of each way's cell in each support group.

    They are in the pool's order. A group that the way lacks, or that repeats, has size 0.
    """
    groups = np.sort(pool.group[support].reshape(len(support), 1, -1))
    wanted = pool.cell_key(classes[..., None], groups)
    cell = np.minimum(np.searchsorted(pool.cell_keys, wanted), len(pool.cell_keys) - 1)
    found = (pool.cell_keys[cell] == wanted) & (np.diff(groups, prepend=-1) != 0)
    return pool.cell_start[cell], pool.cell_size[cell] * found


def _apportion(weights: np.ndarray, total: int, room: np.ndarray) -> np.ndarray:
    """Whole counts in proportion to each row's weights, by largest remainder.

    A way that would overflow its `room` is filled, and the others share the rest.
    """
    full = np.zeros(weights.shape, bool)
    while True:
        rest = total - (room * full).sum(axis=1, keepdims=True)
        # Unlike a sum, a running sum has one order of additions in every NumPy version.
        weight = np.cumsum(weights * ~full, axis=1)[:, -1:]
        shares = weights * ~full / np.where(weight > 0, weight, 1)
        quotas = np.where(full, room, rest * shares)
        if not (quotas > room).any():
            break
        full |= quotas > room
    counts = np.floor(quotas).astype(np.int64)
    places = np.argsort(np.argsort(counts - quotas, axis=1, kind="stable"), axis=1)
    return counts + (places < total - counts.sum(axis=1, keepdims=True))
