"""The features of a few episodes, in the forms that classifiers share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ood.errors import OodError, some
from ood.probes.episodes import Episodes


class Batch:
    """A window on a few episodes, small enough to stay in the processor's cache.

    Rows have shape (episodes, support + queries, dim), with the support first, way after way.
    They live in buffers that are reused, because fresh memory would cost more than the arithmetic.
    `centred` and `query_products` are computed once per position.
    """

    def __init__(self, features: np.ndarray, episodes: Episodes, seed: int) -> None:
        self.features, self.episodes, self.seed = features, episodes, seed
        _, self.ways, self.shots = episodes.support.shape
        self.n_support = self.ways * self.shots
        self._buffers: dict[str, np.ndarray] = {}

    def move_to(self, numbers: range) -> None:
        """Turn to the episodes with these numbers."""
        part = slice(numbers.start, numbers.stop)
        support = self.episodes.support[part].reshape(len(numbers), -1)
        self.numbers = numbers
        self.index = np.concatenate([support, self.episodes.query[part]], axis=1)
        self._centred: np.ndarray | None = None
        self._query_products: np.ndarray | None = None

    def buffer(self, name: str) -> np.ndarray:
        """Scratch space in the shape of the rows."""
        if len(self._buffers.get(name, ())) < len(self.index):
            self._buffers[name] = np.empty((*self.index.shape, self.features.shape[1]), np.float32)
        return self._buffers[name][: len(self.index)]

    def raw(self, buffer: str = "scratch") -> np.ndarray:
        """The rows as given, checked and copied to a buffer. Their lengths go to `norms`."""
        rows = self.buffer(buffer)
        with np.errstate(all="ignore"):
            if self.features.dtype == np.float32 and self.features.flags.c_contiguous:
                self.features.take(self.index, axis=0, out=rows, mode="clip")
            else:
                rows[...] = self.features[self.index]
            self.norms = norms = np.sqrt(np.vecdot(rows, rows))
            extreme = ~((norms > 1e-15) & (norms < 1e15))  # float32 cannot hold their squares
            if extreme.any():
                norms[extreme] = np.linalg.norm(rows[extreme].astype(np.float64), axis=-1)
                if not np.isfinite(norms).all():
                    bad = some(np.unique(self.index[~np.isfinite(norms)]))
                    raise OodError(f"Features are NaN or infinite in row {bad}. Leave those out.")
        return rows

    def unit(self, buffer: str = "scratch") -> np.ndarray:
        """L2-normalised rows. A zero row stays zero."""
        rows = self.raw(buffer)
        rows /= np.where(self.norms > 0, self.norms, 1)[..., None]
        return rows

    @property
    def centred(self) -> np.ndarray:
        """Unit rows less the support's mean.

        Distances and models with a free intercept do not notice the shift. It keeps float32 dot
        products accurate when all rows point nearly the same way.
        """
        if self._centred is None:
            self._centred = self.unit("centred")
            self._centred -= column_means(self._centred[:, : self.n_support])
        return self._centred

    @property
    def query_products(self) -> np.ndarray:
        """(episodes, queries, support) dot products of the centred rows."""
        if self._query_products is None:
            support, query = self.sides(self.centred)
            self._query_products = query @ support.mT
        return self._query_products

    def sides(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The support's rows and the queries'."""
        return rows[:, : self.n_support], rows[:, self.n_support :]


def column_means(rows: np.ndarray) -> np.ndarray:
    """The mean over the last axis but one, kept. As a matrix product it is several times faster."""
    count = rows.shape[-2]
    return np.full((1, count), 1 / count, np.float32) @ rows


@dataclass(frozen=True)
class Classifier:
    """A classifier in two stages, each of which treats every episode on its own.

    `measure` reduces a batch to arrays without the feature axis, episodes first. `solve` takes
    the number of ways and those arrays, joined over many batches, and returns the way of each
    query as (episodes, queries).
    """

    measure: Callable[[Batch], tuple[np.ndarray, ...]]
    solve: Callable[..., np.ndarray]
