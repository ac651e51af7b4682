"""Operations on (episodes, rows, dim) arrays that several classifiers share."""

import numpy as np
from threadpoolctl import threadpool_info

_SMALL_PRODUCT = 1_000_000  # multiplications; OpenBLAS copies the operands of larger ones first
_VERY_FEW = 8  # vectors, which are cheaper one by one than that copy
# Its kernels for AVX2 copy the operands of small products too.
_ALWAYS_COPIES = any(
    "numpy" in library["filepath"] and library.get("architecture") in ("Haswell", "Zen")
    for library in threadpool_info()
)


def dots(rows: np.ndarray, few: np.ndarray) -> np.ndarray:
    """rows @ few.mT. With only a few vectors it is several times faster in small pieces."""
    if _ALWAYS_COPIES and few.shape[1] <= _VERY_FEW:
        return (rows[:, None] @ few[..., None])[..., 0].mT
    parts = _parts(rows, few.shape[1])
    return np.concatenate([rows[:, part] @ few.mT for part in parts], axis=1)


def weighted_sums(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """weights @ rows, in pieces like `dots`."""
    first, *others = _parts(rows, weights.shape[1])
    sums = weights[..., first] @ rows[:, first]
    for part in others:
        sums += weights[..., part] @ rows[:, part]
    return sums


def all_dots(rows: np.ndarray) -> np.ndarray:
    """rows @ rows.mT, in pieces like `dots` where the rows are few."""
    count, n, dim = rows.shape
    step = _SMALL_PRODUCT // (n * dim)
    if step < 4 or _ALWAYS_COPIES:
        return rows @ rows.mT
    gram = np.empty((count, n, n), rows.dtype)
    for start in range(0, n, step):
        part, later = np.s_[start : start + step], np.s_[start:]
        piece = rows[:, part] @ rows[:, later].mT
        gram[:, part, later], gram[:, later, part] = piece, piece.mT
    return gram


def _parts(rows: np.ndarray, vectors: int) -> list[slice]:
    _, n, dim = rows.shape
    step = _SMALL_PRODUCT // (vectors * dim)
    return [slice(start, start + step) for start in range(0, n, step)] if step > 32 else [slice(n)]


def column_means(rows: np.ndarray) -> np.ndarray:
    """The mean over the last axis but one, kept. As a matrix product it is several times faster."""
    count = rows.shape[-2]
    return np.full((1, count), 1 / count, np.float32) @ rows


def inverse(lengths: np.ndarray, least: float = 1e-37) -> np.ndarray:
    """1 / lengths, and 0 for those up to `least`, so that a zero row stays zero."""
    return (lengths > least) / np.maximum(lengths, least)


def centre(rows: np.ndarray) -> np.ndarray:
    """Subtract each episode's mean from its unit rows in place; return their inverse lengths.

    A row that only rounding parts from the mean counts as zero.
    """
    rows -= column_means(rows)
    return inverse(np.sqrt(np.vecdot(rows, rows)), 1e-5)


def softmax(scores: np.ndarray, axis: int) -> np.ndarray:
    """For scores within +-80, whose exponentials float32 holds."""
    powers = np.exp(scores)
    powers /= powers.sum(axis=axis, keepdims=True)
    return powers
