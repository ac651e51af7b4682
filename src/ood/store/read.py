"""A store, opened for reading."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ood.datasets.samples import WHOLE
from ood.digests import file_checksum
from ood.errors import OodError, unknown
from ood.store import arrays, manifest
from ood.store.header import Header

T = TypeVar("T")
R = TypeVar("R")
_READERS = 4


class Store:
    """One encoder's features for one split of a dataset.

    `features`, `ids`, `labels` and `groups` hold the samples that could be read, in the same
    order; `skipped` lists the others. Every byte is checked against the manifest as it is read.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._describe(manifest.load(path))

    def _describe(self, header: Header) -> None:
        self.header = header
        self.model, self.dataset, self.split = header.model, header.dataset, header.split
        self.recipe, self.precision = header.recipe, header.precision
        self.views, self.dim = header.views, header.dim
        self.revision, self.complete = header.revision, header.revision is not None
        self.columns: list[str] = [column["name"] for column in header.columns]

    def __len__(self) -> int:
        return self.header.rows - self.header.skipped

    def __repr__(self) -> str:
        return f"<Store {self.id}: {self.header.title}, {len(self)} x {self.views} x {self.dim}>"

    @property
    def id(self) -> str:
        """The short name that `ood ls` shows and `--store` takes."""
        return self.revision[:8] if self.revision else short_id(self.header, self.path.name)

    @cached_property
    def features(self) -> np.ndarray:
        """(samples, views, dim), float32, as the encoder gave them."""
        return self.read()

    @cached_property
    def ids(self) -> np.ndarray:
        return self._column("ids")

    @cached_property
    def labels(self) -> np.ndarray:
        """Class names: (samples,), or (samples, most labels) padded with "" if multi-label."""
        return self._column("labels")

    @cached_property
    def groups(self) -> np.ndarray:
        """What must not straddle a split; "" for a sample that stands alone."""
        return self._column("groups")

    @cached_property
    def digests(self) -> np.ndarray:
        """A 64-bit digest of each sample's content."""
        return self._column("digests")

    @cached_property
    def segments(self) -> np.ndarray:
        """Each sample's start and end in its file, in seconds: 0 and infinity for all of it."""
        if arrays.SEGMENTS in self.header.files:
            return self._column("segments")
        return np.broadcast_to(WHOLE, (len(self), 2))

    @cached_property
    def skipped(self) -> dict[str, str]:
        """The reason that each unreadable sample was left out, by id."""
        lost = ~self._readable
        if not lost.any():
            return {}
        ids, reasons = (self._table(name)[lost].tolist() for name in ("ids", "reasons"))
        return dict(zip(ids, reasons, strict=True))

    def label_column(self, name: str | None) -> np.ndarray:
        """The labels of the column `name`; those of the first column by default."""
        if name is None:
            return self.labels
        if name not in self.columns:
            raise unknown(f"label column of {self.dataset}", name, self.columns)
        return self._column(arrays.label_array(self.columns.index(name)))

    def read(self, keep: np.ndarray | None = None, *, average: bool = False) -> np.ndarray:
        """The features of the samples where the mask `keep` is true, in no more memory than theirs.

        With `average`, each sample's views are averaged, to give (samples, dim).
        """
        header, wanted = self.header, self._readable.copy()
        if keep is not None:
            if (keep := np.asarray(keep)).dtype != bool or keep.shape != (len(self),):
                raise OodError(
                    f"read takes a mask: True or False for each of {len(self):,} samples."
                )
            wanted[self._readable] = keep
        before = np.concatenate([[0], np.cumsum(wanted)])
        try:
            out = np.empty((before[-1], 1 if average else self.views, self.dim), "<f4")
        except MemoryError:
            raise OodError(f"{self.path} does not fit in this machine's memory.") from None

        def read_chunk(chunk: int) -> None:
            span = header.span(chunk)
            place = out[before[span.start] : before[span.stop]]
            expected = header.files.get(arrays.chunk_file(chunk))
            if place.shape[:2] == (header.chunk_rows, self.views):
                arrays.read_chunk(self.path, header, chunk, expected, place)
            elif len(place):
                block = arrays.read_chunk(self.path, header, chunk, expected)
                block = block[np.flatnonzero(wanted[span])]
                place[...] = block.mean(axis=1, keepdims=True) if average else block
            self._require_finite(place, chunk)

        in_parallel(read_chunk, range(header.chunks), _READERS)
        return out[:, 0] if average else out

    def blocks(self) -> Iterator[np.ndarray]:
        """`features` in order, a chunk at a time, for a store that does not fit in memory."""
        header, readable = self.header, self._readable
        for chunk in range(header.chunks):
            expected = header.files[arrays.chunk_file(chunk)]
            block = arrays.read_chunk(self.path, header, chunk, expected)
            if len(block := block[np.flatnonzero(readable[header.span(chunk)])]):
                self._require_finite(block, chunk)
                yield block

    def _require_finite(self, block: np.ndarray, chunk: int) -> None:
        # A sum is quicker to take, and is finite unless a term is not or it overflows.
        if not (np.isfinite(np.einsum("ijk->", block)) or np.isfinite(block).all()):
            raise arrays.damaged(self.path, arrays.chunk_file(chunk), "holds NaN or infinity")

    def damage(self) -> list[str]:
        """Each file that is missing or altered. An empty list means that the store is sound."""
        self.require_complete()

        def check(name: str) -> str | None:
            if not (self.path / name).is_file():
                return f"{name} is missing"
            sound = file_checksum(self.path / name) == self.header.files.get(name)
            return None if sound else f"{name} does not match its checksum"

        found = in_parallel(check, arrays.expected_files(self.header), _READERS)
        return [text for text in found if text]

    def require_complete(self) -> None:
        if not self.complete:
            done = len(list(self.path.glob("receipts/*.json")))
            raise OodError(
                f"{self.header.title} has {done} of {self.header.chunks} chunks; "
                "run the same `ood extract` again to resume."
            )

    def summary(self) -> dict[str, Any]:
        """The row that `ood ls` shows."""
        return summarise(self.header, str(self.path))

    def details(self) -> dict[str, Any]:
        """What `ood info` shows."""
        shown = (
            "model_id",
            "subset",
            "format_version",
            "revision",
            "finished",
            "made_with",
            "recipe",
        )
        details = self.summary() | {key: getattr(self.header, key) for key in shown}
        if self.complete:
            classes = {}
            for column in self.columns:
                labels = self.label_column(column)
                names, sizes = np.unique(labels[labels != ""], return_counts=True)
                classes[column] = dict(zip(names.tolist(), sizes.tolist(), strict=True))
            groups = len(np.setdiff1d(self.groups, [""]))
            details |= {"classes": classes, "groups": groups, "unreadable": self.skipped}
        return details

    @cached_property
    def _readable(self) -> np.ndarray:
        readable = self._table("status") == arrays.READABLE
        if readable.sum() != len(self):
            raise arrays.damaged(self.path, "status/c/0", "disagrees with the header")
        return readable

    def _table(self, name: str) -> np.ndarray:
        self.require_complete()
        return arrays.read_table(self.path, self.header, name)

    def _column(self, name: str) -> np.ndarray:
        values = self._table(name)
        return values if self._readable.all() else values[self._readable]


def short_id(header: Header, folder: str) -> str:
    return (header.revision or folder.removesuffix(".zarr").rpartition("--")[2])[:8]


def summarise(header: Header, path: str) -> dict[str, Any]:
    return {
        "model": header.model,
        "dataset": header.dataset,
        "split": header.split,
        "samples": header.rows - header.skipped,
        "skipped": header.skipped,
        "absent": header.absent,
        "views": header.views,
        "dim": header.dim,
        "precision": header.precision,
        "complete": header.revision is not None,
        "store": short_id(header, path),
        "path": path,
    }


def in_parallel(work: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """The first failure, or Ctrl-C, drops the work that has not begun."""
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))
