"""`ood.compare`: how alike two encoders' decisions are."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ood.datasets.load import dataset_name
from ood.digests import fingerprint
from ood.errors import OodError, some
from ood.presets import resolve
from ood.probes.similarity import decision_similarity
from ood.report.current import current_records
from ood.report.joining import by_episode, by_sample
from ood.results.record import Record, Row
from ood.results.result import Rows
from ood.store.variants import variants_of
from ood.workspace import OneOrMany, PathLike, Workspace, many

log = logging.getLogger("ood")


def compare(
    *,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    classifier: OneOrMany[str] = None,
    workspace: PathLike | None = None,
) -> Rows:
    """Agreement, Cohen's kappa and error consistency, in percent, for every pair of encoders.

    Pairs come from saved results with the same data, classifier and settings, and from imported
    predictions for the same dataset and split.
    """
    home = Workspace.at(workspace)
    datasets = [name for one in many(dataset) for name in (str(one), dataset_name(one))]
    records = [
        record
        for record in current_records(home, many(benchmark))
        if (not model or any(_is_model(record, name) for name in many(model)))
        and (not datasets or record.stores["test"]["dataset"] in datasets)
        and (not split or record.stores["test"]["split"] in many(split))
        and (not classifier or _uses(record, many(classifier)))
    ]
    for name in many(model):
        if not any(_is_model(record, name) for record in records):
            raise OodError(
                f"{home.path} has no such result of {name}; run `ood probe` on it first."
            )
    rows: list[Row] = []
    problems = []
    for rivals in _contests(records, bool(benchmark)):
        for a, b in combinations(zip(_names(rivals), rivals, strict=True), 2):
            try:
                rows += _rows(a, b, rivals[0])
            except OodError as problem:
                problems.append(
                    f"{a[0]} and {b[0]} on {rivals[0].stores['test']['dataset']}: {problem}"
                )
    if not rows:
        models = some(sorted({record.stores["test"]["model"] for record in records})) or "none"
        raise OodError(
            "\n".join(dict.fromkeys(problems))
            or "Nothing to compare: it takes results of two encoders with the same data and "
            f"settings, and {home.path} has matching results of: {models}. Run `ood probe` first."
        )
    for text in dict.fromkeys(problems):
        log.warning("Left out %s", text)
    return Rows(rows)


def _is_model(record: Record, name: str) -> bool:
    test = record.stores["test"]
    return name == test["model"] or resolve(name) == test.get("model_id")


def _uses(record: Record, classifiers: list[str]) -> bool:
    name = record.settings["classifier"]
    return record.protocol == "imported" or bool({name, name.partition("-")[0]} & {*classifiers})


def _contests(records: list[Record], probed_only: bool) -> Iterator[list[Record]]:
    """Sets of results that answer one question. Of an encoder's repeats, the latest counts."""
    contests: dict[str, dict[Any, Record]] = defaultdict(dict)
    imported: dict[Any, dict[str, Record]] = defaultdict(dict)
    for record in records:
        test = record.stores["test"]
        if record.protocol == "imported":
            imported[test["dataset"], test["split"]][test["model"]] = record
            continue
        sides = {role: _question(store) for role, store in record.stores.items()}
        revisions = tuple(store["revision"] for store in record.stores.values())
        contests[fingerprint([record.protocol, record.settings, sides])][revisions] = record
    joined = set()
    for contest in sorted(
        contests.values(), key=lambda c: next(iter(c.values())).settings.get("role", "")
    ):
        rivals = sorted(contest.values(), key=lambda record: record.stores["test"]["model"])
        key = (rivals[0].stores["test"]["dataset"], rivals[0].stores["test"]["split"])
        if rivals[0].protocol == "train-test":
            rivals += imported.get(key, {}).values()
            joined.add(key)
        yield rivals
    if not probed_only:
        yield from (list(imported[key].values()) for key in imported if key not in joined)


def _question(store: dict[str, Any]) -> list[Any]:
    chosen = [store["selection"].get(key) for key in ("label", "classes", "where")]
    return [store["dataset"], store["split"], store["recipe"].get("perturbation"), chosen]


def _names(rivals: list[Record]) -> list[str]:
    """Each model's name, with what sets it apart where two share one."""
    names = [record.stores["test"]["model"] for record in rivals]
    for role in ("train", "test"):
        for name in {name for name in names if names.count(name) > 1}:
            places = [
                p
                for p, r in enumerate(rivals)
                if names[p] == name and "recipe" in r.stores.get(role, ())
            ]
            notes = variants_of(
                [rivals[place].stores[role] for place in places], tag=role == "test"
            )
            for place, note in zip(places, notes, strict=True):
                names[place] += f" ({note})" if note else ""
    return [
        f"{name} (imported)" if names.count(name) > 1 and record.protocol == "imported" else name
        for name, record in zip(names, rivals, strict=True)
    ]


def _rows(a: tuple[str, Record], b: tuple[str, Record], first: Record) -> list[Row]:
    if any(record.stores["test"].get("generated_ids") for _, record in (a, b)):
        raise OodError("their rows cannot be matched, as one was imported without `ids`.")
    joined = (
        by_episode(a[1], b[1]) if first.protocol == "episodes" else by_sample(a[1], b[1], first)
    )
    test, train = first.stores["test"], first.stores.get("train")
    columns = {key: value for key, value in first.settings.items() if key != "definition"}
    columns |= {"train": f"{train['dataset']}:{train['split']}"} if train else {}
    columns |= {
        key: test["selection"][key]
        for key in ("label", "where")
        if key in (test["selection"] or ())
    }
    if perturbation := test.get("recipe", {}).get("perturbation"):
        columns["perturbation"] = perturbation
    figures = decision_similarity(*joined)
    if first.protocol == "imported":  # no result says what the right answers are
        del figures["error_consistency"]
    sizes = [r.arrays["predictions"].shape[0] for _, r in (a, b) if r.protocol != "imported"]
    if first.protocol != "episodes" and len(joined[0]) < max(sizes, default=0):
        log.warning(
            "%s and %s are compared on the %d samples that they share.", a[0], b[0], len(joined[0])
        )
    return [
        {
            "model_a": a[0],
            "model_b": b[0],
            "dataset": test["dataset"],
            "split": test["split"],
            "metric": metric,
            "value": None if np.isnan(value) else float(value),
            "samples": len(joined[0]),
            **columns,
        }
        for metric, value in figures.items()
    ]
