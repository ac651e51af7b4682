"""Zero-shot recognition: learn where seen classes' names point, and test on unseen classes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ood.digests import checksum
from ood.errors import OodError, some
from ood.probes.textmap import FEWEST_CLASSES, fit_text_map
from ood.protocols.classifiers import Classifier
from ood.protocols.data import Data
from ood.protocols.fitting import encode
from ood.protocols.leaks import without_leaks
from ood.protocols.shift import scored_record
from ood.protocols.unseen import method, seen, without_classes
from ood.results.record import Record
from ood.results.result import linked

log = logging.getLogger("ood")


class Text(Protocol):
    """Where name vectors come from: see `ood.extract.text.TextEncoder`."""

    chosen: bool  # by the user

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str: ...

    def vectors(self, names: Sequence[str]) -> np.ndarray: ...


def evaluate(
    train: Data,
    tests: Sequence[Data],
    classifiers: Sequence[Classifier],
    context: dict[str, Any],
    *,
    unknown: Sequence[str],
    text: Text,
    seed: int,
    drop_duplicates: bool,
) -> list[Record]:
    """A record for each test set; two where `unknown` divides one into seen and unseen classes."""
    [name] = {method(one, ["text-mlp"], "--zero-shot") for one in classifiers}
    train = without_classes(train, tests, unknown)
    tests = [part for test in tests for part in _parts(train, test, bool(unknown))]
    if all(test.role == "ind" for test in tests):
        raise OodError(
            "Every test class is also a training class, so none is unseen. Hold classes out with "
            "--unknown CLASS, or add a --test set of other classes."
        )
    train = without_leaks(train, tests, drop_duplicates)
    classes = np.unique(train.labels)
    if len(classes) < FEWEST_CLASSES:
        raise OodError(
            f"{train.title} has {len(classes)} classes to train on. Zero-shot needs "
            f"{FEWEST_CLASSES} or more, as it holds two out to decide when to stop."
        )
    names = np.unique(np.concatenate([classes, *(test.labels for test in tests)]))
    vectors = text.vectors(names.tolist())
    _warn_of_twins(names, vectors, text)
    log.info("%s: mapping the names of %d classes to features.", train.title, len(classes))
    problem = (train.read(), encode(train.labels, classes), vectors[encode(classes, names)])
    model, steps, held_out = fit_text_map(*problem, seed)
    settings = {
        "classifier": name,
        "text_encoder": text.name,
        "text_digest": text.identity,
        **context,
    }
    settings |= {"seed": int(seed), **({"unknown": sorted(unknown)} if unknown else {})}
    found = {"protocol": "zero-shot", "steps": steps, "temperature": model.temperature}
    records = []
    for test in tests:
        among = np.unique([*classes, *test.labels] if test.role == "ind" else test.labels)
        scores = model.scores(test.read(), vectors[encode(among, names)])
        columns = found | {"held_out_accuracy": held_out, "candidates": len(among)}
        truth = encode(test.labels, among)
        record = scored_record(train, test, among, truth, scores, settings, columns)
        records.append(replace(record, protocol="zero-shot"))
    return linked(records)


def _parts(train: Data, test: Data, divisible: bool) -> Iterator[Data]:
    """Seen classes are tested only as the InD set: another part of the data trained on."""
    old = seen(test, np.unique(train.labels))
    home = test.role == "ind" or train.store.header.source == test.store.header.source
    strangers = test.role == "ind" and not (old.all() or divisible)
    if strangers:
        raise OodError(
            f"The InD set {test.title} has unseen classes: {some(np.unique(test.labels[~old]))}."
        )
    if old.any() and not (home and (divisible or (old.all() and test.role != "ood"))):
        raise OodError(
            f"{test.title} has classes that are also training classes: "
            f"{some(np.unique(test.labels[old]))}. Zero-shot tests on unseen classes; hold these "
            "out of training with --unknown CLASS, or leave them out in a benchmark file."
        )
    if len(new := np.unique(test.labels[~old])) == 1:
        raise OodError(
            f"{test.title} has one unseen class, {new[0]}, and zero-shot chooses among two or more."
        )
    if old.any():
        yield replace(test.part(old), role="ind")
    if len(new):
        yield replace(test.part(~old), role="ood")


def _warn_of_twins(names: np.ndarray, vectors: np.ndarray, text: Text) -> None:
    first: dict[str, str] = {}
    for name, vector in zip(names.tolist(), vectors, strict=True):
        if (twin := first.setdefault(checksum(vector), name)) != name:
            log.warning("%s cannot tell the names %r and %r apart.", text.name, twin, name)
