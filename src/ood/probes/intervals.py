"""95% intervals for a metric between 0 and 1 when whole groups of samples are what was drawn."""

import numpy as np


def group_variance(influence: np.ndarray, groups: np.ndarray) -> float:
    """The variance of a metric from each sample's first-order effect on it.

    Groups are independent, so their summed effects add in squares. This is the limit of a
    bootstrap over groups, without its noise or its cost. `groups` has codes from 0 without gaps.
    """
    totals = np.bincount(groups, influence)
    totals -= totals.mean()
    return float(totals @ totals) * len(totals) / max(len(totals) - 1, 1)


def effective_size(weights: np.ndarray) -> float:
    """How many equally weighted draws are worth as much as draws with these weights (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def half_width(value: float, variance: float, sizes: np.ndarray, most: float = np.inf) -> float:
    """The longer side of Wilson's interval, for groups of `sizes`; NaN for a single group.

    The interval is that of a share of n independent trials, with n set to match `variance`
    and capped at `most`. Where no variance shows, as at 100%, each group
    counts as one trial, so the interval never shrinks to a point.
    """
    spread = value * (1 - value)
    n = min(spread / variance, most) if min(variance, spread) > 1e-15 else effective_size(sizes)
    t = student(len(sizes) - 1)
    pull = t * t / n
    root = t * np.sqrt(max(spread, 0) / n + pull / (4 * n))
    return float((abs(0.5 - value) * pull + root) / (1 + pull))


def student(freedom: int) -> float:
    """The 97.5% point of Student's t, within 0.1%, sparing the import of SciPy.

    The series in 1/freedom is Abramowitz and Stegun's 26.7.5 at z = 1.96.
    """
    if freedom < 4:
        return (np.nan, 12.7062, 4.3027, 3.1824)[freedom]
    return float(np.polyval([1.5896, 2.5558, 2.8225, 2.3723, 1.959964], 1 / freedom))
