"""A mean with its standard error, tests of it against zero, and their correction."""

from typing import NamedTuple

import numpy as np

from ood.probes.intervals import group_variance, half_width, student


class Mean(NamedTuple):
    """An estimate on a scale of 0 to 1. Its error is NaN where the data cannot show one."""

    value: float
    error: float
    freedom: int

    @property
    def half_width(self) -> float:
        return student(self.freedom) * self.error

    @property
    def p(self) -> float:
        """Of Student's two-sided test against zero."""
        from scipy.special import stdtr

        return float(2 * stdtr(self.freedom, -abs(self.value) / self.error))


def estimate(value: float, variance: float, freedom: int, sizes: np.ndarray) -> Mean:
    """`sizes` are the groups'. Where no variance shows, as when two models never differ, the
    half-width is Wilson's for none among that many groups, so that it is never zero.
    """
    if freedom < 1 or len(sizes) < 2:
        return Mean(value, np.nan, 0)
    if variance < 1e-18:
        return Mean(value, half_width(0, 0, sizes) / student(freedom), freedom)
    return Mean(value, float(np.sqrt(variance)), freedom)


def over_groups(value: float, influence: np.ndarray, groups: np.ndarray) -> Mean:
    """From each sample's first-order effect on `value`: the limit of a bootstrap over groups."""
    sizes = np.bincount(groups)
    return estimate(value, group_variance(influence, groups), len(sizes) - 1, sizes)


def mean_and_influence(values: np.ndarray) -> tuple[float, np.ndarray]:
    mean = float(values.mean())
    return mean, (values - mean) / len(values)


def group_codes(groups: np.ndarray) -> np.ndarray:
    """One number for each named group, from 0 without gaps; a sample with "" has its own."""
    named = groups != ""
    codes = np.cumsum(~named) - 1
    codes[named] = np.count_nonzero(~named) + np.unique(groups[named], return_inverse=True)[1]
    return codes


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment (1979). A NaN is no test: it stays NaN and is not counted."""
    tests = np.count_nonzero(~np.isnan(p))
    order, adjusted = np.argsort(p)[:tests], np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return adjusted
