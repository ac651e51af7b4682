"""The datasets that `ood` knows by name."""

import json
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from ood.datasets.samples import Media


@dataclass(frozen=True)
class Entry:
    """One table of `datasets.toml`."""

    name: str
    title: str
    media: Media
    reader: str  # `module.function` under `ood.datasets.readers`
    page: str
    licence: str
    layout: str
    splits: dict[str, int]  # what is extracted by default, and its size in a complete copy
    others: dict[str, int] = field(default_factory=dict)  # further splits; 0 is an unknown size
    # By split, the size of every class, or of each one in the order of `classes`.
    per_class: dict[str, int | list[int]] = field(default_factory=dict)
    beside: str = ""  # the annotations' folder, which may be next to the root
    groups: str = ""
    source: str = ""  # the dataset that this is a subset of
    columns: list[str] = field(default_factory=lambda: ["label"])

    @property
    def classes(self) -> list[str]:
        """The official class names; of `mit`, only those that benchmarks use."""
        return class_lists().get(self.name, [])

    def classes_of(self, split: str) -> list[str]:
        return class_lists().get(f"{self.name}_{split}", self.classes)

    def published(self, split: str) -> dict[str | None, int]:
        """The sizes that are known of a complete split: by class, and under None in all."""
        whole = sum(self.splits.values()) if all(self.splits.values()) else 0
        total = {"all": whole, **self.splits, **self.others}[split]
        sizes = self.per_class.get(split, [])
        classes = self.classes_of(split) if sizes else []
        sizes = [sizes] * len(classes) if isinstance(sizes, int) else sizes
        return {
            name: size for name, size in [(None, total), *zip(classes, sizes, strict=True)] if size
        }


def catalog_text(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


@cache
def class_lists() -> dict[str, Any]:
    """Lists of class names, and mappings from a shared name to a dataset's own names."""
    return json.loads(catalog_text("classes.json"))


@cache
def datasets() -> dict[str, Entry]:
    tables = tomllib.loads(catalog_text("datasets.toml"))
    return {name: Entry(name, **table) for name, table in tables.items()}
