"""The two papers' statistics of scores. docs/compare.md defines them. None has an interval."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from ood.errors import some
from ood.report.contests import columns, repeated_contests
from ood.report.naming import metric_name, unique, with_commas
from ood.report.published import SPEED, Score
from ood.report.scores import experiments
from ood.results.record import Record, Row

log = logging.getLogger("ood")

FULL_RESOLUTION = 112
_PROTOCOLS = ("", "linear", "finetune")  # what a table has in place of a classifier


def adjusted(scores: Sequence[Score]) -> list[Row]:
    """How much better a is than b out of distribution, beyond what its InD lead explains."""
    rows = []
    for ind_set, rivals in _shifts(scores):
        x, y = np.array([[score.merit(score.ind), score.merit()] for score in rivals], float).T
        x -= x.mean()
        fitted = float(x @ y / (x @ x)) if np.ptp(x) > 1e-9 else 0.0
        slope = min(max(fitted, 0.0), 1.0)
        for (a, ours), (b, theirs) in permutations(zip(rivals, y - slope * x, strict=True), 2):
            value = float(ours - theirs) - 1.96 * a.se
            rows.append(
                _row(a, "adjusted_ood_difference", value, model_b=b.model, classifier=a.classifier)
                | {"of": a.metric, "slope": slope, "fitted_slope": fitted, "models": len(rivals)}
                | {"ind_set": ind_set}
                | {"se": a.se, "repeats": a.repeats, "more_robust": value > 1e-9}
            )
    return rows


def _shifts(scores: Sequence[Score]) -> Iterator[tuple[str | None, list[Score]]]:
    """The experiments, divided by InD set. A table names none, so its scores join each."""
    for rivals in experiments([score for score in scores if score.ind is not None]):
        sets = unique(score.ind_set for score in rivals if score.ind_set)
        if len(sets) > 1:
            log.warning(
                "%s: the encoders were probed with different InD sets (%s), and are kept apart.",
                rivals[0].task,
                some(sets),
            )
        for name in [*sets] if sets else (None,):
            yield name, [score for score in rivals if score.ind_set in (name, None)]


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
    met = [r for r in experiments(counted) if len(r) > 1 and max(s.merit() for s in r) > 0]
    rows = []
    for name, column in _columns(met):
        shares = defaultdict(list)
        for rivals in column:
            best = max(score.merit() for score in rivals)
            for score in rivals:
                shares[score.model].append(score.merit() / best)
        metrics = unique(rivals[0].metric for rivals in column)
        rows += [
            {
                "model_a": model,
                "model_b": None,
                "dataset": name,
                "split": None,
                "metric": "overview",
            }
            | {"value": float(np.mean(values)), "experiments": len(values), "of": len(column)}
            | {"metrics": metrics}
            for model, values in shares.items()
        ]
    return rows


def _columns(met: list[list[Score]]) -> Iterator[tuple[str, list[list[Score]]]]:
    """Each group's experiments, kept apart where their shares are not on one scale."""
    groups = defaultdict(list)
    for rivals in met:
        for group in unique(group for score in rivals for group in score.groups):
            groups[with_commas(group, "transductive" * rivals[0].transductive)].append(rivals)
    columns = defaultdict(list)
    for group, members in groups.items():
        several = _several_metrics([rivals[0] for rivals in members])
        for rivals in members:
            columns[with_commas(group, metric_name(vars(rivals[0])) * several)].append(rivals)
    for name, members in columns.items():
        parts = _connected(members)
        if len(parts) == 1:
            yield name, members
            continue
        log.warning("%s: some models share no experiment, so they are in separate columns.", name)
        sources = [some(unique(s.source or "yours" for r in part for s in r)) for part in parts]
        for place, (source, part) in enumerate(zip(sources, parts, strict=True), 1):
            yield f"{name} ({source if sources.count(source) == 1 else place})", part


def _several_metrics(scores: Sequence[Score]) -> bool:
    """Whether a task is scored in more than one."""
    return len({(s.task, s.metric) for s in scores}) > len({s.task for s in scores})


def _connected(met: list[list[Score]]) -> list[list[list[Score]]]:
    """The experiments, in parts that have no model in common."""
    parts: list[list[list[Score]]] = []
    for rivals in met:
        models = {score.model for score in rivals}
        near = [part for part in parts if any(s.model in models for one in part for s in one)]
        parts = [part for part in parts if part not in near]
        parts.append([*(one for part in near for one in part), rivals])
    return parts


def classifier_statistics(scores: Sequence[Score]) -> list[Row]:
    """C.V, capability and z-score, among the encoders that met the same classifiers on a task.

    Transductive classifiers are set only against each other.
    """
    own: dict[Any, dict[str, Score]] = defaultdict(dict)
    for score in scores:
        if score.metric != SPEED and score.classifier not in _PROTOCOLS:
            own[score.task, score.metric, score.transductive, score.model][score.classifier] = score
    blocks = defaultdict(list)
    for (task, metric, *_), met in own.items():
        if len(met) > 1:
            blocks[task, metric, frozenset(met)].append(met)
    rows = []
    firsts = [next(iter(block[0].values())) for block in blocks.values()]
    for first, block in zip(firsts, blocks.values(), strict=True):
        names = list(block[0])
        several = _several_metrics([score for score in firsts if score.task == first.task])
        task = with_commas(first.task, metric_name(vars(first)) * several)
        shared = {"dataset": task, "classifiers": names, "models": len(block)}
        values = np.array([[met[name].merit() for name in names] for met in block])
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
