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
    source: str = ""  # the dataset that this is a subset of
    columns: list[str] = field(default_factory=lambda: ["label"])
    options: dict[str, Any] = field(default_factory=dict)  # for the reader

    @property
    def classes(self) -> list[str]:
        """The official class names; empty where they come with the download."""
        return class_lists().get(self.name, [])


def catalog_text(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


@cache
def class_lists() -> dict[str, list[str]]:
    return json.loads(catalog_text("classes.json"))


@cache
def datasets() -> dict[str, Entry]:
    tables = tomllib.loads(catalog_text("datasets.toml"))
    return {name: Entry(name, **table) for name, table in tables.items()}
