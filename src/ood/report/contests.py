"""Which results answer one question, and what to call their encoders."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

from ood.digests import fingerprint
from ood.errors import OodError, some
from ood.results.record import Record, Row
from ood.store.variants import variants_of

log = logging.getLogger("ood")

_WITHOUT_DECISIONS = ("cka", "tsne")
Stores = dict[str, dict[str, Any]]


def contests(records: Sequence[Record]) -> list[dict[str, Record]]:
    """Results with the same data, classifier and settings, by name. Of reruns, the latest counts.

    Imported predictions join every train/test contest on their dataset and split.
    """
    return [
        dict(zip(_names(rivals, [one.stores for one in rivals]), rivals, strict=True))
        for rivals in _gathered(records, ignored=None)
    ]


def repeated_contests(records: Sequence[Record]) -> list[dict[str, list[Record]]]:
    """As `contests`, with each encoder's repeats over the seeds of probes and stores together."""
    found = []
    for rivals in _gathered(records, ignored="seed"):
        entrants = defaultdict(list)
        for record in rivals:
            entrants[fingerprint(unseeded(record))].append(record)
        firsts = [repeats[0] for repeats in entrants.values()]
        names = _names(firsts, [unseeded(one) for one in firsts])
        found.append(dict(zip(names, entrants.values(), strict=True)))
    return found


def doubts(records: Sequence[Record]) -> Iterator[str]:
    """What a reader must know before trusting a comparison of these results."""
    tested = {_named_set(one) for one in records if one.protocol == "train-test"}
    for rivals in _gathered(records, ignored=None):
        models = some(sorted({one.stores["test"]["model"] for one in rivals}))
        for role in ("train", "test"):
            stores = [one.stores[role] for one in rivals if role in one.stores]
            if len({store.get("listing") for store in stores} - {None}) > 1:
                yield (
                    f"The results of {models} come from different samples or labels of "
                    f"{stores[0]['dataset']}:{stores[0]['split']}. Extract all of them again, and "
                    "probe them in one command."
                )
        if rivals[0].protocol == "imported" and tested:
            yield (
                f"The predictions of {models} are for {_named_set(rivals[0])}, which no train/test "
                f"result has; there are results for {some(sorted(tested))}."
            )


def _named_set(record: Record) -> str:
    return f"{record.stores['test']['dataset']}:{record.stores['test']['split']}"


def columns(record: Record) -> Row:
    """What a contest asks, as the columns of a row."""
    test = record.stores["test"]
    asked = {"dataset": test["dataset"], "split": test["split"]}
    asked |= {key: value for key, value in record.settings.items() if key != "definition"}
    for role in ("train", "known"):
        if store := record.stores.get(role):
            asked[role] = f"{store['dataset']}:{store['split']}"
    chosen = test["selection"] or {}
    asked |= {key: chosen[key] for key in ("label", "where", "part") if key in chosen}
    if perturbation := test.get("recipe", {}).get("perturbation"):
        asked["perturbation"] = perturbation
    if record.rows and record.rows[0].get("transductive"):
        asked["transductive"] = True
    return asked


def nearest_miss(records: Sequence[Record]) -> str | None:
    """Where no two encoders share a question, how the two that come nearest differ."""
    asked = [
        (record.stores["test"]["model"], columns(record))
        for record in records
        if record.protocol not in ("imported", *_WITHOUT_DECISIONS)
    ]
    misses = [
        (
            a,
            b,
            [
                f"{key} {x.get(key, 'unset')} against {y.get(key, 'unset')}"
                for key in x | y
                if x.get(key) != y.get(key)
            ],
        )
        for (a, x), (b, y) in combinations(asked, 2)
        if a != b
    ]
    a, b, gaps = min(misses, key=lambda miss: len(miss[2]), default=("", "", []))
    if not gaps:
        return None
    return (
        f"Nothing to compare: {a} and {b} were probed with different data or settings "
        f"({some(gaps, 4)}). Probe them in one command."
    )


@contextmanager
def passing_over(a: str, b: str, first: Record, problems: list[str] | None) -> Iterator[None]:
    """Note why a pair cannot be compared, in `problems` or else in the log, and carry on."""
    try:
        yield
    except Unmatched as problem:
        text = f"{a} and {b} on {first.stores['test']['dataset']}: {problem}"
        if problems is None:
            log.warning("Left out %s", text)
        else:
            problems.append(text)


class Unmatched(OodError):
    """Two results cannot be set side by side."""


def _gathered(records: Iterable[Record], ignored: str | None) -> Iterator[list[Record]]:
    questions: dict[str, dict[Any, Record]] = defaultdict(dict)
    imported: dict[Any, dict[str, Record]] = defaultdict(dict)
    for record in records:
        test = record.stores["test"]
        if record.protocol == "imported":
            imported[test["dataset"], test["split"]][test["model"]] = record
        elif record.protocol not in _WITHOUT_DECISIONS:
            sides = {role: _side(store) for role, store in record.stores.items()}
            settings = {key: value for key, value in record.settings.items() if key != ignored}
            run = (record.settings.get("seed"), *(s["revision"] for s in record.stores.values()))
            questions[fingerprint([record.protocol, settings, sides])][run] = record
    joined = set()
    for runs in sorted(
        questions.values(), key=lambda c: next(iter(c.values())).settings.get("role", "")
    ):
        rivals = sorted(runs.values(), key=lambda record: record.stores["test"]["model"])
        key = (rivals[0].stores["test"]["dataset"], rivals[0].stores["test"]["split"])
        if rivals[0].protocol == "train-test":
            rivals += imported.get(key, {}).values()
            joined.add(key)
        yield rivals
    yield from (list(imported[key].values()) for key in imported if key not in joined)


def _side(store: dict[str, Any]) -> list[Any]:
    chosen = [store["selection"].get(key) for key in ("label", "classes", "where", "part")]
    return [store["dataset"], store["split"], store["recipe"].get("perturbation"), chosen]


def unseeded(record: Record) -> Stores:
    """What tells the record's stores from others, but for their seeds."""
    stores = {}
    for role, store in record.stores.items():
        stores[role] = {key: store.get(key) for key in ("model", "precision", "revision")}
        if "recipe" in store:
            recipe = stores[role]["recipe"] = dict(store["recipe"])
            if recipe.pop("seed", None) is not None:
                stores[role]["revision"] = fingerprint([store.get("source"), recipe])
    return stores


def _names(rivals: list[Record], stores: list[Stores]) -> list[str]:
    """Each model's name, with what sets it apart where two share one."""
    names = [one["test"]["model"] for one in stores]
    for role in dict.fromkeys(["train", *(role for one in stores for role in one)]):
        for name in {name for name in names if names.count(name) > 1}:
            places = [
                p
                for p, one in enumerate(stores)
                if names[p] == name and "recipe" in one.get(role, ())
            ]
            notes = variants_of([stores[place][role] for place in places], tag=False)
            for place, note in zip(places, notes, strict=True):
                names[place] += f" ({note})" if note else ""
    names = [
        f"{name} (imported)" if names.count(name) > 1 and record.protocol == "imported" else name
        for name, record in zip(names, rivals, strict=True)
    ]
    return [
        f"{name} (store={'+'.join(s['revision'][:8] for s in record.stores.values())})"
        if names.count(name) > 1
        else name
        for name, record in zip(names, rivals, strict=True)
    ]
