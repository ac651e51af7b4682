"""Fit once on training features; test in distribution and out of it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from ood.errors import OodError, some
from ood.probes import metrics, tuning
from ood.protocols.classifiers import Classifier, identity, resolve
from ood.protocols.data import Data
from ood.protocols.fitting import CLASSIFIERS, LINEAR, Trainer, encode, headline, sample_scores
from ood.protocols.leaks import one_source, without_leaks
from ood.results.record import Record
from ood.results.result import linked

log = logging.getLogger("ood")


def evaluate(
    train: Data,
    tests: Sequence[Data],
    classifiers: Sequence[Classifier],
    context: dict[str, Any],
    *,
    costs: Sequence[float],
    select: str,
    ks: Sequence[int],
    seed: int,
    device: str,
    drop_duplicates: bool,
) -> list[Record]:
    """A record for each classifier, each fixed C or k, and each test set."""
    classifiers = [resolve(one, CLASSIFIERS, "svm-ovr", "train/test") for one in classifiers]
    train = without_leaks(train, tests, drop_duplicates)
    classes = _shared_classes(train, tests)
    tests = [replace(test, role=test.role or role_of(train, test)) for test in tests]
    one_vs_rest = any(data.multi_label for data in (train, *tests))
    trainer = Trainer(train, classes, one_vs_rest, device)
    context = context | ({"multi_label": True} if one_vs_rest else {})
    records = []
    for classifier in classifiers:
        knob = None
        values: list[Any] = [None]
        asked: dict[str, Any] = {}
        found: dict[str, Any] = {}
        linear = isinstance(classifier, str) and classifier in LINEAR
        if linear and costs:
            knob, values, asked = "C", list(costs), {"select": "fixed"}
        elif linear and select == "test":
            values, asked = list(tuning.COSTS), {"select": "test"}
        elif linear:
            log.info("%s: choosing C for %s on held-out groups.", train.title, classifier)
            swept = trainer.sweep(classifier, seed)
            values, asked = [tuning.best_cost(swept)], {"select": "holdout", "seed": int(seed)}
            found = {"C": values[0]}
        elif classifier == "knn":
            knob, values = "k", list(ks)
        scorer = trainer.fit(classifier, values)
        for test in tests:
            truth = encode(test.labels, classes)
            scored = list(zip(values, sample_scores(scorer, test.read()), strict=True))
            if asked.get("select") == "test":
                scored = [max(scored, key=lambda pair: _paper_rank(pair[1], truth))]
                found = {"C": scored[0][0]}
            for value, scores in scored:
                settings = identity(classifier) | asked | ({knob: value} if knob else {}) | context
                record = scored_record(train, test, classes, truth, scores, settings, found)
                if asked.get("select") == "holdout":
                    record.arrays["sweep"] = np.array(list(swept.items()))
                records.append(record)
    return linked(records)


def _shared_classes(train: Data, tests: Sequence[Data]) -> np.ndarray:
    classes = np.setdiff1d(train.labels, [""])
    if len(classes) < 2:
        raise OodError(
            f"{train.title} needs two or more classes to train on; it has {len(classes)}."
        )
    for test in tests:
        if strangers := np.setdiff1d(test.labels, [*classes, ""]).tolist():
            lower = {name.lower(): name for name in classes.tolist()}
            close = get_close_matches(strangers[0].lower(), lower, n=1)
            hint = f" Is {strangers[0]!r} {lower[close[0]]!r}?" if close else ""
            raise OodError(
                f"{test.title} has classes unknown to the training set, {train.title}: "
                f"{some(strangers)}.{hint} "
                "Classes meet by name; a benchmark file can rename, merge or leave them out."
            )
    return classes


def role_of(train: Data, test: Data) -> str:
    """A test set is in distribution if it is another split of the data trained on, unperturbed."""
    ours, theirs = train.store.header, test.store.header
    perturbed = ours.recipe.get("perturbation") != theirs.recipe.get("perturbation")
    return "ind" if one_source(train.store, test.store) and not perturbed else "ood"


def _paper_rank(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Top-1, with top-5 to break ties."""
    if truth.ndim == 2:
        return headline(scores, truth), 0
    ahead = (scores >= scores[np.arange(len(truth)), truth, None]).sum(axis=1)
    return headline(scores, truth), float(np.mean(ahead <= 5))


def training_columns(train: Data, settings: dict[str, Any]) -> dict[str, Any]:
    """What each row of a trained probe says about its settings and its training set."""
    return {key: settings[key] for key in settings if key != "classifier"} | {
        "train": f"{train.store.dataset}:{train.store.split}",
        "train_store": train.store.id,
        "train_variant": train.variant,
        "train_samples": len(train.ids),
        "train_coverage": train.coverage()["coverage"],
        "duplicates": train.selection.get("duplicates", 0),
        **{key: train.selection[key] for key in ("shared_groups",) if key in train.selection},
    }


def scored_record(
    train: Data,
    test: Data,
    classes: np.ndarray,
    truth: np.ndarray,
    scores: np.ndarray,
    settings: dict[str, Any],
    found: dict[str, Any],
) -> Record:
    groups, name = test.group_codes(), settings["classifier"]
    settings = {**settings, "role": test.role}
    columns = training_columns(train, settings) | found
    if test.multi_label:
        predictions = scores > 0
        figures = metrics.multi_label(scores, predictions, truth, groups)
    else:
        predictions = scores.argmax(axis=1).astype(np.int32)
        figures = metrics.single_label(scores, predictions, truth, groups)
    rows = [test.row(name, metric, figure, **columns) for metric, figure in figures.items()]
    if not test.multi_label:
        values, widths, counts = metrics.per_class(predictions, truth, groups, len(classes))
        for code in np.flatnonzero(counts):
            row = test.row(name, "class_accuracy", (values[code], widths[code]), **columns)
            rows.append(row | {"class": str(classes[code]), "samples": int(counts[code])})
    arrays = {"ids": test.ids, "groups": test.groups, "classes": classes, "truth": truth}
    arrays |= {"predictions": predictions, "scores": scores.astype(np.float32)}
    stores = {"train": train.provenance(), "test": test.provenance()}
    return Record("train-test", settings, stores, rows, _arrays=arrays)
