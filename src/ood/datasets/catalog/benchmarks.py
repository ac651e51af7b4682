"""Benchmarks: which parts of which datasets meet, and how their classes correspond."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ood.datasets import catalog
from ood.datasets.load import dataset_name, is_manifest
from ood.datasets.samples import Subset
from ood.datasets.tables import read_text
from ood.digests import fingerprint
from ood.errors import OodError, unknown
from ood.forms import NUMBER, check_table
from ood.perturbations import expand
from ood.presets import TRANSFORMS
from ood.workspace import PathLike, many

ROLES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("shift", "open-set", "zero-shot"), ("train", "ind", "ood")),
    **dict.fromkeys(("clustering", "few-shot"), ("sets",)),
}
TRAINING_CLIPS = 10
_SELECTION: dict[str, Any] = {
    "dataset": str,
    "split": str,
    "root": str,
    "label": str,
    "classes": (str, list, dict),
    "where": dict,
    "clips": int,
    "frames": int,
    "fps": NUMBER,
    "augment": bool,
    "perturb": (str, list),
}
_SETTINGS: dict[str, Any] = {
    "classifier": (str, list),
    "ways": int,
    "shots": (int, list),
    "queries": int,
    "episodes": int,
    "ignore_groups": bool,
    "unknown": (str, list),
}
_BENCHMARK: dict[str, Any] = {
    **dict.fromkeys(("title", "source", "departs", "task", "transform"), str),
    **dict.fromkeys(("ind", "ood", "sets"), (dict, list)),
    "train": dict,
    "classes": _SELECTION["classes"],
    **_SETTINGS,
}


@dataclass(frozen=True)
class Selection:
    """Part of a dataset, and the views that are taken of it."""

    role: str
    dataset: str | Path  # a catalogue name, or the path of the user's own data
    split: str | None = None
    root: Path | None = None
    label: str | None = None  # the column that holds the classes; the first by default
    classes: dict[str, str] | None = None  # the dataset's name for a class -> the benchmark's
    where: Subset = field(default_factory=dict)
    clips: int | None = None
    frames: int | None = None
    fps: float | None = None
    augment: bool | None = None
    perturb: str | None = None

    @property
    def name(self) -> str:
        return dataset_name(self.dataset)

    @property
    def title(self) -> str:
        return f"{self.name}:{self.split}" if self.split else self.name

    def views(self, video: bool) -> dict[str, Any]:
        """Training videos get ten augmented clips unless the benchmark says otherwise."""
        training = video and self.role == "train"
        return {
            "augment": training if self.augment is None else self.augment,
            "clips": self.clips or (TRAINING_CLIPS if training else None),
            "frames": self.frames,
            "fps": self.fps,
            "perturb": self.perturb,
        }

    def subset(self, columns: Iterable[str]) -> Subset:
        """What this selection keeps, given the dataset's label columns."""
        columns = list(columns)
        subset = dict(self.where)
        if self.classes is not None:
            subset[self.label or columns[0]] = list(self.classes)
        for column in filter(None, (*subset, self.label)):
            if column not in columns:
                raise unknown(f"label column of {self.name}", column, columns)
        return subset

    def check_names(self, column: str, wanted: Iterable[str], present: Iterable[str]) -> None:
        """A misspelt class is an error; an official one that this copy happens to lack is not."""
        official = self.name if column == "label" else f"{self.name}.{column}"
        own = isinstance(self.dataset, Path) or self.name not in catalog.datasets()
        known = {*present, *(() if own else catalog.class_lists().get(official, ()))} - {""}
        for name in wanted:
            if name not in known:
                raise unknown(
                    f"{'class' if column == 'label' else column} of {self.title}",
                    name,
                    sorted(known),
                )


@dataclass(frozen=True)
class Benchmark:
    name: str
    task: str
    selections: list[Selection]
    settings: dict[str, Any]  # defaults for the options of `ood probe`
    transform: str | None = None
    title: str = ""
    source: str = ""
    departs: str = ""  # from the source's protocol

    @property
    def definition(self) -> str:
        """A digest of all that shapes the figures; where the data lies is no part of it."""
        parts = [{**asdict(one), "dataset": one.name, "root": None} for one in self.selections]
        parts = [{key: part[key] for key in part if part[key] not in (None, {})} for part in parts]
        return fingerprint([self.task, parts, self.settings, self.transform])


@cache
def builtin() -> dict[str, Benchmark]:
    tables = tomllib.loads(catalog.catalog_text("benchmarks.toml"))
    return {name: _benchmark(name, table, None) for name, table in tables.items()}


def load_benchmarks(wanted: PathLike) -> list[Benchmark]:
    """A catalogue name, `FILE.toml` for all of a file's benchmarks, or `FILE.toml:NAME`."""
    match = re.fullmatch(r"(.*\.toml)(?::(.+))?", str(wanted), re.IGNORECASE | re.DOTALL)
    if not match:
        if str(wanted) not in builtin():
            problem = unknown("benchmark", str(wanted), builtin())
            raise OodError(f"{problem} Or give the path of a .toml file.")
        return [builtin()[str(wanted)]]
    path = Path(match[1]).expanduser()
    try:
        tables = tomllib.loads(read_text(path))
        if not tables or tables.keys() & {"train", "sets"}:  # one benchmark, named by its file
            tables = {path.stem: tables}
        found = {name: _benchmark(name, table, path.parent) for name, table in tables.items()}
        if taken := found.keys() & builtin().keys():
            raise OodError(f"{min(taken)!r} is a built-in benchmark; choose another name.")
        if match[2] and match[2] not in found:
            raise unknown("benchmark", match[2], found)
    except (tomllib.TOMLDecodeError, OodError) as error:
        raise OodError(f"{path}: {str(error).removeprefix(f'{path} ')}") from None
    return [found[match[2]]] if match[2] else list(found.values())


def _benchmark(name: str, table: Any, folder: Path | None) -> Benchmark:
    _check(table, _BENCHMARK, f"[{name}]")
    task = table.get("task", "shift")
    if task not in ROLES:
        raise unknown(f"task of [{name}]", task, ROLES)
    given = {role for roles in ROLES.values() for role in roles if table.get(role)}
    if not given <= set(ROLES[task]) or ROLES[task][0] not in given or given == {"train"}:
        needs = "`train`, and `ind` or `ood`" if "train" in ROLES[task] else "`sets`"
        raise OodError(f"[{name}] is a {task} benchmark, so it takes {needs}.")
    selections = many(
        [
            selection
            for role in ROLES[task]
            for entry in many(table.get(role))
            for selection in _selections(
                role, entry, table.get("classes"), folder, f"{name}.{role}"
            )
        ]
    )
    if sum(selection.role == "train" for selection in selections) > 1:
        raise OodError(f"{name}.train can have only one perturbation, with its severity.")
    if (transform := table.get("transform")) not in (None, *TRANSFORMS):
        raise unknown(f"transform of [{name}]", transform, TRANSFORMS)
    settings = {key: table[key] for key in _SETTINGS if key in table}
    texts = ("transform", "title", "source", "departs")
    return Benchmark(name, task, selections, settings, **{k: table[k] for k in texts if k in table})


def _selections(
    role: str, entry: Any, classes: Any, folder: Path | None, place: str
) -> list[Selection]:
    """One selection, or one for each perturbation that the entry lists."""
    _check(entry, _SELECTION, place)
    if not entry.get("dataset"):
        raise OodError(f"{place} needs a `dataset`.")
    fields = dict(entry)
    if "split" in entry:
        fields["split"] = entry["split"].lower()
    if folder is not None:  # paths are relative to the file
        path = folder / Path(entry["dataset"]).expanduser()
        named = "root" in entry or entry["dataset"].lower() in catalog.datasets()
        if is_manifest(path) or (not named and (path.exists() or "/" in entry["dataset"])):
            fields["dataset"] = path
        if "root" in entry:
            fields["root"] = folder / Path(entry["root"]).expanduser()
    fields["classes"] = _mapping(entry.get("classes", classes), place)
    fields["where"] = {key: _names(value, place) for key, value in entry.get("where", {}).items()}
    perturbations = [p for one in many(fields.pop("perturb", None)) for p in expand(str(one))]
    if fields.get("label", "label") in fields["where"] and fields["classes"]:
        raise OodError(f"{place}: `classes` and `where` both choose the classes; keep one.")
    return [Selection(role, **fields, perturb=one) for one in perturbations] or [
        Selection(role, **fields)
    ]


def _mapping(classes: Any, place: str) -> dict[str, str] | None:
    if classes is None:
        return None
    if isinstance(classes, str):
        if classes not in catalog.class_lists():
            raise unknown(f"class list in {place}", classes, catalog.class_lists())
        classes = catalog.class_lists()[classes]
    if isinstance(classes, list):
        classes = {name: name for name in _names(classes, place)}
    mapping: dict[str, str] = {}
    for shared, own in classes.items():
        for name in _names(own, place):
            if mapping.setdefault(name, shared) != shared:
                raise OodError(f"{place} maps {name!r} to both {mapping[name]!r} and {shared!r}.")
    if not mapping:
        raise OodError(f"{place} has no classes.")
    return mapping


def _names(value: Any, place: str) -> list[str]:
    names = many(value)
    if not names or not all(type(name) in (str, int) for name in names):
        raise OodError(f"{place}: expected a name or a list of names, not {value!r}.")
    return [str(name) for name in names]


def _check(table: Any, form: dict[str, Any], place: str) -> None:
    check_table(table, form, place)
    for key, value in table.items():
        if type(value) in NUMBER and not value > 0:
            raise OodError(f"{place}: `{key}` must be positive, not {value}.")
