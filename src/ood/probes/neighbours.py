"""Classifiers on unit-length rows: weighted k nearest neighbours, nearest neighbour, prototypes.

`train` and `test` are raw features (rows, dim); `y` is codes (rows,) or a bool matrix
(rows, classes); scores are (test rows, classes) in float32.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ood.errors import OodError
from ood.probes.device import on_gpu
from ood.probes.rows import NEVER, Rows, label_matrix, open_rows, require_finite, training_labels

TEMPERATURE = 0.07
TILE = 1024


def knn_scores(
    train: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    test: np.ndarray,
    ks: Sequence[int],
    *,
    rows: np.ndarray | None = None,
    device: str = "auto",
) -> list[np.ndarray]:
    """For each k, every class's share of the votes of the k nearest of `train[rows]` by cosine.

    A vote weighs exp(cosine / 0.07), as in DINO (Caron et al., 2021). With one label a row the
    shares sum to 1. A k above the number of rows means all of them.
    """
    if min(ks, default=0) < 1:
        raise OodError(f"k must be at least 1, not {list(ks)}.")
    y = training_labels(train, y, n_classes, rows)
    gpu = on_gpu(device)
    with open_rows(train, rows) as data:
        cosines, nearest = search(data, unit_rows(test), min(max(ks), len(y)), gpu)
    weights = np.exp(cosines / TEMPERATURE)
    votes, by_k = np.zeros((len(test), n_classes)), {}
    for rank in range(nearest.shape[1]):
        if y.ndim == 1:
            votes[np.arange(len(test)), y[nearest[:, rank]]] += weights[:, rank]
        else:
            votes += y[nearest[:, rank]] * weights[:, rank, None]
        if rank + 1 in ks or rank + 1 == len(y):
            total = weights[:, : rank + 1].sum(axis=1, keepdims=True, dtype=np.float64)
            by_k[rank + 1] = (votes / total).astype(np.float32)
    return [by_k[min(k, len(y))] for k in ks]


def nn_scores(
    train: np.ndarray, y: np.ndarray, n_classes: int, test: np.ndarray, *, device: str = "auto"
) -> np.ndarray:
    """The best cosine to any row of each class, so that argmax is the nearest neighbour's."""
    gpu, queries = on_gpu(device), unit_rows(test)

    def best_cosines(data: Rows) -> np.ndarray:
        if gpu:
            return search(data, queries, 1, gpu)[0][:, 0]
        best = np.full(len(queries), NEVER, np.float32)
        for _, block in _unit_blocks(data):
            for start in range(0, len(queries), TILE):
                part = slice(start, start + TILE)
                best[part] = np.maximum(best[part], (block @ queries[part].T).max(axis=0))
        return best

    scores = np.full((len(test), n_classes), NEVER, np.float32)
    for code, best in _by_class(train, y, n_classes, best_cosines, gpu):
        scores[:, code] = best
    return scores


def proto_scores(train: np.ndarray, y: np.ndarray, n_classes: int, test: np.ndarray) -> np.ndarray:
    """Minus the squared distance to each class's mean, which is not scaled back to unit length."""

    def unit_mean(data: Rows) -> np.ndarray:
        sums = [block.sum(axis=0) for _, block in _unit_blocks(data)]
        return np.array(sums, np.float64).sum(axis=0) / len(data)

    means = np.zeros((n_classes, train.shape[1]), np.float32)
    offsets = np.full(n_classes, NEVER, np.float32)
    for code, mean in _by_class(train, y, n_classes, unit_mean):
        means[code], offsets[code] = mean, -mean @ mean
    queries = unit_rows(test)
    return 2 * (queries @ means.T) - np.vecdot(queries, queries)[:, None] + offsets


def search(data: Rows, queries: np.ndarray, k: int, gpu: bool) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and positions of the k nearest rows, nearest first, each (queries, k)."""
    import faiss

    if gpu:
        flat = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(data.dim))
        for _, block in _unit_blocks(data):
            flat.add(block)
        return flat.search(queries, k)

    # FAISS keeps the heaps but NumPy multiplies: the OpenBLAS in the faiss-cpu wheel falls back
    # on slow kernels for processors newer than itself. Heaps of the smallest minus cosine let
    # the earlier of two equal rows win.
    def search(negated: np.ndarray) -> Any:
        faiss.omp_set_num_threads(1)  # for this worker thread alone
        heap = faiss.ResultHeap(len(negated), k)
        for first, block in _unit_blocks(data):
            ids = np.arange(first, first + len(block))
            for start in range(0, len(negated), TILE):
                tile = negated[start : start + TILE] @ block.T
                heap.add_result_subset(np.arange(start, start + len(tile)), tile, ids)
        heap.finalize()
        return heap

    heaps = data.each(search, np.array_split(-queries, data.workers))
    return -np.vstack([heap.D for heap in heaps]), np.vstack([heap.I for heap in heaps])


def _by_class(
    train: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    job: Callable[[Rows], np.ndarray],
    gpu: bool = False,
) -> Iterator[tuple[int, np.ndarray]]:
    """Each class that has rows, with `job` of those rows. Workers take turns at a GPU."""
    members = label_matrix(training_labels(train, y, n_classes), n_classes)
    codes = np.flatnonzero(members.any(axis=0))
    with open_rows(train) as data:
        parts = [replace(data, index=np.flatnonzero(members[:, code])) for code in codes]
        results = [job(part) for part in parts] if gpu else data.each(job, parts)
    return zip(codes, results, strict=True)


def _unit_blocks(data: Rows) -> Iterator[tuple[int, np.ndarray]]:
    """The rows at unit length, a block at a time, each with its first position."""
    for first in range(0, len(data), TILE):
        yield first, unit_rows(data[first : first + TILE])


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Rows scaled to unit length. A row of zeros stays as it is."""
    x = np.ascontiguousarray(x, np.float32)
    lengths = np.sqrt(require_finite(np.vecdot(x, x)))
    return x / np.where(lengths > 0, lengths, 1)[:, None]
