"""Open-set recognition: name the training classes, and reject all others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ood.errors import OodError
from ood.probes import detection, metrics
from ood.probes.paired import group_codes
from ood.protocols.classifiers import Classifier
from ood.protocols.data import Data
from ood.protocols.detectors import Detection, Detectors
from ood.protocols.leaks import without_leaks
from ood.protocols.request import SCORES
from ood.protocols.shift import training_columns
from ood.protocols.unseen import method, seen, without_classes
from ood.results.record import Record

REJECTED = "(unknown)"


@dataclass(frozen=True)
class _Trial:
    """A test set that has unknown classes, with the known samples that it is set against."""

    known: Data
    test: Data
    positions: np.ndarray  # among the samples of all test sets, laid end to end
    columns: dict[str, np.ndarray]  # ids, groups, labels and unknown


def evaluate(
    train: Data,
    tests: Sequence[Data],
    classifiers: Sequence[Classifier],
    context: dict[str, Any],
    *,
    unknown: Sequence[str],
    costs: Sequence[float],
    ks: Sequence[int],
    seed: int,
    device: str,
    drop_duplicates: bool,
) -> list[Record]:
    """A record for each score, each fixed C or k, and each test set that has unknown classes."""
    names = [method(one, SCORES, "--open-set") for one in classifiers]
    train = without_classes(train, tests, unknown)
    train = without_leaks(train, tests, drop_duplicates)
    classes = np.unique(train.labels)
    trials = _trials(tests, classes)
    features = np.concatenate([test.read(average=True) for test in tests])
    detectors = Detectors(train, classes, features, seed, device)
    shared = {"seed": int(seed), **({"unknown": sorted(unknown)} if unknown else {}), **context}
    return [
        _record(train, trial, classes, found, {"classifier": name, **found.asked, **shared})
        for name in dict.fromkeys(names)
        for found in detectors.detect(name, costs, ks)
        for trial in trials
    ]


def _trials(tests: Sequence[Data], classes: np.ndarray) -> list[_Trial]:
    """The first set that has training classes lends those samples to every other.

    Another set's samples of training classes are left out.
    """
    masks = [seen(test, classes) for test in tests]
    if all(mask.all() for mask in masks):
        raise OodError(
            "Every test class is a training class, so none is unknown. Hold classes out with "
            "--unknown CLASS, or add a --test set of other classes."
        )
    first = next((place for place, mask in enumerate(masks) if mask.any()), None)
    if first is None:
        raise OodError(
            "No test sample is of a training class, and unknown samples are scored against known "
            "ones. Add a --test set of the training classes."
        )
    owner = np.repeat(np.arange(len(tests)), [len(mask) for mask in masks])
    columns = {
        key: np.concatenate([getattr(t, key) for t in tests]) for key in ("ids", "groups", "labels")
    }
    columns["unknown"] = ~np.concatenate(masks)
    trials = []
    for place, (test, mask) in enumerate(zip(tests, masks, strict=True)):
        if mask.all() and place != first:
            raise OodError(
                f"{test.title} has no unknown class, and {tests[first].title} already gives the "
                "known samples. Probe it in a command of its own."
            )
        if not mask.all():
            positions = np.flatnonzero(owner == np.where(columns["unknown"], place, first))
            own = {key: values[positions] for key, values in columns.items()}
            lent = owner[positions] != place
            _tell_apart(own, lent, tests[first].store.header.source == test.store.header.source)
            tested = test if place == first else test.without(mask, "known")
            trials.append(_Trial(tests[first], tested, positions, own))
    return trials


def _tell_apart(columns: dict[str, np.ndarray], lent: np.ndarray, one_source: bool) -> None:
    """Two sets may use the same ids, and two datasets the same groups, for different things."""
    for key in ("ids",) if one_source else ("ids", "groups"):
        names = columns[key]
        if len(np.setdiff1d(np.intersect1d(names[lent], names[~lent]), [""])):
            columns[key] = np.where(lent & (names != ""), np.strings.add("known/", names), names)


def _record(
    train: Data, trial: _Trial, classes: np.ndarray, found: Detection, settings: dict[str, Any]
) -> Record:
    labels, unknown, k = trial.columns["labels"], trial.columns["unknown"], len(classes)
    scores, closed = found.scores[trial.positions], found.closed[trial.positions]
    rejected, groups = scores > found.threshold, group_codes(trial.columns["groups"])
    predictions = np.where(rejected, k, closed)
    codes = np.searchsorted(classes, labels)
    codes[unknown] = k + np.unique(labels[unknown], return_inverse=True)[1]
    curve = detection.Openness(codes, predictions, k, settings["seed"])
    figures = detection.figures(scores, unknown, rejected, curve, groups, settings["seed"])
    inside = metrics.single_label(None, closed[~unknown], codes[~unknown], groups[~unknown])
    figures["closed_accuracy"] = inside["accuracy"]
    settings = {**settings, "role": "ood"}
    columns = training_columns(train, settings) | found.found
    columns |= {
        "protocol": "open-set",
        "known": f"{trial.known.store.dataset}:{trial.known.store.split}",
        "known_samples": int((~unknown).sum()),
        "known_coverage": trial.known.coverage()["coverage"],
        "unknown_samples": int(unknown.sum()),
        "unknown_classes": int(codes.max()) + 1 - k,
        "openness": 100 * float(curve.levels[-1]),
        "threshold": found.threshold,
        "known_rejected": 100 * float(rejected[~unknown].mean()),
    }
    rows = [
        trial.test.row(settings["classifier"], *figure, **columns) for figure in figures.items()
    ]
    arrays = trial.columns | {
        "classes": np.append(classes, REJECTED),
        "truth": np.minimum(codes, k).astype(np.int32),
        "predictions": predictions.astype(np.int32),
        "closed_predictions": closed.astype(np.int32),
        "scores": scores,
        "threshold": np.array(found.threshold),
        "openness": 100 * curve.levels,
        "open_f1": 100 * curve.f1(),
    }
    stores = {"train": train.provenance(), "test": trial.test.provenance()}
    stores |= {} if trial.known is trial.test else {"known": trial.known.provenance()}
    return Record("open-set", settings, stores, rows, _arrays=arrays)
