"""Linear systems on parts of many small Gram matrices, for the SVMs, which guess their rows."""

from collections.abc import Iterator

import numpy as np

_PADDING = 4  # systems are solved together in sizes that are multiples of this
_MOST_ENTRIES = 1 << 21  # of the systems solved together


def solve_on_rows(
    gram: np.ndarray, which: np.ndarray, chosen: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """For each i, x with gram[which[i]] x = targets[i] on the `chosen[i]` rows and 0 elsewhere.

    `chosen` is (problems, n); `targets` and the float64 result are (problems, n, sides).
    """
    n = chosen.shape[1]
    solution = np.zeros(targets.shape)
    chosen_first, counts = np.argsort(~chosen, axis=1, kind="stable"), chosen.sum(axis=1)
    sizes = np.minimum(-(-counts // _PADDING) * _PADDING, n)
    for size, same in _alike(sizes):
        rows, real = chosen_first[same, :size], np.arange(size) < counts[same, None]
        starts = (which[same, None] * n + rows) * n
        system = gram.take(starts[:, :, None] + rows[:, None, :], mode="clip")
        system = system.astype(np.float64, copy=False)
        problem, padding = np.nonzero(~real)
        system[problem, padding], system[problem, :, padding] = 0, 0
        system[problem, padding, padding] = 1
        at = same[:, None], rows
        solution[at] = np.linalg.solve(system, targets[at] * real[..., None])
    return solution


def _alike(sizes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each size but 0 with the problems that have it, a bounded number at a time."""
    for size in np.unique(sizes[sizes > 0]).tolist():
        same, step = np.flatnonzero(sizes == size), max(1, _MOST_ENTRIES // size**2)
        for start in range(0, len(same), step):
            yield size, same[start : start + step]
