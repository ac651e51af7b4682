"""What a store says about itself: the `ood` attribute of its root `zarr.json`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ood.digests import fingerprint
from ood.errors import OodError
from ood.workspace import replacing, slug

FORMAT_VERSION = 1
LIMITS = {
    "samples": 100_000_000,
    "views": 1_000,
    "dim": 1 << 18,
    "chunks": 1_000_000,
    "bytes in a chunk": 1 << 30,
    "bytes of features": 1 << 42,
    "bytes in a text column": 1 << 31,
    "characters in a padded column": 1 << 31,
    "bytes in the header": 1 << 27,
    "label columns": 64,
    "labels in a row": 1_000,
    "characters in a name": 4_096,
}


def within_limit(what: str, size: object, where: object) -> None:
    if type(size) is not int or not 0 <= size <= LIMITS[what]:
        raise OodError(f"{where} has {size!s:.40} {what}; a store holds at most {LIMITS[what]:,}.")


def stem(folder: str) -> str:
    """The part of a store's folder name that its revisions share."""
    return folder.rpartition("--")[0]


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
    # The completion record, which is written after every other file.
    revision: str | None = None
    skipped: int = 0
    finished: str | None = None
    # Its history, which may still grow: see `lineage`.
    edition: int = 0
    supersedes: dict[str, int] = field(default_factory=dict)  # revision -> edition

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
        within_limit("chunks", self.chunks, where)
        within_limit("bytes of features", 4 * self.rows * self.views * self.dim, where)

    def encode(self) -> bytes:
        """The root `zarr.json`; `manifest.parse` reads it."""
        record = vars(self)
        attributes = {"ood": record, "checksum": fingerprint(record)}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        return json.dumps(group, indent=1).encode()

    def save(self, store: Path) -> None:
        with replacing(store / "zarr.json") as scratch:
            scratch.write_bytes(self.encode())
