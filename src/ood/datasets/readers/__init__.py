"""Readers of official layouts. Each takes a `Tree` and its catalogue `Entry` and gives `Splits`."""

import re

from ood.datasets.catalog import Entry


def class_key(name: str) -> str:
    """`shooting goal (soccer)` and `Shooting_goal_-soccer-` are one class."""
    return re.sub(r"[\W_]+", "", name).casefold()


def spellings(entry: Entry) -> dict[str, str]:
    """The official spelling of each of a dataset's classes, by `class_key`."""
    return {class_key(name): name for name in entry.classes}
