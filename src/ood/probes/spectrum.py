"""The leading directions of a sample of rows: a cheap stand-in for the matrix Z'Z."""

from dataclasses import dataclass

import numpy as np

RANK = 256
SAMPLE = 2048


@dataclass(frozen=True)
class Spectrum:
    """Z'Z as eigenvalues `values` along the rows of `basis`, and `rest` in all other directions."""

    basis: np.ndarray
    values: np.ndarray
    rest: float

    def solve(self, g: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """(I + scales[k]·Z'Z)⁻¹ g[k] for every row k: a division in each eigendirection."""
        along = g @ self.basis.T
        outside = 1 / (1 + scales[:, None] * self.rest)
        inside = 1 / (1 + scales[:, None] * self.values)
        return g * outside + (along * (inside - outside)) @ self.basis


def sample_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At most SAMPLE positions, drawn in proportion to `weights`, and their shares of the draws."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    ticks = (np.arange(SAMPLE) + np.random.default_rng(0).random(SAMPLE)) / SAMPLE
    positions, counts = np.unique(
        np.searchsorted(cumulative, ticks * cumulative[-1]), return_counts=True
    )
    return positions, (counts / SAMPLE).astype(np.float32)


def spectrum(z: np.ndarray, rank: int = RANK) -> Spectrum:
    """The spectrum of Z'Z, exact up to `rank` dimensions or rows and by subspace iteration beyond.

    It only steers the search: a poor estimate costs steps and never changes the solution.
    """
    rank = min(rank, *z.shape)
    span = np.random.default_rng(0).standard_normal((rank, len(z)), np.float32) @ z
    span = _orthonormal((_orthonormal(span).astype(np.float32) @ z.T) @ z)
    inside = (span.astype(np.float32) @ z.T).astype(np.float64)
    values, rotation = np.linalg.eigh(inside @ inside.T)
    values = np.maximum(values, 0)
    left = max(float(np.einsum("ij,ij->i", z, z).sum(dtype=np.float64) - values.sum()), 0)
    return Spectrum(rotation.T @ span, values, left / max(z.shape[1] - len(values), 1))


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span, less any direction lost in rounding."""
    rows = rows.astype(np.float64)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-13 * values.max(initial=0)
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
