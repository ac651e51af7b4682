"""What there is to extract: the splits of datasets, and the parts that benchmarks need."""

import gc
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ood.datasets import catalog
from ood.datasets.catalog.benchmarks import Benchmark, Selection, load_benchmarks
from ood.datasets.load import Loader, Roots, dataset_name, is_manifest, load_dataset, open_dataset
from ood.datasets.samples import Sample, Samples, names
from ood.errors import OodError, some, unknown
from ood.extract.options import Sampling
from ood.workspace import PathLike, many

log = logging.getLogger("ood")


class Work(NamedTuple):
    samples: Samples
    sampling: Sampling
    transform: str | None


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Searching a growing listing for cycles, again and again, takes a third of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_no_collecting()
def gather(
    datasets: Sequence[PathLike],
    splits: Sequence[str],
    benchmarks: Sequence[PathLike],
    root: Roots,
    media: str | None,
    samplings: Sequence[Sampling],
    transform: str | None,
) -> list[Work]:
    """Every listing is read before any model is loaded, so a mistake shows at once."""
    found = [one for name in benchmarks for one in load_benchmarks(name)]
    _check_roots(root, [*datasets, *(s.dataset for one in found for s in one.selections)])
    if found and (splits or list(samplings) != [Sampling(seed=samplings[0].seed)]):
        raise OodError("A benchmark sets its own splits and views; leave those options out.")
    work = [
        Work(samples, sampling, transform)
        for dataset in datasets
        for samples in load_dataset(dataset, splits, root, media)
        for sampling in samplings
    ]
    opened: dict[str, Loader] = {}  # a dataset's folder is walked once
    listings: dict[str, Samples] = {}
    for benchmark in found:
        if benchmark.transform and transform not in (None, benchmark.transform):
            raise OodError(f"{benchmark.name} uses --transform {benchmark.transform}.")
        for selection in benchmark.selections:
            key = repr(replace(selection, perturb=None))  # many sets are one listing, perturbed
            if key not in listings:
                place = _location(selection, root)
                if repr(place) not in opened:
                    opened[repr(place)] = open_dataset(*place, media)
                parts = opened[repr(place)](many(selection.split))
                listings[key] = _selected(benchmark, selection, parts)
            samples = listings[key]
            views = replace(samplings[0], **selection.views(samples.media == "video"))
            work.append(Work(samples, views, benchmark.transform or transform))
    return many(work)


def _location(selection: Selection, root: Roots) -> tuple[PathLike, Roots]:
    """A selection's dataset and root. `--root NAME=PATH` overrides what the benchmark says."""
    if isinstance(root, Mapping) and selection.name in root:
        kept = is_manifest(selection.dataset) and not is_manifest(root[selection.name])
        return selection.dataset if kept else selection.name, root
    return selection.dataset, selection.root or root


def _selected(benchmark: Benchmark, selection: Selection, splits: list[Samples]) -> Samples:
    if len(splits) > 1:
        raise OodError(
            f"{benchmark.name}: {selection.name} has the splits {some(s.split for s in splits)}; "
            f"give `{selection.role}` a `split`."
        )
    [samples] = splits
    subset = selection.subset(samples.columns)
    for column, wanted in subset.items():
        selection.check_names(
            column, wanted, _names(samples, column, samples.rows + samples.absent)
        )
    if not (samples := samples.only(subset)).rows:
        raise OodError(f"{samples.root} has no files of the classes that {benchmark.name} needs.")
    for column, wanted in subset.items():
        if lacking := sorted(set(wanted) - _names(samples, column, samples.rows)):
            log.warning(
                "%s has no files of %s, so its figures are not those of the whole of %s.",
                *(samples.title, some(lacking, 4), benchmark.name),
            )
    return samples


def _names(samples: Samples, column: str, rows: list[Sample]) -> set[str]:
    place = samples.columns.index(column)
    return {name for row in rows for name in names(row.labels[place])}


def _check_roots(root: Roots, datasets: list[PathLike]) -> None:
    entries, wanted = catalog.datasets(), map(dataset_name, datasets)
    sources = {name: (name in entries and entries[name].source) or name for name in wanted}
    if isinstance(root, Mapping):
        for name in root:
            if name not in {*sources, *sources.values()}:
                raise unknown("dataset in --root", name, sources)
    elif (
        root is not None and len(set(sources.values())) > 1 and not all(map(is_manifest, datasets))
    ):
        raise OodError(f"One --root cannot serve {some(sources)}; give --root NAME=PATH for each.")
