"""How alike two encoders' decisions are."""

import logging
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ood.probes.similarity import decision_similarity
from ood.report.contests import columns, contests, passing_over
from ood.report.joining import by_episode, by_sample, shared_samples
from ood.results.record import Record, Row

log = logging.getLogger("ood")


def similarities(records: Sequence[Record], problems: list[str] | None = None) -> list[Row]:
    """Agreement, Cohen's kappa and error consistency, in percent, for each contest's pairs."""
    rows = []
    for contest in contests(records):
        first = next(iter(contest.values()))
        for a, b in combinations(contest, 2):
            with passing_over(a, b, first, problems):
                rows += _rows((a, b), contest[a], contest[b], first)
    return rows


def _rows(names: tuple[str, str], a: Record, b: Record, first: Record) -> list[Row]:
    if first.protocol == "episodes":
        joined = by_episode(a, b)
    else:
        joined = by_sample(a, b, *shared_samples(a, b, first))
        sizes = [len(r.arrays["ids"]) for r in (a, b) if r.protocol != "imported"]
        if len(joined[0]) < max(sizes, default=0):
            shared = len(joined[0])
            log.warning("%s and %s are compared on the %d samples that they share.", *names, shared)
    figures = decision_similarity(*joined)
    if first.protocol == "imported":  # no result says what the right answers are
        del figures["error_consistency"]
    return [
        {
            "model_a": names[0],
            "model_b": names[1],
            **columns(first),
            "metric": metric,
            "value": None if np.isnan(value) else float(value),
            "samples": len(joined[0]),
        }
        for metric, value in figures.items()
    ]
