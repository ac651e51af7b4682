"""The two papers' statistics of scores. docs/compare.md defines them. None has an interval."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from ood.report.contests import columns, repeated_contests
from ood.report.published import SPEED, Score
from ood.report.scores import experiments
from ood.results.record import Record, Row

FULL_RESOLUTION = 112
_PROTOCOLS = ("", "linear", "finetune")  # what a table has in place of a classifier


def adjusted(scores: Sequence[Score]) -> list[Row]:
    """How much better a is than b out of distribution, beyond what its InD lead explains."""
    rows = []
    for rivals in experiments([score for score in scores if score.ind is not None]):
        x, y = np.array([[score.ind, score.value] for score in rivals], float).T
        x -= x.mean()
        fitted = float(x @ y / (x @ x)) if np.ptp(x) > 1e-9 else 0.0
        slope = min(max(fitted, 0.0), 1.0)
        for (a, ours), (b, theirs) in permutations(zip(rivals, y - slope * x, strict=True), 2):
            value = float(ours - theirs) - 1.96 * a.se
            rows.append(
                _row(a, "adjusted_ood_difference", value, model_b=b.model, classifier=a.classifier)
                | {"of": a.metric, "slope": slope, "fitted_slope": fitted, "models": len(rivals)}
                | {"se": a.se, "repeats": a.repeats, "more_robust": value > 1e-9}
            )
    return rows


def overview(scores: Sequence[Score]) -> list[Row]:
    """Each score as a share of its experiment's best, averaged within a group of experiments."""
    finetuned = {score.task for score in scores if score.classifier == "finetune"}
    counted = [
        score
        for score in scores
        if score.metric != SPEED
        and not (  # as the paper does
            "open-set" in score.groups and score.classifier == "linear" and score.task in finetuned
        )
    ]
    shares: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    sizes: dict[str, int] = defaultdict(int)
    for rivals in experiments(counted):
        if len(rivals) > 1 and (best := max(score.value for score in rivals)) > 0:
            for group in dict.fromkeys(group for score in rivals for group in score.groups):
                sizes[group] += 1
                for score in rivals:
                    shares[group][score.model].append(score.value / best)
    return [
        {"model_a": model, "model_b": None, "dataset": group, "split": None, "metric": "overview"}
        | {"value": float(np.mean(values)), "experiments": len(values), "of": sizes[group]}
        for group, models in shares.items()
        for model, values in models.items()
    ]


def classifier_statistics(scores: Sequence[Score]) -> list[Row]:
    """C.V, capability and z-score, among the encoders that met the same classifiers on a task."""
    own: dict[Any, dict[str, Score]] = defaultdict(dict)
    for score in scores:
        if score.metric != SPEED and score.ind is None and score.classifier not in _PROTOCOLS:
            own[score.task, score.metric, score.model][score.classifier] = score
    blocks = defaultdict(list)
    for (task, metric, _), met in own.items():
        if len(met) > 1:
            blocks[task, metric, frozenset(met)].append(met)
    rows = []
    for block in blocks.values():
        names = list(block[0])
        shared = {"classifiers": names, "models": len(block)}
        values = np.array([[met[name].value for name in names] for met in block])
        for met, line in zip(block, values, strict=True):
            rows.append(_row(met[names[0]], "cv", _ratio(line.std(), line.mean()), **shared))
        capabilities = values.mean(axis=0) - values.mean()
        for name, capability in zip(names, capabilities.tolist(), strict=True):
            figures = {"capability": capability, "z": _ratio(capability, capabilities.std())}
            rows += [
                _row(block[0][name], metric, value, model_a=None, classifier=name, **shared)
                for metric, value in figures.items()
            ]
    return rows + [
        _row(one, SPEED, one.value, classifier=one.classifier, timed_with=list(one.timed_with))
        | {"source": one.source}
        for one in scores
        if one.metric == SPEED
    ]


def resolution_robustness(records: Sequence[Record]) -> list[Row]:
    """1 - (accuracy at 112 pixels - accuracy at N) / 100, which may exceed 1."""
    curves: dict[Any, dict[int, Row]] = defaultdict(dict)
    for contest in repeated_contests([r for r in records if r.protocol != "imported"]):
        for model, repeats in contest.items():
            asked = columns(repeats[0])
            name, _, size = asked.pop("perturbation", "").partition(":")
            if name == "resolution" and repeats[0].rows[0]["metric"] == "accuracy":
                asked.pop("seed", None)
                accuracy = float(np.mean([record.rows[0]["value"] for record in repeats]))
                row = {"model_a": model, "model_b": None, **asked}
                curves[repr(sorted(row.items()))][int(size)] = row | {"accuracy": accuracy}
    return [
        row
        | {"metric": "resolution_robustness", "resolution": size}
        | {"value": 1 - (curve[FULL_RESOLUTION]["accuracy"] - row["accuracy"]) / 100}
        for curve in curves.values()
        if FULL_RESOLUTION in curve
        for size, row in sorted(curve.items(), reverse=True)
    ]


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below > 1e-9 else None


def _row(score: Score, metric: str, value: float | None, **more: Any) -> Row:
    names = {"model_a": score.model or None, "model_b": None}
    return (
        names
        | {"dataset": score.task, "split": score.split, "metric": metric, "value": value}
        | more
    )
