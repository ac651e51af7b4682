"""The stores in a place, and reading their files as a stranger's must be read."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from ood.digests import checksum
from ood.errors import DamagedError, OodError
from ood.results.record import Record
from ood.store import arrays, lineage, manifest
from ood.store.header import Header, stem, within_limit
from ood.store.places import Place, join
from ood.store.read import in_parallel, short_id

R = TypeVar("R")
_MOST_IN_FLIGHT = 1 << 28  # bytes of chunks
_MANY_ROWS = 100_000
_STATUS = "status/c/0"


class Flaw(DamagedError):
    """One file of a store is not what its header says."""

    def __init__(self, store: str, file: str, how: str) -> None:
        self.brief = f"{file} {how}"
        super().__init__(f"{store} is damaged: {self.brief}.")


class Copy:
    """A store in some place. `header` says what its files should be, whichever are there."""

    def __init__(self, place: Place, folder: str, header: Header) -> None:
        self.place, self.folder, self.header = place, folder, header
        self.shown = place.show(folder)
        self.id = short_id(header, folder)

    def size(self, file: str) -> int:
        size = self.place.size(join(self.folder, file))
        if size is None:
            raise Flaw(self.shown, file, "is missing (or is a link)")
        if size not in arrays.sizes(self.header, file):
            raise Flaw(self.shown, file, "has the wrong size")
        return size

    def intact(self, file: str) -> bytes:
        """The bytes that the header names."""
        size = self.size(file)
        try:
            data = self.place.read(join(self.folder, file), size)
        except DamagedError:  # a zip has its own checksums
            data = b""
        if checksum(data) != self.header.files[file]:
            raise Flaw(self.shown, file, "does not match its checksum")
        return data

    def has(self, file: str) -> bool:
        try:
            return bool(self.intact(file))
        except Flaw:
            return False

    def sound(self, file: str) -> bytes:
        """Intact bytes that also mean what they should: anyone can compute a checksum."""
        data = self.intact(file)
        if not file.endswith("zarr.json") and (how := self._nonsense(file, data)):
            raise Flaw(self.shown, file, how)
        return data

    def each(self, work: Callable[[str], R], workers: int = 0) -> list[R]:
        """`work` on every file, several at a time, but never on two large text columns at once."""
        header, workers = self.header, workers or self.place.workers
        files = arrays.expected_files(header)
        tables, chunks = files[: -header.chunks], files[-header.chunks :]
        fit = _MOST_IN_FLIGHT // arrays.sizes(header, chunks[0]).start
        done = in_parallel(work, tables, workers if header.rows < _MANY_ROWS else 1)
        return done + in_parallel(work, chunks, max(1, min(workers, fit)))

    def _nonsense(self, file: str, data: bytes) -> str | None:
        header, name = self.header, file.partition("/")[0]
        body = memoryview(data)[: -arrays.CRC_BYTES]
        if name == "features":
            span = header.span(int(file.split("/")[2]))
            rows = np.frombuffer(body, "<f4").reshape(header.chunk_rows, -1)
            finite = np.isfinite(rows).all(axis=1)[: span.stop - span.start]
            if (
                not finite.all()
                and self._status is not None
                and not self._status[span][~finite].all()
            ):
                return "holds NaN or infinity"
        elif name == "status":
            status = np.frombuffer(body, np.uint8)
            if status.max() > arrays.UNREADABLE or status.sum() != header.skipped:
                return "disagrees with the header"
        elif name not in arrays.NUMBERS:
            count = math.prod(arrays.table_shapes(header)[name])
            try:
                texts = arrays.decode_text(np.frombuffer(body, np.uint8), count, file)
            except OodError as past_limit:
                return str(past_limit).removeprefix(f"{file} ").removesuffix(".")
            if texts is None:
                return "is not one text for each row"
            if name == "ids" and len(set(texts)) < count:
                return "repeats an id"
        return None

    @cached_property
    def _status(self) -> np.ndarray | None:
        """None if it is damaged, which is reported in its own turn."""
        try:
            return np.frombuffer(self.intact(_STATUS), np.uint8)
        except Flaw:
            return None


class Holdings:
    """As a workspace's `Shelf`: `all` the stores that open, the `current` and the `unreadable`."""

    def __init__(self, place: Place) -> None:
        self.place = place
        folders = place.stores()
        opened = dict(zip(folders, in_parallel(self._open, folders, place.workers), strict=True))
        self.all = [one for one in opened.values() if isinstance(one, Copy)]
        self.unreadable = {name: one for name, one in opened.items() if isinstance(one, OodError)}
        self.arriving = [name for name, one in opened.items() if one is None]

    @property
    def current(self) -> list[Copy]:
        old = lineage.superseded([one.header for one in self.all])
        return [one for number, one in enumerate(self.all) if number not in old]

    def doubt(self, store: Copy) -> str | None:
        """A folder that does not open, and may hold a later revision of `store`."""
        earlier = {store.header.folder(revision) for revision in store.header.supersedes}
        cut = [one for one in self.arriving if one.rpartition("/")[2] not in earlier]
        alike = (one for one in (*self.unreadable, *cut) if stem(one) == stem(store.folder))
        return next(alike, None)

    def staleness(self) -> Callable[[Record], bool]:
        """A test of whether a result comes from a store that is superseded here."""
        headers = [one.header for one in self.all]
        current = {one.header.revision for one in self.current}
        return lambda record: any(
            lineage.is_stale(store, headers, current) for store in record.stores.values()
        )

    def _open(self, folder: str) -> Copy | OodError | None:
        shown, file = self.place.show(folder), join(folder, "zarr.json")
        if (size := self.place.size(file)) is None:
            return None if self.place.builds_in_place else manifest.lost(shown)
        try:
            within_limit("bytes in the header", size, shown)
        except OodError as problem:
            return problem
        try:
            text = self.place.read(file, size)
        except DamagedError as problem:  # a broken connection is no fault of this store's
            return problem
        try:
            return Copy(self.place, folder, manifest.parse(text, shown))
        except OodError as problem:
            return problem
