"""Answering a request from saved records where they exist, and saving what is fitted.

A request falls into parts, one for each classifier and number of shots. A part's digest covers
its settings and its stores, so it is known before any feature is read. Each record lists the
parts that it answers, with its place among their records and how many those are.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ood.digests import fingerprint
from ood.errors import DamagedError
from ood.protocols.classifiers import Classifier, identity
from ood.protocols.data import Data
from ood.protocols.request import Request, called
from ood.results.record import Record, Row
from ood.results.result import Result
from ood.workspace import Workspace, many

log = logging.getLogger("ood")


class Plan(Result):
    """A dry run: the saved records that would be reused, and the fits that are `missing`."""

    def __init__(self, records: Sequence[Record], missing: list[Row], per_class: bool) -> None:
        super().__init__(records, per_class)
        self.missing = missing


@dataclass(frozen=True)
class _Part:
    classifier: Classifier
    settings: dict[str, Any]  # those that tell its records from the other parts'
    digest: str


class Ledger:
    """Runs requests. Results on plain arrays are saved only with `save_arrays`."""

    def __init__(
        self, workspace: Workspace, *, reuse: bool, dry_run: bool, save_arrays: bool
    ) -> None:
        self.workspace, self.reuse, self.dry_run = workspace, reuse, dry_run
        self.save_arrays = save_arrays
        self.missing: list[Row] = []

    def answer(self, request: Request, data: Data, tests: Sequence[Data] = ()) -> list[Record]:
        """With `tests`, `data` is the training set."""
        request.check(trained=bool(tests))
        parts = list({part.digest: part for part in _parts(request, data, tests)}.values())
        answers = {part.digest: self._saved(part.digest) if self.reuse else [] for part in parts}
        missing = [part for part in parts if not answers[part.digest]]
        if self.dry_run:
            self.missing += [_summary(part, request, data, tests) for part in missing]
        elif missing:
            shots = many([part.settings["shots"] for part in missing if "shots" in part.settings])
            rest = request.only(many([part.classifier for part in missing]), shots)
            made = rest.trained(data, tests) if tests else rest.alone(data)
            for part in missing:
                own = [r for r in made if part.settings.items() <= r.settings.items()]
                answers[part.digest] = own
                for place, record in enumerate(own):
                    self._save(record, {part.digest: [place, len(own)]})
        return [record for records in answers.values() for record in records]

    def _saved(self, digest: str) -> list[Record]:
        """All of a part's records, or none."""
        found = self._index[digest]
        if {count for _, count in found} != {len(found)}:
            return []
        return [found[place] for place in sorted(found)]

    @cached_property
    def _index(self) -> dict[str, dict[tuple[int, ...], Record]]:
        index: dict[str, dict[tuple[int, ...], Record]] = defaultdict(dict)
        for record in self._load("[!.]*.npz"):
            for digest, place in record.stores["test"].get("answers", {}).items():
                index[digest][tuple(place)] = record
        return index

    def _load(self, pattern: str) -> Iterator[Record]:
        for path in self.workspace.results.glob(pattern):
            with suppress(DamagedError):  # it counts as missing, and the new fit replaces it
                yield Record.load(path)

    def _save(self, record: Record, answers: dict[str, list[int]]) -> None:
        if record.stores["test"]["source"] == "arrays" and not self.save_arrays:
            return
        for earlier in self._load(f"[!.]*--{record.key[:12]}.npz"):  # asked for in other words
            answers = earlier.stores["test"].get("answers", {}) | answers
        record.stores["test"] = record.stores["test"] | {"answers": answers}
        try:
            record.save(self.workspace)
        except OSError as error:
            log.warning("The result is not saved: %s (%s).", error.strerror, self.workspace.results)


def _parts(request: Request, data: Data, tests: Sequence[Data]) -> Iterator[_Part]:
    sets = [[d.store.revision, d.title, d.selection, d.role, d.variant] for d in (data, *tests)]
    text = request.text.identity if request.text and request.task == "zero-shot" else None
    classifiers = request.classifiers(trained=bool(tests))
    whole = [one for one in classifiers if tests or called(one, "kmeans")]
    episodic = [one for one in classifiers if one not in whole]
    wanted = [(one, [shots]) for shots in many(request.shots) or [5] for one in episodic]
    for classifier, shots in wanted + [(one, []) for one in whole]:
        name = classifier.lower() if isinstance(classifier, str) else classifier
        if called(name, "svm") and not request.task:
            name = "svm-ovr" if tests else "svm-ovo"
        settings = identity(name) | ({"shots": shots[0]} if shots else {})
        asked = vars(request.only([name], shots)) | settings | {"device": None, "text": text}
        plain = {key: many(value) for key, value in asked.items() if value is not None}
        yield _Part(
            name, settings, fingerprint([json.dumps(plain, default=str, sort_keys=True), sets])
        )


def _summary(part: _Part, request: Request, data: Data, tests: Sequence[Data]) -> Row:
    store = (tests[-1] if tests else data).store
    row = {"model": store.model, "dataset": store.dataset, "split": store.split, **part.settings}
    row |= {"train": f"{data.store.dataset}:{data.store.split}"} if tests else {}
    return row | request.context
