"""What there is to extract: the splits of datasets, and the parts that benchmarks need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ood.datasets import catalog
from ood.datasets.catalog.benchmarks import Benchmark, Selection, load_benchmarks
from ood.datasets.load import Roots, dataset_name, load_dataset
from ood.datasets.samples import Samples, names
from ood.errors import OodError, some, unknown
from ood.extract.options import Sampling
from ood.workspace import PathLike


class Work(NamedTuple):
    samples: Samples
    sampling: Sampling
    transform: str | None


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
    wanted = [*map(dataset_name, datasets), *(s.name for one in found for s in one.selections)]
    _check_roots(root, wanted)
    if found and (splits or list(samplings) != [Sampling(seed=samplings[0].seed)]):
        raise OodError("A benchmark sets its own splits and views; leave those options out.")
    work = [
        Work(samples, sampling, transform)
        for dataset in datasets
        for samples in load_dataset(dataset, splits, root, media)
        for sampling in samplings
    ]
    listings: dict[str, Samples] = {}
    for benchmark in found:
        if benchmark.transform and transform not in (None, benchmark.transform):
            raise OodError(f"{benchmark.name} uses --transform {benchmark.transform}.")
        for selection in benchmark.selections:
            key = repr(replace(selection, perturb=None))  # many sets are one listing, perturbed
            if key not in listings:
                listings[key] = _selected(benchmark, selection, root, media)
            samples = listings[key]
            views = replace(samplings[0], **selection.views(samples.media == "video"))
            work.append(Work(samples, views, benchmark.transform or transform))
    return [one for place, one in enumerate(work) if one not in work[:place]]


def _selected(
    benchmark: Benchmark, selection: Selection, root: Roots, media: str | None
) -> Samples:
    overridden = isinstance(root, Mapping) and selection.name in root
    dataset = selection.name if overridden else selection.dataset
    folder = root if overridden or selection.root is None else selection.root
    splits = load_dataset(dataset, [selection.split] if selection.split else [], folder, media)
    if len(splits) > 1:
        raise OodError(
            f"{benchmark.name}: {selection.name} has the splits {some(s.split for s in splits)}; "
            f"give `{selection.role}` a `split`."
        )
    [samples] = splits
    subset = selection.subset(samples.columns)
    for column, wanted in subset.items():
        place = samples.columns.index(column)
        rows = samples.rows + samples.absent
        selection.check_names(column, wanted, {n for row in rows for n in names(row.labels[place])})
    if not (samples := samples.only(subset)).rows:
        raise OodError(f"{samples.root} has no files of the classes that {benchmark.name} needs.")
    return samples


def _check_roots(root: Roots, datasets: list[str]) -> None:
    entries = catalog.datasets()
    sources = {name: (name in entries and entries[name].source) or name for name in datasets}
    if isinstance(root, Mapping):
        for name in root:
            if name not in {*sources, *sources.values()}:
                raise unknown("dataset in --root", name, sources)
    elif root is not None and len(set(sources.values())) > 1:
        raise OodError(f"One --root cannot serve {some(sources)}; give --root NAME=PATH for each.")
