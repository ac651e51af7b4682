"""From what a user calls a dataset to its `Samples`."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from ood.datasets import catalog
from ood.datasets.folders import read_folders
from ood.datasets.samples import Media, Sample, Samples, Splits
from ood.datasets.tree import LayoutError, Tree, as_text
from ood.errors import OodError, unknown
from ood.workspace import PathLike

Roots = PathLike | Mapping[str, PathLike] | None


def dataset_name(dataset: PathLike) -> str:
    """The name in the workspace: the catalogue's name, or the folder's."""
    if entry := _entry(dataset):
        return entry.name
    return as_text(Path(os.path.abspath(Path(dataset).expanduser())).name)  # noqa: PTH100


def load_dataset(
    dataset: PathLike, splits: Sequence[str] = (), root: Roots = None, media: str | None = None
) -> list[Samples]:
    """The named splits of a catalogue dataset or a folder; by default its usual ones."""
    if media not in (None, "image", "video", "all"):
        raise unknown("media", str(media), ("image", "video", "all"))
    if entry := _entry(dataset):
        try:
            return _load_entry(entry, splits, root)
        except LayoutError as error:
            raise OodError(
                f"{error}\n{entry.title} is expected as {entry.layout}\n"
                f"Download it from {entry.page}, and name its folder with --root."
            ) from None
    path = _find_path(dataset, root)
    found, kind = read_folders(Tree(path), media)
    name = dataset_name(dataset)
    return [
        _samples(name, split, name, path, kind, _split(name, found, split, list(found)))
        for split in splits or found
    ]


def _entry(dataset: PathLike) -> catalog.Entry | None:
    return catalog.datasets().get(dataset.lower()) if isinstance(dataset, str) else None


def _places(names: Sequence[str], root: Roots) -> list[Path]:
    """Where a dataset called one of `names` may be, best first."""
    if isinstance(root, Mapping):
        root = next((root[name] for name in names if name in root), None)
    if root is not None:
        return [Path(root).expanduser()]
    parents = [parent for parent in (os.environ.get("OOD_DATA"), "data") if parent]
    return [Path(parent).expanduser() / name for parent in parents for name in names]


def _find_path(dataset: PathLike, root: Roots) -> Path:
    given = Path(dataset).expanduser()
    places = _places([dataset_name(dataset)], root)
    named_root = root is not None and (not isinstance(root, Mapping) or given.name in root)
    if named_root and given.exists() and not (places[0].exists() and given.samefile(places[0])):
        raise OodError(f"Both {given} and --root {places[0]} say where the data is; give one.")
    for place in [given, *places] if named_root or len(given.parts) == 1 else [given]:
        if place.is_dir():
            return place.absolute()
        if place.exists():
            raise OodError(f"{place} is a file; a dataset is a folder of class folders.")
    if named_root or len(given.parts) != 1:
        raise OodError(f"The dataset folder {places[0] if named_root else given} does not exist.")
    problem = unknown("dataset", str(dataset), catalog.datasets())
    raise OodError(f"{problem} Or give the path of a folder of class folders.")


def _load_entry(entry: catalog.Entry, splits: Sequence[str], root: Roots) -> list[Samples]:
    places = _places([name for name in (entry.name, entry.source) if name], root)
    folder = next((place.absolute() for place in places if place.is_dir()), None)
    if folder is None:
        raise LayoutError(f"{entry.name} was not found at {' or '.join(map(str, places))}.")
    module, _, function = entry.reader.partition(".")
    found = getattr(import_module(f"ood.datasets.readers.{module}"), function)(Tree(folder), entry)
    usual = [split for split in entry.splits if split in found]
    loaded = [
        _samples(
            entry.name,
            split,
            entry.source or entry.name,
            folder,
            entry.media,
            _split(entry.name, found, split, usual),
            entry.splits.get(split, 0),
            tuple(entry.columns),
        )
        for split in splits or usual
    ]
    empty = [samples for samples in loaded if not samples.rows]
    if empty and (splits or len(empty) == len(loaded)):
        example = f", such as {empty[0].absent[0].id}," if empty[0].absent else ""
        raise LayoutError(
            f"None of the {len(empty[0].absent):,} files that {empty[0].title} lists{example} "
            f"is under {folder}."
        )
    return loaded


def _split(name: str, found: Splits, split: str, usual: list[str]) -> list[Sample]:
    if split in found:
        return found[split]
    if split == "all":
        return [row for part in usual for row in found[part]]
    raise unknown(f"split of {name}", split, [*found, "all"])


def _samples(
    name: str,
    split: str,
    source: str,
    root: Path,
    media: Media,
    listed: list[Sample],
    expected: int = 0,
    columns: tuple[str, ...] = ("label",),
) -> Samples:
    rows = sorted(dict.fromkeys(listed), key=lambda row: row.id)  # a repeated line is one sample
    for first, second in pairwise(rows):
        if first.id == second.id:
            raise OodError(
                f"{name} lists the sample {first.id!r} twice, and differently: "
                f"{first.path} as {first.labels[0]!r}, {second.path} as {second.labels[0]!r}."
            )
    present = [row for row in rows if row.path is not None]
    absent = [row for row in rows if row.path is None]
    return Samples(
        name, split, source, root, media, present, absent, max(expected, len(rows)), columns
    )
