"""The features of a few episodes, in the forms that classifiers share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ood.errors import OodError, some
from ood.probes.episodes import Episodes
from ood.probes.fewshot.arithmetic import column_means


class Batch:
    """A window on a few episodes, small enough to stay in the processor's cache.

    Rows have shape (episodes, support + queries, dim), with the support first, way after way.
    They live in buffers that are reused, because fresh memory would cost more than the arithmetic.
    `centred` and its products are computed once per position.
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
        self._gram: np.ndarray | None = None

    def buffer(self, name: str, dtype: type = np.float32) -> np.ndarray:
        """Scratch space in the shape of the rows."""
        if len(self._buffers.get(name, ())) < len(self.index):
            self._buffers[name] = np.empty((*self.index.shape, self.features.shape[1]), dtype)
        return self._buffers[name][: len(self.index)]

    def gather(self, buffer: str = "scratch") -> np.ndarray:
        """The rows as given, copied to a buffer and not checked."""
        rows = self.buffer(buffer)
        if self.features.dtype == np.float32 and self.features.flags.c_contiguous:
            self.features.take(self.index, axis=0, out=rows, mode="clip")
        else:
            with np.errstate(over="ignore"):
                rows[...] = self.features[self.index]
        return rows

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """The lengths of gathered rows, all or the support's, which must be finite."""
        with np.errstate(all="ignore"):
            norms = np.sqrt(np.vecdot(rows, rows))
            extreme = ~((norms > 1e-15) & (norms < 1e15))  # float32 cannot hold their squares
            if extreme.any():
                norms[extreme] = np.linalg.norm(rows[extreme].astype(np.float64), axis=-1)
                if not np.isfinite(norms).all():
                    bad = some(np.unique(self.index[np.nonzero(~np.isfinite(norms))]))
                    raise OodError(f"Features are NaN or infinite in row {bad}. Leave those out.")
        return norms

    def raw(self, buffer: str = "scratch") -> np.ndarray:
        """The rows as given, checked and copied to a buffer. Their lengths go to `norms`."""
        rows = self.gather(buffer)
        self.norms = self.lengths(rows)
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

    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix of the centred support, and `query_products`."""
        if self._gram is None:
            support, _ = self.sides(self.centred)
            self._gram = support @ support.mT
        return self._gram, self.query_products

    def sides(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The support's rows and the queries'."""
        return rows[:, : self.n_support], rows[:, self.n_support :]


def already_solved(ways: int, predictions: np.ndarray) -> np.ndarray:
    return predictions


@dataclass(frozen=True)
class Classifier:
    """A classifier in two stages, each of which treats every episode on its own.

    `measure` reduces a batch to arrays without the feature axis, episodes first. `solve` takes
    the number of ways and those arrays, joined over many batches, and returns the way of each
    query as (episodes, queries). A transductive classifier looks at all of an episode's queries
    to label each one.
    """

    measure: Callable[[Batch], tuple[np.ndarray, ...]]
    solve: Callable[..., np.ndarray]
    transductive: bool = False
