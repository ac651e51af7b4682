"""Metrics in percent, each as (value, half-width of its 95% interval).

`groups` (samples,) gives a code to each set of samples that were not drawn independently.
docs/solvers.md defines the metrics and intervals.
"""

import numpy as np

from ood.errors import OodError
from ood.probes.intervals import effective_size, group_variance, half_width, student
from ood.probes.kmeans import match_clusters

Estimate = tuple[float, float]
RESAMPLES = 400


def single_label(
    scores: np.ndarray | None, predictions: np.ndarray, truth: np.ndarray, groups: np.ndarray
) -> dict[str, Estimate]:
    """Accuracy, mean accuracy of the classes in `truth` and, given over 5 score columns, top-5.

    For top-5 a class that ties with the true one counts as ahead of it.
    """
    groups = _checked(groups, predictions, truth, scores)
    right = predictions == truth
    metrics = {"accuracy": _mean(right, groups)}
    if scores is not None and scores.shape[1] > 5:
        own = np.take_along_axis(scores, truth[:, None], axis=1)
        metrics["top5"] = _mean(np.count_nonzero(scores >= own, axis=1) <= 5, groups)
    metrics["mean_class_accuracy"] = _mean_of_classes(right, _dense(truth), groups)
    return metrics


def per_class(
    predictions: np.ndarray, truth: np.ndarray, groups: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's accuracy, half-width and number of samples. An empty class has NaN."""
    groups = _checked(groups, predictions, truth)
    counts = np.bincount(truth, minlength=n_classes)
    values, widths = np.full((2, n_classes), np.nan)
    for code in np.flatnonzero(counts):
        own = np.flatnonzero(truth == code)
        values[code], widths[code] = _mean(predictions[own] == code, _dense(groups[own]))
    return values, widths, counts


def multi_label(
    scores: np.ndarray, predictions: np.ndarray, truth: np.ndarray, groups: np.ndarray
) -> dict[str, Estimate]:
    """mAP over the classes with positives, and F1 averaged over samples, from (samples, classes).

    A sample with neither a true nor a predicted label has an F1 of 0, as in scikit-learn.
    """
    groups = _checked(groups, predictions, truth, scores)
    predictions, truth = predictions.astype(bool, copy=False), truth.astype(bool, copy=False)
    f1 = 2 * (predictions & truth).sum(1) / np.maximum(predictions.sum(1) + truth.sum(1), 1)
    return {"map": _mean_average_precision(scores, truth, groups), "f1": _mean(f1, groups)}


def clustering(
    assignments: np.ndarray, truth: np.ndarray, groups: np.ndarray, *, seed: int = 0
) -> dict[str, Estimate]:
    """Accuracy after Hungarian matching, normalised mutual information and adjusted Rand index."""
    groups = _checked(groups, assignments, truth)
    metrics = {"accuracy": _mean(match_clusters(assignments, truth) == truth, groups)}
    cells, cell = np.unique(_dense(assignments) * len(truth) + _dense(truth), return_inverse=True)
    clusters, classes = np.divmod(cells, len(truth))
    sizes, rng = np.bincount(groups), np.random.default_rng(seed)

    def scores(weights: np.ndarray | None) -> tuple[float, float]:
        joint = np.bincount(cell, weights).astype(np.float64)
        return _nmi_and_ari(joint, np.bincount(clusters, joint), np.bincount(classes, joint))

    def resample() -> np.ndarray:
        return np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes))[groups]

    spreads = np.std([scores(resample()) for _ in range(RESAMPLES)], axis=0, ddof=1)
    for name, value, spread in zip(("nmi", "ari"), scores(None), spreads, strict=True):
        width = student(len(sizes) - 1) * spread if spread > 1e-9 else half_width(value, 0, sizes)
        metrics[name] = 100 * value, 100 * float(width)
    return metrics


def _mean(values: np.ndarray, groups: np.ndarray) -> Estimate:
    """Grouping is never allowed to make right-or-wrong answers look surer than independent ones."""
    value = float(values.mean())
    variance = group_variance((values - value) / len(values), groups)
    most = len(values) if values.dtype == bool else np.inf
    return 100 * value, 100 * half_width(value, variance, np.bincount(groups), most)


def _mean_of_classes(right: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> Estimate:
    counts = np.bincount(classes)
    rates = np.bincount(classes, right) / counts
    value, weights = float(rates.mean()), 1 / (len(counts) * counts[classes])
    class_groups = np.bincount(np.unique(classes * len(groups) + groups) // len(groups))
    residuals = _residuals(right, rates[classes], class_groups[classes], value)
    variance = group_variance(weights * residuals, groups)
    width = half_width(value, variance, np.bincount(groups, weights), effective_size(weights))
    return 100 * value, 100 * width


def _residuals(
    values: np.ndarray, class_mean: np.ndarray, class_groups: np.ndarray | int, overall: float
) -> np.ndarray:
    """Deviations from a class's mean, enlarged for having estimated it from few groups.

    A class of one group shows no spread of its own, so it is measured against all classes.
    """
    enlarged = (values - class_mean) * np.sqrt(class_groups / np.maximum(class_groups - 1, 1))
    return np.where(class_groups > 1, enlarged, values - overall)


def _mean_average_precision(scores: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Estimate:
    value, influence = average_precision(scores, truth, groups)
    if np.isnan(value):
        return np.nan, np.nan
    variance = group_variance(influence, groups)
    return 100 * value, 100 * half_width(value, variance, np.bincount(groups))


def average_precision(
    scores: np.ndarray, truth: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """mAP from 0 to 1, and each sample's influence on it.

    A class's AP is the mean, over its positives j, of the precision p_j among the N_j samples
    that score at least as high. A sample moves it by being one of those terms, and by counting
    in every p_j at or below its own score, which it shifts by (is positive - p_j) / N_j.
    """
    influence, found = np.zeros(len(truth)), []
    for code in np.flatnonzero(truth.any(axis=0)):
        column, positives = scores[:, code].copy(), np.flatnonzero(truth[:, code])
        levels, level, tied = np.unique(column[positives], return_inverse=True, return_counts=True)
        reached = np.searchsorted(levels, column, side="right")
        above = np.bincount(reached)[:0:-1].cumsum()[::-1]
        precision = tied[::-1].cumsum()[::-1] / above
        shift = tied / above / len(positives)
        influence -= np.append(0, np.cumsum(shift * precision))[reached]
        influence[positives] += np.cumsum(shift)[level]
        found.append((positives, precision[level]))
    if not found:
        return np.nan, influence
    value = float(np.mean([terms.mean() for _, terms in found]))
    for positives, terms in found:
        class_groups = len(np.unique(groups[positives]))
        influence[positives] += _residuals(terms, terms.mean(), class_groups, value) / len(terms)
    return value, influence / len(found)


def _nmi_and_ari(*counts: np.ndarray) -> tuple[float, float]:
    """From the counts of a contingency table's cells, rows and columns."""
    n = counts[0].sum()
    shares = [count[count > 0] / n for count in counts]
    joint, rows, columns = (-share @ np.log(share) for share in shares)
    nmi = max(2 * (rows + columns - joint) / (rows + columns), 0) if rows + columns else 1
    both, by_row, by_column = (count @ (count - 1) for count in counts)
    if both == by_row == by_column:
        return float(nmi), 1.0
    chance = by_row * by_column / (n * (n - 1))
    return float(nmi), float((both - chance) / ((by_row + by_column) / 2 - chance))


def _checked(
    groups: np.ndarray, predictions: np.ndarray, truth: np.ndarray, scores: np.ndarray | None = None
) -> np.ndarray:
    """`groups` as codes without gaps, once the arrays are known to describe the same samples."""
    if predictions.shape != truth.shape or groups.shape != truth.shape[:1] or not len(truth):
        raise OodError(
            f"Cannot score predictions of shape {predictions.shape} against labels of shape "
            f"{truth.shape} in groups of shape {groups.shape}."
        )
    if scores is not None and (scores.shape[: truth.ndim] != truth.shape or np.isnan(scores).any()):
        raise OodError(
            "Scores must have a row for each sample, a column for each class and no NaN."
        )
    return _dense(groups)


def _dense(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]
