"""Open-set metrics. Unknown samples are the positives, and have the higher scores."""

from collections.abc import Iterator

import numpy as np

from ood.probes.intervals import half_width
from ood.probes.metrics import RESAMPLES, Estimate, single_label

DRAWS = 10
MOST_POINTS = 50  # on the openness curve


def auroc(scores: np.ndarray, unknown: np.ndarray) -> tuple[float, np.ndarray]:
    """The area from 0 to 1, and each sample's first-order effect on it (DeLong et al., 1988)."""
    placed = np.empty(len(scores))
    for side in (unknown, ~unknown):
        others = np.sort(scores[~side])
        below = sum(np.searchsorted(others, scores[side], end) for end in ("left", "right"))
        placed[side] = below / (2 * len(others))
    placed[~unknown] = 1 - placed[~unknown]
    value = float(placed[unknown].mean())
    return value, (placed - value) / np.where(unknown, unknown.sum(), (~unknown).sum())


class Openness:
    """Macro-F1 over K known classes and one more, rejection, as unknown classes are added.

    `labels` are codes: below K for known classes, and from K without gaps for unknown ones.
    `predictions` are K where rejected. Each point averages ten draws of that many unknown classes.
    """

    def __init__(self, labels: np.ndarray, predictions: np.ndarray, k: int, seed: int) -> None:
        self._k, self._cells = k, labels * (k + 1) + predictions
        self._strangers = strangers = int(labels.max()) + 1 - k
        counts = np.linspace(0, strangers, min(strangers, MOST_POINTS) + 1).round()
        self.levels = 1 - np.sqrt(2 * k / (2 * k + counts))
        orders = np.random.default_rng(seed).random((len(counts), DRAWS, strangers)).argsort(axis=2)
        self.drawn = (orders < counts[:, None, None]).reshape(-1, strangers)

    def f1(self, weights: np.ndarray | None = None) -> np.ndarray:
        """At each of `levels`, over the classes that are true or predicted, as in scikit-learn."""
        k, shape = self._k, (self._k + self._strangers, self._k + 1)
        table = np.bincount(self._cells, weights, shape[0] * shape[1]).reshape(shape).astype(float)
        sizes = self.drawn @ table[k:]  # by draw and prediction: first the unknown samples
        caught, strangers = sizes[:, k].copy(), sizes.sum(axis=1)
        sizes += table[:k].sum(axis=0) + np.append(table[:k].sum(axis=1), 0)
        sizes[:, k] += strangers  # and now the true plus the predicted samples of each class
        present = np.count_nonzero(sizes, axis=1)
        inverse = 1 / np.maximum(sizes, 1, out=sizes)
        total = 2 * (inverse[:, :k] @ table.diagonal()[:k] + inverse[:, k] * caught)
        return (total / np.maximum(present, 1)).reshape(-1, DRAWS).mean(axis=1)


def figures(
    scores: np.ndarray,
    unknown: np.ndarray,
    rejected: np.ndarray,
    curve: Openness,
    groups: np.ndarray,
    seed: int,
) -> dict[str, Estimate]:
    """In percent, with intervals from resampling `groups`, which are codes without gaps."""
    level = np.unique(-scores, return_inverse=True)[1]

    def measure(weights: np.ndarray) -> dict[str, float]:
        new, old = weights * unknown, weights * ~unknown
        found, false = np.bincount(level, new), np.bincount(level, old)
        hits, alarms = found.cumsum(), false.cumsum()
        return {
            "auroc": false @ (hits - found / 2) / (hits[-1] * alarms[-1]),
            "aupr": found @ (hits / np.maximum(hits + alarms, 1)) / hits[-1],
            "fpr95": alarms[np.argmax(100 * hits >= 95 * hits[-1])] / alarms[-1],
            "balanced_accuracy": (new @ rejected / hits[-1] + old @ ~rejected / alarms[-1]) / 2,
            "open_f1": np.average(curve.f1(weights), weights=curve.levels),
        }

    values = measure(np.ones(len(scores)))
    trials = [list(measure(weights).values()) for weights in _resamples(unknown, groups, seed)]
    # The side with fewer groups limits what can be known.
    sizes = min(
        (np.unique(groups[side], return_counts=True)[1] for side in (unknown, ~unknown)), key=len
    )
    found = {
        name: (100 * float(value), 100 * half_width(value, variance, sizes))
        for (name, value), variance in zip(
            values.items(), np.var(trials, axis=0, ddof=1), strict=True
        )
    }
    # A side that is all right or all wrong shows no spread in resamples, but is no surer for that.
    sides = (single_label(None, rejected[s], unknown[s], groups[s]) for s in (unknown, ~unknown))
    least = np.linalg.norm([side["accuracy"][1] for side in sides]) / 2
    value, width = found["balanced_accuracy"]
    return found | {"balanced_accuracy": (value, float(np.maximum(width, least)))}


def _resamples(unknown: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Each sample's count. Known, unknown and mixed groups are drawn apart, so no side vanishes."""
    kinds = (np.bincount(groups, unknown) > 0) + 2 * (np.bincount(groups, ~unknown) > 0)
    strata = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    rng = np.random.default_rng(seed)
    for _ in range(RESAMPLES):
        drawn = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
        yield np.bincount(drawn, minlength=len(kinds))[groups].astype(float)
