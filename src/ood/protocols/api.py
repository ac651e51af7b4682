"""`ood.probe`."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ood.datasets.catalog.benchmarks import Benchmark, load_benchmarks
from ood.errors import OodError
from ood.protocols.classifiers import Classifier
from ood.protocols.data import Arrays, Data, Unsuited
from ood.protocols.outdated import refuse_outdated
from ood.protocols.pairing import Side, benchmark_side, named_side, pair
from ood.protocols.request import Request
from ood.protocols.reuse import Ledger, Plan
from ood.protocols.rivals import numbered, side_by_side
from ood.protocols.unseen import divided
from ood.results.record import Record
from ood.results.result import Result
from ood.store.find import Shelf
from ood.store.read import Store
from ood.workspace import OneOrMany, PathLike, Workspace, many

log = logging.getLogger("ood")


def probe(
    data: Any = None,
    labels: Any = None,
    *,
    ids: Any = None,
    groups: Any = None,
    classifier: OneOrMany[Classifier] = None,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    label: str | None = None,
    episodes: int | None = None,
    ways: int | None = None,
    shots: OneOrMany[int] = None,
    queries: int | None = None,
    ignore_groups: bool | None = None,
    imbalance: float | None = None,
    train: Any = None,
    test: Any = None,
    benchmark: OneOrMany[PathLike] = None,
    C: OneOrMany[float] = None,
    select: str | None = None,
    k: OneOrMany[int] = None,
    drop_duplicates: bool | None = None,
    restarts: int | None = None,
    open_set: bool = False,
    zero_shot: bool = False,
    unknown: OneOrMany[str] = None,
    text_encoder: Any = None,
    per_class: bool = False,
    seed: int = 10,
    device: str = "auto",
    workspace: PathLike | None = None,
    reuse: bool = False,
    dry_run: bool = False,
    _open_text: Callable[[Any, Workspace], Any] | None = None,
) -> Result:
    """Evaluate stored or in-memory features. The options are `ood probe`'s.

    `data` is a store (or its path or id, or a list of them), or an array of features with its
    `labels`; without it, `model`, `dataset` and `split` choose among the workspace's stores.
    `train` and `test` are each a store, `"DATASET:SPLIT"` or `(features, labels[, groups])`;
    `test` may be a list. A classifier is a name or a scikit-learn estimator. `text_encoder` may
    also be a mapping from class names to vectors.

    With `reuse`, saved results of the same stores and settings are returned, and only the rest is
    fitted. With `dry_run` nothing is, and the result's `missing` lists what would be.

    >>> ood.probe(store, classifier=["proto", "lr"], shots=[5, 20]).to_polars()
    >>> ood.probe(features, labels, classifier=RidgeClassifier(), episodes=600).value
    >>> ood.probe(train="ucf101:train", test="ucf101:test", classifier="svm")
    >>> ood.probe(dataset="eurosat", open_set=True, unknown=["River", "Highway"])
    """
    if open_set and zero_shot:
        raise OodError("--open-set and --zero-shot are two protocols; give one of them.")
    shelf = Shelf(workspace_of(workspace, [data, train]))
    ledger = Ledger(
        shelf.workspace, reuse=reuse, dry_run=dry_run, save_arrays=workspace is not None
    )
    request = Request(
        task="open-set" if open_set else "zero-shot" if zero_shot else None,
        unknown=many(unknown) or None,
        text=_open_text(text_encoder, shelf.workspace) if _open_text else None,
        classifier=classifier,
        episodes=episodes,
        ways=ways,
        shots=shots,
        queries=queries,
        ignore_groups=ignore_groups or None,
        imbalance=imbalance,
        C=C,
        select=select,
        k=k,
        drop_duplicates=drop_duplicates or None,
        restarts=restarts,
        seed=seed,
        device=device,
    )
    models = many(model)
    stores = _stores(shelf, data, labels, ids, groups)
    paired = train is not None or test is not None
    if (benchmark or paired or stores) and (dataset or split):
        raise OodError(
            "--dataset and --split do not go with --benchmark, --train, --test or --store."
        )
    batches: Iterator[list[Record]]
    if benchmark:
        if paired or label:
            raise OodError("A benchmark names its own sets; leave out --train, --test and --label.")
        found = [one for name in many(benchmark) for one in load_benchmarks(name)]
        if len({one.name for one in found}) < len({(one.name, one.definition) for one in found}):
            raise OodError("Two different benchmarks have the same name; rename one.")
        batches = (
            b for one in found for b in _benchmark(shelf, ledger, one, request, models, stores)
        )
    elif paired:
        if train is None or test is None:
            raise OodError("--train and --test go together.")
        tests = test if isinstance(test, list) or not _is_arrays(test) else [test]
        tests = list(tests) if isinstance(tests, list | tuple) else [tests]
        names = ["train", *(f"test{n or ''}" for n in range(len(tests)))]
        sides = [
            _side(shelf, *one, models, stores) for one in zip([train, *tests], names, strict=True)
        ]
        pairs = [[Data.of(s, label) for s in (a, *b)] for a, b in pair(sides[0], sides[1:])]
        paths = [one for one in (train, *tests) if isinstance(one, str | os.PathLike)]
        named = stores + [store for side in sides if side.outright for store in side.stores]
        refuse_outdated([one.store for sets in pairs for one in sets], shelf, paths, named)
        batches = _trained(ledger, request, pairs)
    elif request.task and not (request.unknown and (stores or dataset)):
        raise OodError(f"--{request.task} needs --train and --test, or --dataset and --unknown.")
    else:
        sets = [Data.of(store, label) for store in stores or shelf.select(model, dataset, split)]
        refuse_outdated([one.store for one in sets], shelf, many(dataset), stores)
        if request.task:
            halves = (divided(one, request.held_out, seed) for one in side_by_side(sets))
            batches = (ledger.answer(request, first, [second]) for first, second in halves)
        else:
            batches = _each(ledger, request, sets, bool(data is None and not dataset))
    records = [record for batch in batches for record in batch]
    return Plan(records, ledger.missing, per_class) if dry_run else Result(records, per_class)


def workspace_of(workspace: PathLike | None, given: Sequence[Any]) -> Workspace:
    """Results go beside the stores that they come from, unless a workspace is named."""
    for one in given:
        store = one[0] if isinstance(one, list) and one else one
        if workspace is None and type(store) is Store and store.path.parent.name == "stores":
            return Workspace(store.path.parent.parent)
    return Workspace.at(workspace)


def _is_store(value: Any) -> bool:
    return isinstance(value, Store | str | os.PathLike)


def _is_arrays(value: Any) -> bool:
    return (
        isinstance(value, tuple) and bool(value) and not isinstance(value[0], Store | str | tuple)
    )


def _stores(shelf: Shelf, data: Any, labels: Any, ids: Any, groups: Any) -> list[Store]:
    named = list(data) if isinstance(data, list | tuple) else [] if data is None else [data]
    if not all(map(_is_store, named)):
        return [Arrays(data, labels, ids, groups)]
    if any(column is not None for column in (labels, ids, groups)):
        raise OodError(
            "labels, ids and groups go with an array of features. A store has its own, and train "
            "and test take (features, labels, groups)."
        )
    stores = (one if isinstance(one, Store) else shelf.named(one) for one in named)
    return list({(store.model, store.id): store for store in stores}.values())


def _side(shelf: Shelf, given: Any, split: str, models: list[str], stores: list[Store]) -> Side:
    if isinstance(given, Store):
        return Side(given.dataset, [given], outright=True)
    if _is_store(given):
        return named_side(shelf, str(given), models, stores)
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise OodError('train and test take a store, "DATASET:SPLIT" or (features, labels).')
    features, labels, *groups = given
    return Side(split, [Arrays(features, labels, None, groups[0] if groups else None, split)])


def _each(
    ledger: Ledger, request: Request, sets: list[Data], unasked: bool = False
) -> Iterator[list[Record]]:
    """`unasked` sets were not named by the user, so one that cannot serve is only passed over."""
    problems = []
    for data in side_by_side(sets):
        try:
            yield ledger.answer(request, data)
        except Unsuited as problem:
            if not unasked:
                raise
            problems.append(problem)
    if len(problems) == len(sets):
        raise problems[0]
    for unsuited in problems:
        log.warning("Left out %s", unsuited)


def _trained(ledger: Ledger, request: Request, pairs: list[list[Data]]) -> Iterator[list[Record]]:
    """`pairs` has a list for each encoder: its training set, then its test sets."""
    trains, *tests = zip(*pairs, strict=True)
    for train, *sets in zip(
        side_by_side(trains, share=False), *map(side_by_side, tests), strict=True
    ):
        yield ledger.answer(request, train, numbered(sets))


def _benchmark(
    shelf: Shelf,
    ledger: Ledger,
    benchmark: Benchmark,
    request: Request,
    models: list[str],
    stores: list[Store],
) -> Iterator[list[Record]]:
    request, chosen = request.within(benchmark), benchmark.selections
    sides = [benchmark_side(shelf, benchmark, one, models, stores) for one in chosen]
    used = [store for side in sides for store in side.stores]
    refuse_outdated(used, shelf, [one.dataset for one in chosen], stores)
    if chosen[0].role == "train":
        pairs = [
            [Data.of(store, chosen=one) for store, one in zip((a, *b), chosen, strict=True)]
            for a, b in pair(sides[0], sides[1:])
        ]
        yield from _trained(ledger, request, pairs)
    else:
        sets = [
            [Data.of(store, chosen=one) for store in side.stores]
            for side, one in zip(sides, chosen, strict=True)
        ]
        for rivals, first in zip(sets, numbered([rivals[0] for rivals in sets]), strict=True):
            yield from _each(
                ledger, request, [replace(d, selection=first.selection) for d in rivals]
            )
