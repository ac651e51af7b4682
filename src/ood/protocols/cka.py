"""`ood.cka`: how alike two stores' features of the same samples are."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from ood.digests import checksum
from ood.errors import OodError, some
from ood.probes.alignment import Products, alignment, products
from ood.protocols.data import Data, Unsuited
from ood.protocols.rivals import side_by_side
from ood.results.record import Record, saved_records
from ood.results.result import Rows
from ood.store.find import Shelf
from ood.store.read import Store
from ood.workspace import OneOrMany, PathLike, Workspace, many

log = logging.getLogger("ood")

BLOCK_BYTES = 64 << 20  # of one store's features
MOST_DIM = 8192
LEAST_SAMPLES = 4  # that the debiased figure needs


def cka(
    store: OneOrMany[Store | PathLike] = None,
    *,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    workspace: PathLike | None = None,
) -> Rows:
    """Linear CKA, plain and debiased, in percent, for each pair of stores of one dataset and split.

    Samples meet by id, and their views are averaged. Results are saved, and saved ones are reused.
    """
    shelf = Shelf(Workspace.at(workspace))
    if store is not None and (model or dataset or split):
        raise OodError("--model, --dataset and --split do not go with --store.")
    named = [one if isinstance(one, Store) else shelf.named(one) for one in many(store)]
    sets = defaultdict(list)
    for one in named or shelf.select(model, dataset, split):
        sets[one.dataset, one.split].append(Data(one, np.ones(len(one), bool), one.ids, {}))
    saved = {record.key: record for record in saved_records(shelf.workspace)}
    rows, problems = [], []
    for rivals in sets.values():
        sides = sorted(map(_Side, side_by_side(rivals, share=False)), key=lambda side: side.name)
        for a, b in combinations(sides, 2):
            stores = {"test": a.data.provenance(), "other": b.data.provenance()}
            record = Record("cka", {"classifier": "cka"}, stores, [], _arrays={})
            try:
                if record.key not in saved:
                    _measure(record, a, b)
                    record.save(shelf.workspace)
                rows += [row | _names(a, b) for row in saved.get(record.key, record).rows]
            except Unsuited as problem:
                problems.append(f"{a.name} and {b.name} on {a.data.store.dataset}: {problem}")
    if not rows:
        titles = some(data.title for rivals in sets.values() for data in rivals)
        raise OodError(
            "\n".join(problems)
            or f"CKA takes two stores of one dataset and split, and found: {titles}. "
            "Run `ood extract` with another model."
        )
    for text in problems:
        log.warning("Left out %s", text)
    return Rows(rows)


class _Side:
    """A store, with what it has worked out about itself for each set of ids."""

    def __init__(self, data: Data) -> None:
        self.data, self.store = data, data.store
        self.name = f"{data.store.model} ({data.variant})" if data.variant else data.store.model
        self._means: dict[str, tuple[np.ndarray, float]] = {}
        self._own: dict[str, Products] = {}

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.store.ids)

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return self._order[np.searchsorted(self.store.ids, ids, sorter=self._order)]

    def centred(self, ids: np.ndarray, step: int) -> Iterator[np.ndarray]:
        """Scaled too, which CKA ignores, so that no product overflows."""
        if (key := checksum(ids)) not in self._means:
            total, largest = np.zeros(self.store.dim), 0.0
            for block in self._blocks(ids, step):
                total += block.sum(axis=0, dtype=np.float64)
                largest = max(largest, float(block.max()), -float(block.min()))
            self._means[key] = (total / len(ids)).astype(np.float32), largest or 1
        mean, scale = self._means[key]
        return ((block - mean) / scale for block in self._blocks(ids, step))

    def own(self, ids: np.ndarray, step: int) -> Products:
        if (key := checksum(ids)) not in self._own:
            self._own[key] = products((block, block) for block in self.centred(ids, step))
        return self._own[key]

    def _blocks(self, ids: np.ndarray, step: int) -> Iterator[np.ndarray]:
        for rows in np.split(self.rows(ids), range(step, len(ids), step)):
            keep = np.zeros(len(self.store), bool)
            keep[rows] = True
            yield self.store.read(keep, average=True)[np.argsort(np.argsort(rows))]


def _measure(record: Record, a: _Side, b: _Side) -> None:
    if a.store.header.generated_ids or b.store.header.generated_ids:
        raise Unsuited("their rows cannot be matched, as one was imported without `ids`.")
    if (dim := max(a.store.dim, b.store.dim)) > MOST_DIM:
        raise Unsuited(f"one has {dim:,} dimensions, and the limit for CKA is {MOST_DIM:,}.")
    ids = a.store.ids[np.isin(a.store.ids, b.store.ids)]
    if len(ids) < LEAST_SAMPLES:
        raise Unsuited(f"they share {len(ids)} sample ids, and CKA needs {LEAST_SAMPLES}.")
    step = max(1, BLOCK_BYTES // (4 * dim))
    across = products(zip(a.centred(ids, step), b.centred(ids, step), strict=True))
    for metric, value in alignment(across, a.own(ids, step), b.own(ids, step)).items():
        row = {"dataset": a.store.dataset, "split": a.store.split, "metric": metric, "value": value}
        about = {"samples": len(ids), "model": a.store.model, "classifier": "cka", "ci95": None}
        record.rows.append(_names(a, b) | row | about)


def _names(a: _Side, b: _Side) -> dict[str, str]:
    return {"model_a": a.name, "model_b": b.name}
