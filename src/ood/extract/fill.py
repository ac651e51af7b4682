"""Filling drafts a chunk at a time, with reading, decoding, encoding and writing overlapped."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from ood.datasets.samples import Samples
from ood.digests import file_checksum, number
from ood.errors import OodError, some
from ood.extract.decode.prepare import Feed, Inputs
from ood.extract.engine import Engine
from ood.extract.plan import Plan
from ood.store.donors import Donors
from ood.store.draft import Draft

_ROWS_PER_DECODE = 256  # segments of one file
_ROWS_AHEAD = {"image": 16, "video": 2}  # for each decoder


@dataclass(eq=False)
class Target:
    """A draft, and where its rows come from."""

    plan: Plan
    draft: Draft
    feed: Feed = field(init=False)
    donors: Donors = field(init=False)
    encoded: int = 0
    reused: int = 0
    skipped: dict[int, str] = field(default_factory=dict)  # the reason, by row

    def __post_init__(self) -> None:
        stores = self.plan.same_recipe(self.draft.header.precision)
        self.feed = Feed.of(self.plan.recipe)
        self.donors = Donors(self.plan.workspace, (s for s in stores if s.path != self.draft.path))


class _Row(NamedTuple):
    number: int
    digest: int
    parts: dict[Target, Inputs | np.ndarray | str]  # to encode, reused, or why there is nothing


class Filler:
    """Fills the drafts of one split. A file is decoded once for all of them."""

    def __init__(self, engine: Engine, samples: Samples, targets: Sequence[Target]) -> None:
        self.engine, self.samples, self.targets = engine, samples, targets
        self._header = targets[0].draft.header
        self._checksum = lru_cache(maxsize=64)(file_checksum)

    def missing(self, chunks: Iterable[int]) -> list[int]:
        return [chunk for chunk in chunks if self._needing(chunk)]

    def fill(self, chunks: Iterable[int], advance: Callable[[int], None]) -> None:
        for target in self.targets:
            check_skipped(target)
        readers = ThreadPoolExecutor(self.engine.running.decoders + 2)
        written: Future[None] | None = None
        try:
            with ThreadPoolExecutor(1) as writer:
                rows = self._rows(chunks, readers)
                for chunk, group in groupby(
                    rows, lambda row: row.number // self._header.chunk_rows
                ):
                    blocks: dict[Target, _Block] = {}
                    for row in group:
                        for target, part in row.parts.items():
                            if target not in blocks:
                                blocks[target] = _Block(self.engine, target, chunk)
                            blocks[target].add(row, part)
                        advance(1)
                    for block in blocks.values():
                        block.flush()
                    if written:
                        written.result()
                    written = writer.submit(_write, list(blocks.values()))
            if written:
                written.result()
        finally:
            readers.shutdown(wait=False, cancel_futures=True)

    def _needing(self, chunk: int) -> list[Target]:
        return [t for t in self.targets if t.draft.open and not t.draft.has(chunk)]

    def _rows(self, chunks: Iterable[int], readers: ThreadPoolExecutor) -> Iterator[_Row]:
        """The rows of `chunks` in order, read a bounded way ahead."""
        wanted = (
            (row, targets)
            for chunk in chunks
            if (targets := self._needing(chunk))
            for row in range(self._header.rows)[self._header.span(chunk)]
        )
        most = _ROWS_AHEAD[self.samples.media] * self.engine.running.decoders
        pending: deque[tuple[int, Future[list[_Row]]]] = deque()
        ahead = 0
        for _, same_file in groupby(wanted, lambda item: self.samples.rows[item[0]].path):
            while part := list(islice(same_file, _ROWS_PER_DECODE)):
                pending.append((len(part), readers.submit(self._read, part)))
                ahead += len(part)
                while ahead - pending[0][0] >= most:
                    ahead -= pending[0][0]
                    yield from pending.popleft()[1].result()
        while pending:
            yield from pending.popleft()[1].result()

    def _read(self, wanted: list[tuple[int, list[Target]]]) -> list[_Row]:
        """Rows of one file: taken from an earlier store where possible, and otherwise decoded."""
        samples, stamps = self.samples.rows, self.targets[0].plan.claim.stamps
        path = self.samples.root / str(samples[wanted[0][0]].path)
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

    def __init__(self, engine: Engine, target: Target, chunk: int) -> None:
        self.engine, self.target, self.chunk = engine, target, chunk
        header = target.draft.header
        self._rows = range(header.rows)[header.span(chunk)]
        self._features = np.full((len(self._rows), header.views, header.dim), np.nan, np.float32)
        self._digests: list[int] = []
        self._reasons = [""] * len(self._rows)
        self._takes: dict[int, np.ndarray] = {}
        self._waiting: list[np.ndarray] = []
        self._batches: list[Future[np.ndarray]] = []
        self._inputs = 0

    def add(self, row: _Row, part: Inputs | np.ndarray | str) -> None:
        place = len(self._digests)
        self._digests.append(row.digest)
        if isinstance(part, str):
            self._reasons[place] = part
        elif isinstance(part, Inputs):
            self._takes[place] = part.take + self._inputs
            self._inputs += len(part.pixels)
            self._encoder = self.engine.encoder(
                self.target.plan, self.target.draft.header.precision
            )
            for pixels in part.pixels:
                self._waiting.append(pixels)
                if len(self._waiting) >= self._encoder.batch_size:
                    self.flush()
            self.target.encoded += 1
        else:
            self._features[place] = part
            self.target.reused += 1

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
            reduced = target.draft.header.precision != "fp32"
            raise OodError(
                f"{target.draft.header.title}: the features are not finite for "
                f"{some((target.plan.samples.rows[row].id for row in broken), 3)}. "
                + ("Try --precision fp32." if reduced else "Check the model's weights.")
            )
        target.draft.write(self.chunk, self._features, self._digests, self._reasons)
        target.skipped |= {r: why for r, why in zip(self._rows, self._reasons, strict=True) if why}


def _write(blocks: list[_Block]) -> None:
    for block in blocks:
        block.write()
    for block in blocks:
        check_skipped(block.target)


def count_skipped(target: Target) -> None:
    """Take in what earlier runs and other processes could not read."""
    header = target.draft.header
    for chunk in range(header.chunks):
        if receipt := target.draft.receipt(chunk):
            first = header.span(chunk).start
            target.skipped |= {row: why for row, why in enumerate(receipt.reasons, first) if why}


def check_skipped(target: Target) -> None:
    rows, most = target.plan.samples.rows, target.plan.running.max_skipped
    if len(target.skipped) > most / 100 * len(rows):
        examples = islice(sorted(target.skipped.items()), 5)
        raise OodError(
            f"{target.draft.header.title}: {len(target.skipped):,} of {len(rows):,} samples cannot "
            f"be read, more than --max-skipped {most:g} (percent) allows:\n"
            + "".join(f"  {rows[row].path}: {why}\n" for row, why in examples)
            + "The work so far is kept. Replace those files or raise --max-skipped, and run again."
        )
