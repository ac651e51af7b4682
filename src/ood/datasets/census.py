"""Counting what a copy of a dataset holds."""

from collections import Counter
from typing import Any

from ood.datasets.samples import Samples, names


def census(samples: Samples) -> list[dict[str, Any]]:
    """A row for the whole split, whose `class` is None, and then one for each class."""
    found, absent = (
        Counter(name for row in rows for name in names(row.labels[0]))
        for rows in (samples.rows, samples.absent)
    )
    listed = len(samples.rows) + len(samples.absent) == samples.expected
    counts: list[tuple[str | None, int, int | None]] = [(None, len(samples.rows), samples.expected)]
    for name in sorted(found | absent):
        counts.append((name, found[name], found[name] + absent[name] if listed else None))
    return [
        {"dataset": samples.dataset, "split": samples.split, "class": name}
        | {"found": count, "expected": expected}
        for name, count, expected in counts
    ]
