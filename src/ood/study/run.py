"""`ood.run_study`."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from ood.datasets import catalog
from ood.datasets.catalog.benchmarks import load_benchmarks
from ood.datasets.load import dataset_name
from ood.errors import OodError, unknown
from ood.extract.encoders.spec import ModelSpec, model_specs
from ood.extract.job import extract, finished_stores
from ood.extract.work import Work, gather
from ood.probing import probe
from ood.protocols.reuse import Plan
from ood.results.record import Record, Row
from ood.results.result import Rows
from ood.store.find import Shelf
from ood.store.read import Store
from ood.study.file import Study, Task, read_study
from ood.workspace import PathLike, Workspace, many

log = logging.getLogger("ood")


@dataclass(eq=False)
class Cell:
    """One encoder on one task."""

    encoder: dict[str, Any]
    task: Task
    name: str
    stores: list[Store] = field(default_factory=list)
    to_extract: int = 0  # stores that were missing when the run began
    to_fit: int | None = None  # likewise results; unknown until the stores exist
    error: str | None = None

    def row(self, dry_run: bool) -> Row:
        needed = bool(self.to_extract) or self.to_fit != 0
        status = ("to do" if dry_run else "done") if needed else "up to date"
        return {
            "model": self.name,
            "data": self.task.title,
            "probe": self.task.options,
            "status": "failed" if self.error else status,
            "extract": self.to_extract,
            "fit": self.to_fit,
            "error": self.error,
        }


class Outcome(Rows):
    """A row for each encoder and probe; the `records` of those that ran; and the `report`."""

    def __init__(self, rows: list[Row], records: list[Record], report: Path | None) -> None:
        super().__init__(rows)
        self.records, self.report = records, report
        self.failed = [row for row in rows if row["error"]]


def run_study(
    file: PathLike,
    *,
    dry_run: bool = False,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Outcome:
    """Extract and fit whatever a study lacks, and write its report.

    A cell that fails does not stop the others: see `failed`. `dry_run` only gives the plan.
    """
    study = read_study(file)
    runner = _Runner(study, Workspace.at(workspace or study.workspace), dry_run)
    cells = [runner.run(task) for task in study.tasks]
    records, report = list(runner.records.values()), None
    if records and not dry_run:
        from ood.report.build import write_report

        report = write_report(out or study.report, workspace=runner.home.path, records=records)
    return Outcome([cell.row(dry_run) for task in cells for cell in task], records, report)


class _Runner:
    def __init__(self, study: Study, home: Workspace, dry_run: bool) -> None:
        self.study, self.home, self.dry_run = study, home, dry_run
        self.records: dict[str, Record] = {}
        self._specs: dict[int, ModelSpec] = {}
        used = {name for task in study.tasks for name in _dataset_names(task)}
        for name in study.roots.keys() - used:
            raise unknown("dataset in [roots]", name, sorted(used))

    def run(self, task: Task) -> list[Cell]:
        cells = [Cell(one, task, one.get("name", one["model"])) for one in self.study.encoders]
        by_transform = defaultdict(list)
        for cell in cells:
            if not cell.encoder.get("stored"):
                by_transform[task.transform or cell.encoder.get("transform")].append(cell)
        for transform, alike in by_transform.items():
            _together(alike, lambda some, transform=transform: self._extract(some, transform))  # type: ignore[misc]
        ready = [c for c in cells if not c.error and not (self.dry_run and c.to_extract)]
        _together(ready, self._probe)
        return cells

    def _spec(self, cell: Cell, frames: int | None) -> ModelSpec:
        encoder = cell.encoder
        if id(encoder) not in self._specs:  # a checkpoint is read once for its checksum
            lists = (many(encoder.get(key)) for key in ("model", "name", "checkpoint"))
            settings = (encoder.get(key) for key in ("branch", "layer", "pool", "transform"))
            [self._specs[id(encoder)]] = model_specs(*lists, *settings, None)  # type: ignore[arg-type, call-arg]
        cell.name = self._specs[id(encoder)].shown
        return replace(self._specs[id(encoder)], frames=frames)

    def _extract(self, cells: list[Cell], transform: str | None) -> None:
        task = cells[0].task
        specs = [self._spec(cell, task.sampling.frames) for cell in cells]
        work = self._work(task, transform)
        job = (self.home, specs, work, self.study.running)
        stores = finished_stores(*job)
        for place, cell in enumerate(cells):
            cell.to_extract = max(cell.to_extract, stores[place :: len(cells)].count(None))
        if None in stores and not self.dry_run:
            stores = list(extract(*job))
        for place, cell in enumerate(cells):
            cell.stores = [store for store in stores[place :: len(cells)] if store is not None]

    def _work(self, task: Task, transform: str | None) -> list[Work]:
        def listed(datasets: Any, split: Any, benchmark: Any, names: set[str]) -> list[Work]:
            roots = {name: root for name, root in self.study.roots.items() if name in names}
            what = (many(datasets), many(split), many(benchmark))
            return gather(*what, roots or None, None, [task.sampling], transform)

        if task.benchmark:
            return listed(None, None, task.benchmark, _dataset_names(task))
        return [
            work
            for part in task.parts
            for work in listed(part.dataset, part.split, None, _with_sources([part.dataset]))
        ]

    def _probe(self, cells: list[Cell]) -> None:
        task = cells[0].task
        for cell in cells:
            if cell.encoder.get("stored"):
                cell.stores = self._stored(cell)
        options = {**task.options, "workspace": self.home.path, "reuse": True}
        if task.benchmark:
            options["benchmark"] = task.benchmark
        elif len(task.parts) > 1:
            train, *tests = (
                f"{p.dataset}:{p.split}" if p.split else str(p.dataset) for p in task.parts
            )
            options |= {"train": train, "test": tests}
        if task.benchmark or len(task.parts) > 1:
            options["model"] = [store.model for cell in cells for store in cell.stores]
        stores = list({store.path: store for cell in cells for store in cell.stores}.values())
        missing = []
        for seed in self.study.seeds:
            missing += cast(Plan, probe(stores, **options, seed=seed, dry_run=True)).missing
        for cell in cells:
            models = {store.model for store in cell.stores}
            cell.to_fit = max(cell.to_fit or 0, sum(row["model"] in models for row in missing))
        if not self.dry_run:
            if missing:
                log.info("%s: fitting %d probes.", task.title, len(missing))
            for seed in self.study.seeds:
                self.records |= {r.key: r for r in probe(stores, **options, seed=seed).records}

    def _stored(self, cell: Cell) -> list[Store]:
        shelf, task, model = Shelf(self.home), cell.task, cell.encoder["model"]
        if task.benchmark:  # the benchmark picks those that serve it
            return [store for store in shelf.chosen(None, model) if store.complete]
        return [s for part in task.parts for s in shelf.select(model, part.dataset, part.split)]


def _together(cells: list[Cell], step: Callable[[list[Cell]], None]) -> None:
    """Cells share decoding and samples when they run as one; if that fails, each runs alone."""
    if not cells:
        return
    try:
        step(cells)
    except Exception as error:  # a user's own model can raise anything
        if len(cells) > 1:
            for cell in cells:
                _together([cell], step)
            if len(sound := [cell for cell in cells if not cell.error]) in range(2, len(cells)):
                _together(sound, step)
        else:
            known = isinstance(error, OodError)
            cells[0].error = str(error) if known else f"{type(error).__name__}: {error}"
            log.warning("%s on %s failed; carrying on.", cells[0].name, cells[0].task.title)


def _dataset_names(task: Task) -> set[str]:
    found = load_benchmarks(task.benchmark) if task.benchmark else []
    datasets = [part.dataset for part in task.parts]
    return _with_sources(datasets + [s.dataset for one in found for s in one.selections])


def _with_sources(datasets: list[Any]) -> set[str]:
    names, entries = {dataset_name(one) for one in datasets}, catalog.datasets()
    return names | {entries[name].source or name for name in names if name in entries}
