"""What a store says about itself: the `ood` attribute of its root `zarr.json`."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from ood.digests import fingerprint
from ood.errors import DamagedError, OodError
from ood.workspace import replacing, slug

FORMAT_VERSION = 1
LIMITS = {
    "samples": 100_000_000,
    "views": 1_000,
    "dim": 1 << 18,
    "bytes in a chunk": 1 << 30,
    "bytes in the header": 1 << 27,
    "label columns": 64,
    "labels in a row": 1_000,
    "characters in a name": 4_096,
}


def within_limit(what: str, size: object, where: object) -> None:
    if type(size) is not int or not 0 <= size <= LIMITS[what]:
        raise OodError(f"{where} has {size} {what}; a store holds at most {LIMITS[what]:,}.")


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Which features a store holds. Revisions of one store share their subject."""

    model: str  # as the user called it
    model_id: str  # the same for an alias and what it stands for
    dataset: str
    split: str
    source: str  # ids and groups are comparable between stores of one source
    generated_ids: bool = False  # row numbers, which say nothing about any other store's rows
    subset: dict[str, list[str]] | None = None  # by label column, the names that were kept
    recipe: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.recipe)

    @property
    def key(self) -> str:
        return fingerprint([self.recipe, self.model_id, self.dataset, self.split, self.subset])

    @property
    def title(self) -> str:
        split = "" if self.split == "all" else f":{self.split}"
        return f"{self.model} on {self.dataset}{split}"

    def folder(self, digest: str) -> str:
        return f"{slug(self.model, self.dataset, self.split)}--{digest[:12]}.zarr"


@dataclass(frozen=True, kw_only=True)
class Header(Subject):
    format_version: int = FORMAT_VERSION
    precision: str | None
    made_with: dict[str, str]  # the device and library versions
    rows: int
    views: int
    dim: int
    chunk_rows: int
    absent: int
    columns: list[dict[str, Any]]  # each label column's name, and its width if multi-label
    files: dict[str, str] = field(default_factory=dict)  # path -> checksum
    # The completion record: set by the last write that a store ever gets.
    revision: str | None = None
    skipped: int = 0
    finished: str | None = None
    supersedes: list[str] = field(default_factory=list)  # folder names

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))

    def check_limits(self, where: object) -> None:
        within_limit("samples", self.rows, where)
        within_limit("views", self.views, where)
        within_limit("dim", self.dim, where)
        within_limit("samples", self.chunk_rows, where)
        within_limit("bytes in a chunk", 4 * self.chunk_rows * self.views * self.dim, where)
        within_limit("label columns", len(self.columns), where)
        for column in self.columns:
            within_limit("labels in a row", column["width"] or 0, where)
        if not min(self.rows, self.views, self.dim, self.chunk_rows, len(self.columns)):
            raise OodError(f"{where} is empty.")

    def save(self, store: Path) -> None:
        record = vars(self)
        attributes = {"ood": record, "checksum": fingerprint(record)}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        with replacing(store / "zarr.json") as scratch:
            scratch.write_text(json.dumps(group, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, store: Path) -> Self:
        file = store / "zarr.json"
        if not file.is_file():
            raise DamagedError(f"{store} is not a store, or has lost its zarr.json.")
        within_limit("bytes in the header", file.stat().st_size, store)
        return cls.parse(file.read_bytes(), store)

    @classmethod
    def parse(cls, text: bytes, where: object) -> Self:
        try:
            attributes = json.loads(text)["attributes"]
            record = attributes["ood"]
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise OodError(
                    f"{where} has store format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade ood to open it."
                )
            if fingerprint(record) != attributes["checksum"]:
                raise DamagedError(f"{where} is damaged: zarr.json does not match its checksum.")
            header = cls(**{item.name: record[item.name] for item in fields(cls)})
            header.check_limits(where)
        except OodError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError):
            raise DamagedError(f"{where} is damaged or not an ood store: bad zarr.json.") from None
        return header
