"""Rows on their way to the encoder: copied from earlier stores, or decoded a bounded way ahead."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ood.datasets.samples import Sample, segment_digest
from ood.digests import file_checksum, number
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
_IMAGES_TOGETHER = 32  # in one exchange with a decoder, which costs more than a small image
_BYTES_TOGETHER = 8 << 20  # of their inputs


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


class Row(NamedTuple):
    number: int
    digest: int
    parts: dict[Target, Inputs | np.ndarray | str]  # to encode, reused, or why there is nothing


Wanted = list[tuple[int, list[Target]]]  # rows, and the targets that lack each


class Reader:
    """A file is decoded once for all the targets."""

    def __init__(self, engine: "Engine", order: Order, targets: Sequence[Target]) -> None:
        self.engine, self.order, self.targets = engine, order, targets
        self._checksum = lru_cache(maxsize=64)(file_checksum)

    def rows(self, threads: ThreadPoolExecutor) -> Iterator[Row]:
        """The rows still needed, in order."""
        decoders = self.engine.running.decoders
        row_bytes = sum(
            3 * feed.views.clips * feed.views.frames * math.prod(feed.geometry.size)
            for feed in (target.feed for target in self.targets)
        )
        header = self.targets[0].header
        together = 1
        if "fps" not in header.recipe.get("views", ()):
            share = min(header.rows, len(self.order.chunks) * header.chunk_rows) // (4 * decoders)
            together = max(1, min(_IMAGES_TOGETHER, _BYTES_TOGETHER // row_bytes, share))
        segments = min(_ROWS_PER_DECODE, max(1, _BYTES_PER_DECODE // row_bytes))
        pending: deque[tuple[int, Future[list[Row]]]] = deque()
        ahead = 0
        for part in self._parts(together, segments):
            pending.append((len(part), threads.submit(self._read, part)))
            ahead += len(part)
            while ahead - pending[0][0] >= 2 * together * decoders:
                ahead -= pending[0][0]
                yield from pending.popleft()[1].result()
        while pending:
            yield from pending.popleft()[1].result()

    def _parts(self, least: int, segments: int) -> Iterator[Wanted]:
        """At least `least` rows at a time. Up to `segments` rows of one file stay together."""
        header = self.targets[0].header
        wanted = (
            (row, targets)
            for chunk in self.order.chunks
            if (targets := [t for t in self.targets if t.draft.open and not t.draft.has(chunk)])
            for row in range(header.rows)[header.span(chunk)]
        )
        part: Wanted = []
        for _, same_file in groupby(wanted, lambda item: self.order.rows[item[0]].path):
            while more := list(islice(same_file, segments)):
                if len(part := part + more) >= least:
                    yield part
                    part = []
        if part:
            yield part

    def _read(self, wanted: Wanted) -> list[Row]:
        rows = [self._reuse(*one) for one in wanted]
        files: dict[str, list[tuple[Row, Target]]] = {}
        for row, (_, targets) in zip(rows, wanted, strict=True):
            for target in targets:
                if target not in row.parts:
                    files.setdefault(self._path(row.number), []).append((row, target))
        if files:
            self._decode(files)
        return rows

    def _reuse(self, place: int, targets: Iterable[Target]) -> Row:
        """A row with the parts that earlier stores hold."""
        sample, stamp = self.order.rows[place], int(self.order.stamps[place])
        try:
            digest = next(filter(None, (target.donors.digest(stamp) for target in targets)), 0)
            if not digest:
                whole = number(self._checksum(self._path(place)), sample.position)
                digest = whole ^ segment_digest(*sample.segment)
        except OSError as error:
            return Row(place, 0, dict.fromkeys(targets, error.strerror or "unreadable"))
        found = ((target, target.donors.row(digest, sample.id)) for target in targets)
        return Row(place, digest, {target: row for target, row in found if row is not None})

    def _decode(self, files: dict[str, list[tuple[Row, Target]]]) -> None:
        whole = self.engine.resizes_on_device
        feeds = {target: replace(target.feed, whole=whole) for target in self.targets}
        questions = [
            (path, [(self.order.rows[row.number], feeds[target]) for row, target in needs])
            for path, needs in files.items()
        ]
        answers = self.engine.decoders.prepare(questions)
        for needs, answer in zip(files.values(), answers, strict=True):
            for (row, target), part in zip(needs, answer, strict=True):
                row.parts[target] = part

    def _path(self, place: int) -> str:
        return os.path.join(self.order.root, str(self.order.rows[place].path))  # noqa: PTH118
