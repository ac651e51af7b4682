"""Filling drafts a chunk at a time, with reading, decoding, encoding and writing overlapped."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ood.errors import OodError, some
from ood.extract.decode.prepare import Input, Inputs
from ood.extract.reading import Order, Reader, Row, Target

if TYPE_CHECKING:
    from ood.extract.encoders.run import Encoder
    from ood.extract.engine import Engine

Tally = Counter[tuple[Path, str]]  # rows "encoded" and "reused", by draft


class Filler:
    """Fills the drafts of one split."""

    def __init__(self, engine: "Engine", order: Order, targets: Sequence[Target]) -> None:
        self.engine, self.order, self.targets = engine, order, targets
        self._header = targets[0].header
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
                rows = Reader(self.engine, self.order, self.targets).rows(readers)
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
        self._waiting: list[Input] = []
        self._batches: list[Future[np.ndarray]] = []
        self._inputs = 0

    @cached_property
    def _encoder(self) -> "Encoder":
        target = self.target
        return self.engine.encoder(target.spec, target.description, target.header.precision)

    def add(self, row: Row, part: Inputs | np.ndarray | str) -> None:
        place, target = len(self._digests), self.target
        self._digests.append(row.digest)
        if isinstance(part, str):
            self._reasons[place] = part
        elif isinstance(part, Inputs):
            self._takes[place] = part.take + self._inputs
            self._inputs += len(part.pixels)
            for one in part.each():
                self._waiting.append(one)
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
            takes = np.stack(list(self._takes.values()))
            for view in range(takes.shape[1]):
                self._features[list(self._takes), view] = encoded[takes[:, view]].mean(axis=1)
        finite = np.ravel(np.isfinite(self._features).all(axis=(1, 2)))
        broken = [self._rows[place] for place in self._takes if not finite[place]]
        if broken:
            reduced = target.header.precision != "fp32"
            raise OodError(
                f"{target.header.title}: the features are not finite for "
                f"{some((self.filler.order.rows[row].id for row in broken), 3)}. "
                + ("Try --precision fp32." if reduced else "Check the model's weights.")
            )
        target.draft.write(self.chunk, self._features, self._digests, self._reasons)
