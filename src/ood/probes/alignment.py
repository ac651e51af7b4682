"""Linear centred kernel alignment (Kornblith et al., ICML 2019), from blocks of rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Products(NamedTuple):
    """Of centred features X and Y with the same n rows."""

    size: float  # the squared Frobenius norm of X'Y, which is the trace of XX'YY'
    x_norms: np.ndarray  # (n,) squared lengths of the rows
    y_norms: np.ndarray

    @property
    def debiased(self) -> float:
        """Song et al.'s unbiased HSIC (JMLR 2012), up to a factor that depends on n alone."""
        x, y, n = self.x_norms, self.y_norms, len(self.x_norms)
        return float(self.size - n / (n - 2) * (x @ y) + x.sum() * y.sum() / ((n - 1) * (n - 2)))


def products(blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> Products:
    """`blocks` are matching rows of centred X and Y. Only X'Y is held, whatever their number."""
    total, x_norms, y_norms = np.zeros(()), [], []
    for x, y in blocks:
        total = total + x.T @ y if total.ndim else (x.T @ y).astype(np.float64)
        x_norms.append(np.einsum("ij,ij->i", x, x, dtype=np.float64))
        y_norms.append(np.einsum("ij,ij->i", y, y, dtype=np.float64))
    return Products(float(np.vdot(total, total)), np.concatenate(x_norms), np.concatenate(y_norms))


def alignment(xy: Products, xx: Products, yy: Products) -> dict[str, float | None]:
    """In percent; None for constant features."""

    def share(across: float, x: float, y: float) -> float | None:
        return 100 * across / float(np.sqrt(x * y)) if min(x, y) > 0 else None

    return {
        "cka": share(xy.size, xx.size, yy.size),
        "cka_debiased": share(xy.debiased, xx.debiased, yy.debiased),
    }
