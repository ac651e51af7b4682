"""The SVM's Hessian for one class, in whichever of its two forms is smaller."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ood.probes.rows import Rows

GATHER = 2048


class Hessian:
    """Solves with I + 2C·Z'Z, keeping the products of the rows Z from one step to the next."""

    def __init__(self, data: Rows) -> None:
        self.data = data
        self.rows = np.empty(0, np.intp)
        self.products: np.ndarray = np.empty((0, 0), np.float32)
        self.churn = 0
        self.dtype: type[np.floating] = np.float32

    def solve(self, active: np.ndarray, cost: float, gradient: np.ndarray) -> np.ndarray:
        """The inverse Hessian of the rows `active` times `gradient`."""
        if not len(active):
            return gradient
        tall = len(active) > self.data.dim
        # Rounding moves the Hessian by up to eps·2C·|Z|², which must stay well below its I, and
        # the more so for Woodbury's formula, which subtracts nearly equal vectors.
        few = self._gather(active[:: len(active) // 16 + 1])
        size = 2 * cost * len(active) * np.vecdot(few, few).mean()
        if size > (2e6 if tall else 2e5) and self.dtype is np.float32:
            self.dtype, self.rows = np.float64, active[:0]
        if tall:
            self._by_columns(active)
            return self._solve_shifted(cost, gradient) / (2 * cost)
        # Woodbury: (I + 2C·Z'Z)⁻¹ = I - Z'(I/2C + ZZ')⁻¹Z, a system with one unknown a row.
        z = self._by_rows(active)
        return gradient - self._solve_shifted(cost, z @ gradient.astype(self.dtype)) @ z

    def _by_columns(self, active: np.ndarray) -> None:
        """Make `products` Z'Z, by adding and removing rows until starting afresh is as cheap."""
        came = np.setdiff1d(active, self.rows, assume_unique=True)
        left = np.setdiff1d(self.rows, active, assume_unique=True)
        self.churn += len(came) + len(left)
        worn = self.churn > 4 * len(active)  # every update leaves its rounding error behind
        if worn or len(self.rows) <= self.data.dim or len(came) + len(left) >= len(active):
            self.products = np.zeros((self.data.dim + 1,) * 2, self.dtype)
            came, left, self.churn = active, active[:0], 0
        for rows, combine in ((came, np.add), (left, np.subtract)):
            for start in range(0, len(rows), GATHER):
                z = self._gather(rows[start : start + GATHER])
                combine(self.products, z.T @ z, out=self.products)
        self.rows = active

    def _by_rows(self, active: np.ndarray) -> np.ndarray:
        """Make `products` ZZ', computing only the entries of new rows, and return Z."""
        known = self.rows if len(self.rows) <= self.data.dim else active[:0]
        stayed = np.flatnonzero(np.isin(known, active, assume_unique=True))
        self.rows = np.append(known[stayed], np.setdiff1d(active, known, assume_unique=True))
        z, old = self._gather(self.rows), len(stayed)
        products = np.empty((len(z), len(z)), self.dtype)
        products[:old, :old] = self.products[stayed].take(stayed, axis=1)
        products[old:] = z[old:] @ z.T
        products[:old, old:] = products[old:, :old].T
        self.products = products
        return z

    def _solve_shifted(self, cost: float, b: np.ndarray) -> np.ndarray:
        """(I/2C + products)⁻¹ b."""
        shifted = self.products.copy()
        shifted.flat[:: len(b) + 1] += 1 / (2 * cost)
        factor = cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, b.astype(self.dtype), check_finite=False)

    def _gather(self, rows: np.ndarray) -> np.ndarray:
        z = np.ones((len(rows), self.data.dim + 1), self.dtype)
        z[:, :-1] = self.data[rows]
        return z
