"""Reading a study file."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ood.datasets import catalog
from ood.datasets.catalog.benchmarks import load_benchmarks
from ood.datasets.load import dataset_name
from ood.datasets.tables import read_text
from ood.errors import OodError, unknown
from ood.extract.options import Running, Sampling
from ood.forms import NUMBER, check_table
from ood.presets import factory_of
from ood.probes import fewshot
from ood.protocols import fitting
from ood.protocols.request import SCORES, Request
from ood.workspace import PathLike, many

_NAMES = (str, list)
_TARGETS: dict[str, Any] = dict.fromkeys(("benchmarks", "datasets"), _NAMES)
_RUNNING: dict[str, Any] = {
    **dict.fromkeys(("precision", "device", "scheduler"), str),
    **dict.fromkeys(("batch_size", "workers"), int),
    **dict.fromkeys(("max_skipped", "timeout"), NUMBER),
}
_STUDY: dict[str, Any] = {
    "encoders": _NAMES,
    "probes": list,
    "seeds": (int, list),
    "roots": dict,
    "workspace": str,
    "report": str,
    **_TARGETS,
    **_RUNNING,
}
_ENCODER: dict[str, Any] = {
    **dict.fromkeys(("model", "name", "checkpoint", "branch", "pool", "transform"), str),
    "layer": (str, int),
    "stored": bool,
}
_VIEWS: dict[str, Any] = {"clips": int, "frames": int, "fps": NUMBER}
_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("episodes", "ways", "queries", "restarts"), int),
    **dict.fromkeys(("shots", "k"), (int, list)),
    **dict.fromkeys(("ignore_groups", "drop_duplicates", "open_set", "zero_shot"), bool),
    **dict.fromkeys(("select", "label", "text_encoder"), str),
    **dict.fromkeys(("classifier", "unknown"), _NAMES),
    "imbalance": NUMBER,
    "C": (*NUMBER, list),
}
_PROBE = {**_TARGETS, "train": str, "test": _NAMES, "transform": str, **_VIEWS, **_OPTIONS}


@dataclass(frozen=True)
class Part:
    """A dataset, or one split of it."""

    dataset: str | Path
    split: str | None

    def __str__(self) -> str:
        return dataset_name(self.dataset) + (f":{self.split}" if self.split else "")


@dataclass(frozen=True)
class Task:
    """One probe of one benchmark, dataset or train/test pairing. Every encoder meets it."""

    title: str
    options: dict[str, Any]  # for `ood.probe`
    sampling: Sampling
    transform: str | None
    benchmark: str | None = None
    parts: tuple[Part, ...] = ()  # one dataset; or a training set and its test sets


@dataclass(frozen=True)
class Study:
    encoders: list[dict[str, Any]]
    tasks: list[Task]
    seeds: list[int]
    roots: dict[str, Path]
    running: Running
    workspace: Path | None
    report: Path


def read_study(file: PathLike) -> Study:
    """Paths in the file are relative to it."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise OodError(f"The study file {path} does not exist.")
    text = read_text(path)
    try:
        return _study(tomllib.loads(text), path.absolute().parent)
    except (tomllib.TOMLDecodeError, OodError) as error:
        raise OodError(f"{path}: {error}") from None


def _study(table: dict[str, Any], folder: Path) -> Study:
    check_table(table, _STUDY, "the study")
    encoders = [_encoder(one, folder) for one in many(table.get("encoders"))]
    if not encoders:
        raise OodError('it needs encoders, such as `encoders = ["dino", "resnet50"]`.')
    tasks = [
        task
        for number, probe in enumerate(table.get("probes") or [{}], 1)
        for task in _tasks(probe, table, folder, f"probe {number}")
    ]
    seeds = many(table.get("seeds")) or [Request.seed]
    for seed in seeds:
        Request(seed=seed)
    roots = table.get("roots", {})
    check_table(roots, dict.fromkeys(roots, str), "[roots]")
    return Study(
        encoders,
        many(tasks),
        seeds,
        {name: _path(folder, root) for name, root in roots.items()},
        Running(**{key: table[key] for key in _RUNNING if key in table}),
        _path(folder, table["workspace"]) if "workspace" in table else None,
        _path(folder, table.get("report", "report")),
    )


def _encoder(entry: Any, folder: Path) -> dict[str, Any]:
    encoder = {"model": entry} if isinstance(entry, str) else entry
    check_table(encoder, _ENCODER, "an encoder")
    if "model" not in encoder:
        raise OodError(f"the encoder {entry} needs a `model`.")
    if encoder.get("stored") and len(encoder) > 2:
        raise OodError(f"{encoder['model']} is `stored`, so it takes only `model`.")
    encoder = dict(encoder)
    if factory_of(encoder["model"]) and not encoder.get("stored"):
        encoder["model"] = str(_path(folder, encoder["model"]))
    if "checkpoint" in encoder:
        encoder["checkpoint"] = _path(folder, encoder["checkpoint"])
    return encoder


def _tasks(probe: Any, study: dict[str, Any], folder: Path, place: str) -> list[Task]:
    """A probe that names no data of its own runs on the study's benchmarks and datasets."""
    check_table(probe, _PROBE, place)
    if ("train" in probe) != bool(probe.get("test")):
        raise OodError(f"{place}: `train` and `test` go together.")
    known = ["svm", "kmeans", "text-mlp", *fewshot.CLASSIFIERS, *fitting.CLASSIFIERS, *SCORES]
    for name in map(str, many(probe.get("classifier"))):
        if name.lower() not in known:
            raise unknown(f"classifier in {place}", name, known)
    targets = probe if probe.keys() & {*_TARGETS, "train"} else study
    options = {key: probe[key] for key in _OPTIONS if key in probe}
    if Path(model := options.get("text_encoder", "")).suffix and _path(folder, model).exists():
        options["text_encoder"] = str(_path(folder, model))
    sampling = Sampling(**{key: probe[key] for key in _VIEWS if key in probe})
    common = (options, sampling, probe.get("transform"))
    tasks = []
    for name in map(str, many(targets.get("benchmarks"))):
        own = re.fullmatch(r"(.*\.toml)(:.+)?", name, re.IGNORECASE)
        for one in load_benchmarks(_path(folder, name) if own else name):
            full = f"{_path(folder, own[1])}:{one.name}" if own else one.name
            tasks.append(Task(one.name, *common, benchmark=full))
    for name in many(targets.get("datasets")):
        part = _part(name, folder)
        tasks.append(Task(str(part), *common, parts=(part,)))
    if "train" in probe:
        train, *tests = (_part(name, folder) for name in (probe["train"], *many(probe["test"])))
        title = f"{train} -> {', '.join(map(str, tests))}"
        tasks.append(Task(title, *common, parts=(train, *tests)))
    if not tasks:
        raise OodError(
            f"{place} has no data: give `benchmarks`, `datasets`, or `train` and `test`."
        )
    return tasks


def _part(text: Any, folder: Path) -> Part:
    name, split = re.fullmatch(r"(.*?)(?::([^:/\\]+))?", str(text), re.DOTALL).groups()  # type: ignore[union-attr]
    own = name.lower() not in catalog.datasets() and ("/" in name or _path(folder, name).exists())
    return Part(_path(folder, name) if own else name, split)


def _path(folder: Path, text: str) -> Path:
    return folder / Path(text).expanduser()
