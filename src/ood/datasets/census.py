"""Counting what a copy of a dataset holds."""

from collections import Counter
from operator import attrgetter
from typing import Any

from ood.datasets.samples import Sample, Samples, names


def census(samples: Samples) -> list[dict[str, Any]]:
    """A row for the whole split, whose `class` is None, and then one for each class.

    `expected` is the published size; else what the dataset's own list names; else None.
    """
    found, absent = _counts(samples.rows), _counts(samples.absent)
    expected = dict(found + absent if samples.listed else {}) | samples.published
    classes = (samples.subset or {}).get(samples.columns[0]) or {*found, *absent, *expected}
    return [
        {"dataset": samples.dataset, "split": samples.split, "class": name}
        | {"found": found[name], "expected": expected.get(name)}
        for name in (None, *sorted(filter(None, classes)))
    ]


def _counts(rows: list[Sample]) -> Counter[str | None]:
    counts: Counter[str | None] = Counter({None: len(rows)})
    for labels, count in Counter(map(attrgetter("labels"), rows)).items():
        counts.update(dict.fromkeys(names(labels[0]), count))
    return counts
