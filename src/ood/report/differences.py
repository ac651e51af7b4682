"""Paired differences between encoders, and which of them cannot be told from the best."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from ood.errors import some
from ood.probes import detection, metrics
from ood.probes.overlap import Overlap
from ood.probes.paired import Mean, group_codes, holm, mean_and_influence, over_groups
from ood.report.contests import Unmatched, columns, passing_over, repeated_contests
from ood.report.joining import by_sample, positions, require_same_episodes, shared_samples
from ood.results.record import Record, Row

LEVEL = 0.05
STANDING = (
    "An encoder cannot be told from the best if their paired test has p ≥ 0.05, Holm-corrected "
    "over all pairs of encoders with the same data and classifier."
)
_EPISODES = "the choice of samples, as queries and as support, and of episodes; classes are fixed"
_SAMPLES = "the choice of test groups; the fitted probes are fixed"
_SEEDS = "the choice of test groups, and the spread over seeds"

# Metrics of scores: from a result's arrays at some rows, their value and each row's influence.
_Influence = Callable[[Mapping[str, np.ndarray], np.ndarray, np.ndarray], tuple[float, np.ndarray]]
_OF_SCORES: dict[str, _Influence] = {
    "map": lambda a, at, groups: metrics.average_precision(a["scores"][at], a["truth"][at], groups),
    "auroc": lambda a, at, _: detection.auroc(a["scores"][at], a["unknown"][at]),
}


class _Paired(NamedTuple):
    a: float
    b: float
    gap: Mean
    samples: int
    unshared: int = 0  # samples of the test set that one of the two lacks


def differences(records: Sequence[Record], problems: list[str] | None = None) -> list[Row]:
    """A row for each pair of encoders in each contest: the first's figure less the second's."""
    return [row for contest in repeated_contests(records) for row in _family(contest, problems)]


def ranking(records: Sequence[Record]) -> dict[str, Row]:
    """By `Record.key`, the standing of its encoder. Repeats over seeds share theirs."""
    ranked = {}
    for contest in repeated_contests([r for r in records if r.protocol != "imported"]):
        figures = {
            name: float(np.mean(values))
            for name, repeats in contest.items()
            if None not in (values := [record.rows[0]["value"] for record in repeats])
        }
        if len(figures) > 1:
            for name, row in standings(figures, _family(contest, None)).items():
                for record in contest[name]:
                    ranked[record.key] = row | {"metric": record.rows[0]["metric"]}
    return ranked


def standings(figures: Mapping[str, float], family: Sequence[Row]) -> dict[str, Row]:
    """Each encoder is the `best`, `tied` with it, `worse`, or `untested` against it."""
    best = max(figures, key=figures.__getitem__)
    found = {}
    for name, value in figures.items():
        test = next((r for r in family if {r["model_a"], r["model_b"]} == {name, best}), {})
        if value >= figures[best] - 1e-9:
            standing = "best"
        elif test.get("p_holm") is None:
            standing = "untested"
        else:
            behind = (test["value"] > 0) == (test["model_a"] == best)
            standing = "worse" if test["distinct"] and behind else "tied"
        found[name] = {"model": name, "value": value, "standing": standing, "best": best}
        found[name]["p_holm"] = test.get("p_holm")
    return found


def _family(contest: Mapping[str, list[Record]], problems: list[str] | None) -> list[Row]:
    first = next(iter(contest.values()))[0]
    metric = first.rows[0]["metric"] if first.rows else None
    if metric != "accuracy" and metric not in _OF_SCORES:
        return []
    rows: list[Row] = []
    overlaps: dict[int, Overlap] = {}
    for a, b in combinations(contest, 2):
        runs = [pair for pair in product(contest[a], contest[b]) if _can_pair(*pair, metric)]
        with passing_over(a, b, first, problems):
            seeds = [{one.settings.get("seed") for one in contest[name]} for name in (a, b)]
            if not runs and None not in seeds[0] | seeds[1]:
                raise Unmatched(
                    f"they were probed with different settings (seed {some(seeds[0])} against "
                    f"{some(seeds[1])}). Probe both with the same --seed."
                )
            if runs:
                paired = [_paired(*pair, first, overlaps) for pair in runs]
                row = {
                    "model_a": a,
                    "model_b": b,
                    **columns(runs[0][0] if runs[0][0].rows else first),
                }
                if len({record.settings.get("seed") for record, _ in runs}) > 1:
                    del row["seed"]
                rows.append(row | {"metric": f"{metric}_difference"} | _pooled(runs, paired))
    rows = [row for row in rows if np.isfinite(row["value"])]
    p = np.array([row["p"] for row in rows])
    for row, adjusted in zip(rows, holm(p), strict=True):
        row |= {"p_holm": float(adjusted), "distinct": bool(adjusted < LEVEL)}
        row["family"] = int(np.isfinite(p).sum())
        row |= {key: None for key in ("ci95", "p", "p_holm") if np.isnan(row[key])}
    return rows


def _can_pair(a: Record, b: Record, metric: str) -> bool:
    if "imported" in (a.protocol, b.protocol):
        return metric == "accuracy"  # imported predictions have no scores
    return a.settings.get("seed") == b.settings.get("seed")


def _paired(a: Record, b: Record, first: Record, overlaps: dict[int, Overlap]) -> _Paired:
    if first.protocol == "episodes":
        require_same_episodes(a, b)
        ours, theirs = (r.arrays["predictions"] == r.arrays["truth"] for r in (a, b))
        if id(a) not in overlaps:
            overlaps[id(a)] = Overlap(a.arrays)
        gap = overlaps[id(a)].mean(ours.astype(np.int8) - theirs)
        return _Paired(ours.mean(), theirs.mean(), gap, ours.size)
    ids, judge = shared_samples(a, b, first)
    *decisions, truth = by_sample(a, b, ids, judge)
    groups = group_codes(judge.arrays["groups"][positions(judge, ids)])
    if of_scores := _OF_SCORES.get(first.rows[0]["metric"]):
        (x, by_x), (y, by_y) = (of_scores(r.arrays, positions(r, ids), groups) for r in (a, b))
    else:
        (x, by_x), (y, by_y) = (mean_and_influence(1.0 * (one == truth)) for one in decisions)
    most = max(len(r.arrays["ids"]) for r in (a, b, judge) if "truth" in r.arrays)
    return _Paired(x, y, over_groups(x - y, by_x - by_y, groups), len(ids), most - len(ids))


def _pooled(runs: Sequence[tuple[Record, Record]], paired: Sequence[_Paired]) -> dict[str, Any]:
    """Repeats meet the same samples, so their errors do not average out: the mean error is kept.

    An episode's error holds its seed's part already. For other probes the seeds' is added.
    """
    sides = [
        {id(pair[side]): one[side] for pair, one in zip(runs, paired, strict=True)}
        for side in (0, 1)
    ]
    variance = np.mean([one.gap.error for one in paired]) ** 2
    covers = _EPISODES if runs[0][0].protocol == "episodes" else _SAMPLES
    for figures in sides:
        if covers != _EPISODES and len(figures) > 1:
            variance += np.var(list(figures.values()), ddof=1) / len(figures)
            covers = _SEEDS
    value = float(np.mean([one.gap.value for one in paired]))
    gap = Mean(value, float(np.sqrt(variance)), min(one.gap.freedom for one in paired))
    return {
        "value": 100 * value,
        "ci95": 100 * gap.half_width,
        "p": gap.p,
        "value_a": 100 * float(np.mean([one.a for one in paired])),
        "value_b": 100 * float(np.mean([one.b for one in paired])),
        "samples": min(one.samples for one in paired),
        "unshared": max(one.unshared for one in paired),
        "repeats": max(map(len, sides)),
        "covers": covers,
    }
