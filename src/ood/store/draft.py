"""A store that is being written: created once, filled a chunk at a time, then sealed."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ood.datasets.samples import Label, names
from ood.digests import checksum, file_checksum, fingerprint
from ood.errors import OodError
from ood.store import arrays, manifest
from ood.store.header import Header, Subject
from ood.store.places import discard as discard
from ood.workspace import Workspace, replacing

_TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class Table:
    """The sample table, as a store keeps it."""

    ids: Sequence[str] | np.ndarray
    labels: Mapping[str, Sequence[Label] | np.ndarray]
    groups: Sequence[str] | np.ndarray
    absent: int = 0
    segments: Sequence[tuple[float, float]] = ()  # for all rows, if any is part of a video


class Receipt(NamedTuple):
    """Proof that a chunk is written, with what the sample table needs to know of its rows."""

    checksum: str
    digests: list[int]
    reasons: list[str]


class Draft:
    def __init__(self, workspace: Workspace, path: Path) -> None:
        self.workspace, self.path = workspace, path
        self.header = manifest.load(path)

    @classmethod
    def create(
        cls, workspace: Workspace, path: Path, subject: Subject, table: Table, **details: Any
    ) -> Self:
        """Lay out a store with no features yet. `details` are the rest of its `Header`."""
        labels = [_label_array(values) for values in table.labels.values()]
        columns = [
            {"name": name, "width": values.shape[1] if values.ndim == 2 else None}
            for name, values in zip(table.labels, labels, strict=True)
        ]
        header = Header(
            **vars(subject), **details, rows=len(table.ids), absent=table.absent, columns=columns
        )
        header.check_limits(subject.title)
        tables = {"ids": np.asarray(table.ids, _TEXT), "groups": np.asarray(table.groups, _TEXT)}
        tables |= {arrays.label_array(place): values for place, values in enumerate(labels)}
        if table.segments:
            header = replace(header, files={arrays.SEGMENTS: ""})
            tables["segments"] = np.array(table.segments)
        scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            (scratch / "receipts").mkdir(parents=True)
            files = _write_metadata(scratch, header) | _write_tables(scratch, header, tables)
            replace(header, files=files).save(scratch)
            manifest.parse((scratch / "zarr.json").read_bytes(), header.title)
            scratch.rename(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return cls(workspace, path)

    @property
    def open(self) -> bool:
        """False once any process has sealed or discarded this draft."""
        return (self.path / "receipts").is_dir()

    def receipt(self, chunk: int) -> Receipt | None:
        try:
            saved = json.loads(self._receipt_file(chunk).read_bytes())
            sound = saved["check"] == fingerprint([chunk, saved["receipt"]])
            return Receipt(*saved["receipt"]) if sound else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def has(self, chunk: int) -> bool:
        """Whether a chunk is written and its bytes are still the ones written."""
        receipt, file = self.receipt(chunk), self.path / arrays.chunk_file(chunk)
        try:
            return receipt is not None and file_checksum(file) == receipt.checksum
        except FileNotFoundError:
            return False

    def write(
        self, chunk: int, features: np.ndarray, digests: Sequence[int], reasons: Sequence[str]
    ) -> None:
        """Add a chunk. Of two processes that offer the same chunk, the first is its writer."""
        with self.workspace.lock():
            if not self.open or self.has(chunk):
                return
            file = self.path / arrays.chunk_file(chunk)
            file.unlink(missing_ok=True)  # Zarr would read a damaged last chunk to update it
            self._features[self.header.span(chunk)] = features
            receipt = Receipt(file_checksum(file), [int(d) for d in digests], list(reasons))
            with replacing(self._receipt_file(chunk)) as scratch:
                saved = {"receipt": receipt, "check": fingerprint([chunk, receipt])}
                scratch.write_text(json.dumps(saved), encoding="utf-8")

    def forget_skipped(self) -> None:
        """Have the chunks with unreadable samples written again."""
        with self.workspace.lock():
            for chunk in range(self.header.chunks):
                if (receipt := self.receipt(chunk)) and any(receipt.reasons):
                    self._receipt_file(chunk).unlink()

    def prepare(self) -> Header | None:
        """Complete the sample table and give the finished header; None while chunks are missing."""
        header, files = self.header, dict(self.header.files)
        digests = np.zeros(header.rows, "<u8")
        reasons = np.zeros(header.rows, _TEXT)
        for chunk in range(header.chunks):
            if (receipt := self.receipt(chunk)) is None:
                return None
            files[arrays.chunk_file(chunk)] = receipt.checksum
            digests[header.span(chunk)] = receipt.digests
            reasons[header.span(chunk)] = receipt.reasons
        lost = reasons != ""
        header = replace(header, files=files, skipped=int(lost.sum()))
        self._refuse_collapse(header, ~lost, digests)
        status = np.where(lost, arrays.UNREADABLE, arrays.READABLE).astype("u1")
        tables = {"digests": digests, "status": status, "reasons": reasons}
        files |= _write_metadata(self.path, header) | _write_tables(self.path, header, tables)
        header = replace(header, files=dict(sorted(files.items())))
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return replace(header, revision=manifest.revision_of(header), finished=now)

    def seal(self, header: Header) -> None:
        """Write the completion record. From here on the store's content never changes."""
        for leftover in self.path.rglob("*.partial"):
            leftover.unlink()
        header.save(self.path)
        shutil.rmtree(self.path / "receipts")

    def share_files(self, header: Header, other: Path) -> None:
        """Let chunks that equal those of an earlier revision take no room of their own."""
        for name in map(arrays.chunk_file, range(header.chunks)):
            with suppress(OSError):  # such as a file system without hard links
                if file_checksum(other / name) == header.files[name]:
                    with replacing(self.path / name) as scratch:
                        os.link(other / name, scratch)

    def _refuse_collapse(self, header: Header, readable: np.ndarray, digests: np.ndarray) -> None:
        if not readable.any():
            raise OodError(f"{header.title}: no sample could be read.")
        first = None
        for chunk in range(header.chunks):
            block = arrays.read_chunk(
                self.path, header, chunk, header.files[arrays.chunk_file(chunk)]
            )
            block = block[np.flatnonzero(readable[header.span(chunk)])]
            if len(block):
                first = block[0] if first is None else first
                if np.abs(block - first).max() > 1e-5 * np.abs(first).max():
                    return
        if len(np.unique(digests[readable])) > 1 or (header.precision is None and header.rows > 1):
            discard(self.path)
            raise OodError(
                f"{header.title}: the features have collapsed; every sample has the same vector. "
                "Check the weights, the layer and the files."
            )

    def _receipt_file(self, chunk: int) -> Path:
        return self.path / "receipts" / f"{chunk}.json"

    @cached_property
    def _features(self) -> Any:
        return arrays.writable(self.path, self.header, "features")


def _label_array(labels: Sequence[Label] | np.ndarray) -> np.ndarray:
    if all(isinstance(label, str) for label in labels):
        return np.asarray(labels, _TEXT)
    rows = [names(label) for label in labels]
    width = max(map(len, rows)) or 1
    return np.asarray([[*row, *[""] * (width - len(row))] for row in rows], _TEXT)


def _write_metadata(store: Path, header: Header) -> dict[str, str]:
    files = {}
    for name in arrays.array_names(header):
        text = arrays.metadata(header, name)
        with replacing(store / name / "zarr.json") as scratch:
            scratch.write_bytes(text)
        files[f"{name}/zarr.json"] = checksum(text)
    return files


def _write_tables(store: Path, header: Header, tables: dict[str, np.ndarray]) -> dict[str, str]:
    written = [arrays.write_table(store, header, name, tables[name]) for name in tables]
    return {file: file_checksum(store / file) for file in written}
