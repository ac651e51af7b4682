"""Passes over chosen rows of a feature matrix: a block at a time, on every core, with no copy."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ood.errors import OodError

T = TypeVar("T")
BLOCK = 512
# The score of a class without training rows: below any real score, yet safe to add and average.
NEVER = -1e30


@dataclass(frozen=True)
class Rows:
    """`x[index]`, never gathered whole. Positions count within `index`; None means every row."""

    x: np.ndarray
    index: np.ndarray | None
    pool: ThreadPoolExecutor
    workers: int

    def __len__(self) -> int:
        return len(self.x if self.index is None else self.index)

    def __getitem__(self, positions: slice | np.ndarray) -> np.ndarray:
        return self.x[positions if self.index is None else self.index[positions]]

    @property
    def dim(self) -> int:
        return self.x.shape[1]

    def each(self, job: Callable[..., T], *items: Iterable[Any]) -> list[T]:
        """`map(job, *items)`, computed on all workers."""
        return list(self.pool.map(job, *items))

    def sum(self, job: Callable[[np.ndarray, slice], tuple[Any, ...]]) -> list[np.ndarray]:
        """Call `job(block, positions)` on every block and add up the tuples that it returns."""

        def share(starts: range) -> list[np.ndarray]:
            totals: list[np.ndarray] = []
            for start in starts:
                part = slice(start, min(start + BLOCK, len(self)))
                terms = job(self[part], part)
                totals = totals or [np.zeros(np.shape(term)) for term in terms]
                for total, term in zip(totals, terms, strict=True):
                    total += term
            return totals

        starts = range(0, len(self), BLOCK)
        if len(starts) == 1:
            return share(starts)
        shares = [starts[i :: self.workers] for i in range(min(self.workers, len(starts)))]
        return [np.sum(terms, axis=0) for terms in zip(*self.each(share, shares), strict=True)]


@contextmanager
def open_rows(x: np.ndarray, rows: np.ndarray | None = None) -> Iterator[Rows]:
    """Check `x[rows]` and lend it with a worker for each thread that BLAS would have used.

    BLAS is held to one thread meanwhile. Thin products gain little from its threads, whereas
    workers also share out the element-wise work and keep each block in their own cache.
    """
    blas = ThreadpoolController().select(user_api="blas")
    workers = max((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1), ThreadPoolExecutor(workers) as pool:
        data = Rows(x, None if rows is None else np.arange(len(x))[rows], pool, workers)
        if not len(data):
            raise OodError("There are no rows to fit.")
        data.sum(lambda block, _: (require_finite(block).size,))
        yield data


def require_finite(x: np.ndarray) -> np.ndarray:
    """`x`, which is features or was computed from them, unless it holds NaN or infinity."""
    if not np.isfinite(x).all():
        raise OodError("The features hold NaN or infinite values. Leave those rows out.")
    return x


def training_labels(
    x: np.ndarray, y: np.ndarray, n_classes: int, rows: np.ndarray | None = None
) -> np.ndarray:
    """`y[rows]`, checked: codes (rows,) or a bool matrix (rows, classes)."""
    if y.shape not in ((len(x),), (len(x), n_classes)):
        raise OodError(f"Labels of shape {y.shape} do not fit {len(x)} rows, {n_classes} classes.")
    y = y if rows is None else y[rows]
    if not len(y):
        raise OodError("There are no rows to fit.")
    if y.ndim == 2:
        return y.astype(bool, copy=False)
    if y.min() < 0 or y.max() >= n_classes:
        raise OodError(f"Label codes must lie between 0 and {n_classes - 1}.")
    return y


def label_matrix(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Labels of either kind as a bool matrix (rows, classes)."""
    return y if y.ndim == 2 else y[:, None] == np.arange(n_classes)
