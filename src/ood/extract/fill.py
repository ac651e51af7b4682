"""Filling drafts a chunk at a time, with reading, decoding, encoding and writing overlapped."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ood.datasets.samples import Sample
from ood.digests import file_checksum, number
from ood.errors import OodError, some
from ood.extract.decode.prepare import Feed, Inputs
from ood.extract.encoders.spec import Description, ModelSpec
from ood.store.donors import Donors
from ood.store.draft import Draft
from ood.store.find import Shelf
from ood.workspace import Workspace

if TYPE_CHECKING:
    from ood.extract.engine import Engine

_ROWS_PER_DECODE = 256  # segments of one file
_BYTES_PER_DECODE = 1 << 30
_ROWS_AHEAD = {"image": 16, "video": 2}  # for each decoder

Tally = Counter[tuple[Path, str]]  # rows "encoded" and "reused", by draft


class Order(NamedTuple):
    """Chunks to fill in the drafts of one split: all that another process needs to know."""

    drafts: dict[Path, tuple[ModelSpec, Description]]
    chunks: Sequence[int]
    root: Path
    rows: Sequence[Sample] | Mapping[int, Sample]  # by row number; those of `chunks` suffice
    stamps: np.ndarray | Mapping[int, int]


class Target:
    """A draft, and where its rows come from."""

    def __init__(
        self, workspace: Workspace, path: Path, spec: ModelSpec, description: Description
    ) -> None:
        self.draft, self.spec, self.description = Draft(workspace, path), spec, description
        self.header = header = self.draft.header
        self.feed = Feed.of(header.recipe)
        same = (header.recipe, header.precision)
        others = (store for store in Shelf(workspace).all if store.path != path)
        self.donors = Donors(workspace, (s for s in others if (s.recipe, s.precision) == same))


class _Row(NamedTuple):
    number: int
    digest: int
    parts: dict[Target, Inputs | np.ndarray | str]  # to encode, reused, or why there is nothing


class Filler:
    """Fills the drafts of one split. A file is decoded once for all of them."""

    def __init__(self, engine: "Engine", order: Order, targets: Sequence[Target]) -> None:
        self.engine, self.order, self.targets = engine, order, targets
        self._header = targets[0].header
        self._checksum = lru_cache(maxsize=64)(file_checksum)
        self.tally: Tally = Counter()

    def fill(self, advance: Callable[[int], None], wrote: Callable[[int], None]) -> None:
        """`advance` hears of rows as they reach the encoder, and `wrote` of each chunk on disk."""

        def write(chunk: int, blocks: Iterable[_Block]) -> None:
            for block in blocks:
                block.write()
            wrote(chunk)

        readers = ThreadPoolExecutor(self.engine.running.decoders + 2)
        written: Future[None] | None = None
        try:
            with ThreadPoolExecutor(1) as writer:
                rows = self._rows(readers)
                for chunk, group in groupby(
                    rows, lambda row: row.number // self._header.chunk_rows
                ):
                    blocks: dict[Target, _Block] = {}
                    for row in group:
                        for target, part in row.parts.items():
                            if target not in blocks:
                                blocks[target] = _Block(self, target, chunk)
                            blocks[target].add(row, part)
                        advance(1)
                    for block in blocks.values():
                        block.flush()
                    if written:
                        written.result()
                    written = writer.submit(write, chunk, blocks.values())
            if written:
                written.result()
        finally:
            readers.shutdown(wait=False, cancel_futures=True)

    def _needing(self, chunk: int) -> list[Target]:
        return [t for t in self.targets if t.draft.open and not t.draft.has(chunk)]

    def _rows(self, readers: ThreadPoolExecutor) -> Iterator[_Row]:
        """The rows still needed, in order, read a bounded way ahead."""
        wanted = (
            (row, targets)
            for chunk in self.order.chunks
            if (targets := self._needing(chunk))
            for row in range(self._header.rows)[self._header.span(chunk)]
        )
        media = "video" if "fps" in self._header.recipe.get("views", ()) else "image"
        most = _ROWS_AHEAD[media] * self.engine.running.decoders
        pending: deque[tuple[int, Future[list[_Row]]]] = deque()
        ahead = 0
        feeds = [target.feed for target in self.targets]
        row_bytes = sum(
            3 * f.views.clips * f.views.frames * math.prod(f.geometry.size) for f in feeds
        )
        together = min(_ROWS_PER_DECODE, max(1, _BYTES_PER_DECODE // row_bytes))
        for _, same_file in groupby(wanted, lambda item: self.order.rows[item[0]].path):
            while part := list(islice(same_file, together)):
                pending.append((len(part), readers.submit(self._read, part)))
                ahead += len(part)
                while ahead - pending[0][0] >= most:
                    ahead -= pending[0][0]
                    yield from pending.popleft()[1].result()
        while pending:
            yield from pending.popleft()[1].result()

    def _read(self, wanted: list[tuple[int, list[Target]]]) -> list[_Row]:
        """Rows of one file: taken from an earlier store where possible, and otherwise decoded."""
        samples, stamps = self.order.rows, self.order.stamps
        path = self.order.root / str(samples[wanted[0][0]].path)
        rows, undecoded = [], []
        for place, targets in wanted:
            sample = samples[place]
            known = (target.donors.digest(int(stamps[place])) for target in targets)
            try:
                digest = next(filter(None, known), 0) or number(self._checksum(path), *sample[4:])
            except OSError as error:
                rows.append(_Row(place, 0, dict.fromkeys(targets, error.strerror or "unreadable")))
                continue
            rows.append(row := _Row(place, digest, {}))
            for target in targets:
                if (features := target.donors.row(digest, sample.id)) is None:
                    undecoded.append((row, target))
                else:
                    row.parts[target] = features
        if undecoded:
            requests = [(samples[row.number], target.feed) for row, target in undecoded]
            decoded = self.engine.decoders.prepare(path, requests)
            for (row, target), part in zip(undecoded, decoded, strict=True):
                row.parts[target] = part
        return rows


class _Block:
    """One target's chunk on its way. Batches end with the chunk, so a resumed run repeats them."""

    def __init__(self, filler: Filler, target: Target, chunk: int) -> None:
        self.filler, self.engine, self.target, self.chunk = filler, filler.engine, target, chunk
        header = target.header
        self._rows = range(header.rows)[header.span(chunk)]
        self._features = np.full((len(self._rows), header.views, header.dim), np.nan, np.float32)
        self._digests: list[int] = []
        self._reasons = [""] * len(self._rows)
        self._takes: dict[int, np.ndarray] = {}
        self._waiting: list[np.ndarray] = []
        self._batches: list[Future[np.ndarray]] = []
        self._inputs = 0

    def add(self, row: _Row, part: Inputs | np.ndarray | str) -> None:
        place, target = len(self._digests), self.target
        self._digests.append(row.digest)
        if isinstance(part, str):
            self._reasons[place] = part
        elif isinstance(part, Inputs):
            self._takes[place] = part.take + self._inputs
            self._inputs += len(part.pixels)
            self._encoder = self.engine.encoder(
                target.spec, target.description, target.header.precision
            )
            for pixels in part.pixels:
                self._waiting.append(pixels)
                if len(self._waiting) >= self._encoder.batch_size:
                    self.flush()
            self.filler.tally[target.draft.path, "encoded"] += 1
        else:
            self._features[place] = part
            self.filler.tally[target.draft.path, "reused"] += 1

    def flush(self) -> None:
        if self._waiting:
            self._batches.append(self.engine.lanes.submit(self._encoder, self._waiting))
            self._waiting = []

    def write(self) -> None:
        target = self.target
        if self._batches:
            encoded = np.concatenate([batch.result() for batch in self._batches])
            for place, take in self._takes.items():
                self._features[place] = encoded[take].mean(axis=1)
        broken = [self._rows[p] for p in self._takes if not np.isfinite(self._features[p]).all()]
        if broken:
            reduced = target.header.precision != "fp32"
            raise OodError(
                f"{target.header.title}: the features are not finite for "
                f"{some((self.filler.order.rows[row].id for row in broken), 3)}. "
                + ("Try --precision fp32." if reduced else "Check the model's weights.")
            )
        target.draft.write(self.chunk, self._features, self._digests, self._reasons)
