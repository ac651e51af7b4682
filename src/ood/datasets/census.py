"""Counting what a copy of a dataset holds."""

from collections import Counter
from typing import Any

from ood.datasets.samples import Samples, names


def census(samples: Samples) -> list[dict[str, Any]]:
    """A row for the whole split, whose `class` is None, and then one for each class.

    `expected` is the published size; else what the dataset's own list names; else None.
    """
    found, absent = (
        Counter([None] * len(rows) + [name for row in rows for name in names(row.labels[0])])
        for rows in (samples.rows, samples.absent)
    )
    expected = dict(found + absent if samples.listed else {}) | samples.published
    classes = (samples.subset or {}).get(samples.columns[0]) or {*found, *absent, *expected}
    return [
        {"dataset": samples.dataset, "split": samples.split, "class": name}
        | {"found": found[name], "expected": expected.get(name)}
        for name in (None, *sorted(filter(None, classes)))
    ]
