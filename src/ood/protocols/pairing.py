"""Which stores a train/test probe or a benchmark uses."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ood.datasets.catalog.benchmarks import Benchmark, Selection
from ood.datasets.load import dataset_name, is_manifest
from ood.digests import fingerprint
from ood.errors import OodError, some
from ood.store.find import Shelf, among, describe, matches
from ood.store.header import Header
from ood.store.origins import made_from
from ood.store.read import Store
from ood.store.serving import serves
from ood.store.variants import differences
from ood.workspace import many

log = logging.getLogger("ood")


@dataclass(frozen=True)
class Side:
    """The stores, of any model, that could be one side of a probe."""

    title: str
    stores: list[Store]
    outright: bool = False  # the store itself was named, and not its dataset


def space(header: Header) -> str:
    """Equal for stores whose features mean the same. Their views and precision may differ."""
    parts = [header.recipe.get(key) for key in ("encoder", "pixels", "imported")]
    return fingerprint([header.model_id, header.dim, parts])


def named_side(shelf: Shelf, name: str, models: list[str], preferred: list[Store]) -> Side:
    """`DATASET:SPLIT`, `DATASET` where it has one split, or a store's id or path."""
    dataset, colon, split = name.rpartition(":")
    if not colon or any(store.dataset == dataset_name(name) for store in shelf.current):
        dataset, split = name, ""
        if not shelf.matching(dataset=name) and shelf.has(name):
            return Side(name, [shelf.named(name)], outright=True)
    chosen = among(preferred, models, dataset, split)
    stores = chosen or shelf.select(models, dataset, split or None)
    return _one_split(Side(name, stores))


def benchmark_side(
    shelf: Shelf,
    benchmark: Benchmark,
    selection: Selection,
    models: list[str],
    preferred: list[Store],
) -> Side:
    def serving(stores: Sequence[Store]) -> list[Store]:
        named = among([s for s in stores if s.complete], models, selection.dataset, selection.split)
        if not is_manifest(selection.dataset):
            named = made_from(named, selection.root)
        return [store for store in named if serves(store.header, selection, benchmark.transform)]

    if not (stores := _latest(serving(preferred))):
        stores = _latest(serving(shelf.current))
        shelf.refuse_doubt(stores)
    for model in many(models) or [None]:
        if not any(matches(store.header, model, None, None) for store in stores):
            for store in shelf.matching(model, selection.name, selection.split):
                store.require_complete()
            raise OodError(
                f"{benchmark.name} needs {selection.title} with the benchmark's classes and views, "
                f"and {shelf.workspace.path} has no such store{f' of {model}' if model else ''}. "
                f"Make it with `ood extract --model {model or 'MODEL'}` and the same --benchmark."
            )
    return _one_split(Side(selection.title, stores))


def pair(train: Side, tests: Sequence[Side]) -> list[tuple[Store, list[Store]]]:
    """Each training store that has a partner on every test side, with those partners."""
    pairs: list[tuple[Store, list[Store]]] = []
    lacking: list[tuple[Store, Side]] = []
    for store in train.stores:
        partners = [_partner(store, side) for side in tests]
        if None in partners:
            lacking.append((store, tests[partners.index(None)]))
        else:
            pairs.append((store, [partner for partner in partners if partner is not None]))
    served = {store.header.model_id for store, _ in pairs}
    for store, side in lacking:
        near = [other for other in side.stores if other.header.model_id == store.header.model_id]
        if (near and store.header.model_id not in served) or not pairs:
            other = (near or side.stores)[0]
            raise OodError(
                f"{store.header.title} and {other.header.title} are in different feature spaces "
                f"({differences(store.header, other.header)}). Extract both with the same model "
                "and options."
            )
        log.warning(
            "Left out %s (%s): %s has no store to match.", store.model, store.id, side.title
        )
    return pairs


def _partner(train: Store, side: Side) -> Store | None:
    found = [store for store in side.stores if space(store.header) == space(train.header)]
    likenesses: list[Callable[[Store], Any]] = [
        lambda store: store.recipe.get("views"),
        lambda store: store.precision,
    ]
    for trait in likenesses:
        found = [store for store in found if trait(store) == trait(train)] or found
    if len(found) > 1:
        raise OodError(
            f"{len(found)} stores could be {side.title} for {train.model}:\n{describe(found)}\n"
            "Choose one with --store ID."
        )
    return found[0] if found else None


def _one_split(side: Side) -> Side:
    if len(splits := sorted({store.split for store in side.stores})) > 1:
        raise OodError(
            f"{side.title} has the splits {some(splits)}; name one, as {side.title}:{splits[0]}."
        )
    return side


def _latest(stores: list[Store]) -> list[Store]:
    """Of stores that differ only in how much of the split they hold, keep the latest."""
    alike = defaultdict(list)
    for store in stores:
        alike[store.header.model_id, store.header.fingerprint, store.precision].append(store)
    kept = []
    for rivals in alike.values():
        latest = max(rivals, key=lambda store: store.header.finished or "")
        kept += [store for store in rivals if store.header.subset == latest.header.subset]
    return kept
