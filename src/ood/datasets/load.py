"""From what a user calls a dataset to its `Samples`."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import pairwise, starmap
from operator import attrgetter, eq
from pathlib import Path

from ood.datasets import catalog
from ood.datasets.folders import read_folders
from ood.datasets.manifests import SUFFIXES, read_manifest
from ood.datasets.readers import Unlisted
from ood.datasets.samples import Sample, Samples, Splits
from ood.datasets.tree import LayoutError, Tree, as_text
from ood.errors import OodError, unknown
from ood.workspace import PathLike

log = logging.getLogger("ood")

Roots = PathLike | Mapping[str, PathLike] | None
Loader = Callable[[Sequence[str]], list[Samples]]  # gives the named splits, or the usual ones
_SURPLUS = 1.02  # some published sizes are second-hand, so a few more files are no other edition


def is_manifest(dataset: PathLike) -> bool:
    path = Path(dataset).expanduser()
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def change_time(manifest: Path) -> int:
    return manifest.stat().st_ctime_ns if manifest.exists() else 0


def dataset_name(dataset: PathLike) -> str:
    """The name in the workspace: the catalogue's name, the folder's, or the manifest's stem."""
    if entry := _entry(dataset):
        return entry.name
    path = Path(os.path.abspath(Path(dataset).expanduser()))  # noqa: PTH100
    return as_text(path.stem if is_manifest(path) else path.name)


def load_dataset(
    dataset: PathLike, splits: Sequence[str] = (), root: Roots = None, media: str | None = None
) -> list[Samples]:
    """The named splits of a catalogue dataset, folder or manifest; by default its usual ones."""
    return open_dataset(dataset, root, media)(splits)


def open_dataset(dataset: PathLike, root: Roots = None, media: str | None = None) -> Loader:
    """List a dataset's files once, for any number of its splits."""
    if media not in (None, "image", "video", "all"):
        raise unknown("media", str(media), ("image", "video", "all"))
    if entry := _entry(dataset):
        return _Official(entry, root)
    name = dataset_name(dataset)
    if is_manifest(dataset):
        path, base = Path(dataset).expanduser().absolute(), _given_root([name], root)
    else:
        path, base = _find_path(dataset, root), None
    if is_manifest(path):
        base, edited = (base or path.parent).resolve(), change_time(path)
        found, kind, columns = read_manifest(path, base, media)
        blank = Samples(
            name, "", name, base, kind, [], [], 0, columns, manifest=path, edited=edited
        )
    else:
        found, kind = read_folders(Tree(path), media)
        blank = Samples(name, "", name, path, kind, [], [], 0)
    return partial(_own_splits, replace(blank, splits=tuple(found)), found)


def _own_splits(blank: Samples, found: Splits, splits: Sequence[str]) -> list[Samples]:
    loaded = []
    for split in map(str.lower, splits or sorted(found)):
        if split not in (*found, "all"):
            raise unknown(f"split of {blank.dataset}", split, [*found, "all"])
        rows = found.get(split) or [row for part in found.values() for row in part]
        loaded.append(_filled(replace(blank, split=split), rows))
    _require_files(loaded, bool(splits), " Paths start at the manifest's folder, or at --root.")
    return loaded


class _Official:
    """A copy of a catalogue dataset."""

    def __init__(self, entry: catalog.Entry, root: Roots) -> None:
        self.entry = entry
        places = _places([name for name in (entry.name, entry.source) if name], root)
        folder = next((place.absolute() for place in places if place.is_dir()), None)
        if folder is None:
            raise self._explained(f"{entry.name} was not found at {' or '.join(map(str, places))}.")
        module, _, function = entry.reader.partition(".")
        reader = getattr(import_module(f"ood.datasets.readers.{module}"), function)
        self._read = cache(partial(reader, Tree(folder, entry.beside), entry))
        source, columns = entry.source or entry.name, tuple(entry.columns)
        self._blank = Samples(entry.name, "", source, folder, entry.media, [], [], 0, columns)

    def __call__(self, splits: Sequence[str]) -> list[Samples]:
        loaded, problems = [], {}
        try:
            for split in map(str.lower, splits or self.entry.splits):
                try:
                    loaded.append(self._split(split))
                except LayoutError as error:
                    if splits:
                        raise
                    problems[split] = error
            if not loaded:
                raise next(iter(problems.values()))
            _require_files(loaded, bool(splits))
        except LayoutError as error:
            raise self._explained(str(error)) from None
        for split, problem in problems.items():
            log.warning("Left out %s:%s. %s", self.entry.name, split, problem)
        return loaded

    def _split(self, split: str) -> Samples:
        entry = self.entry
        known = entry.splits | entry.others
        if split not in (*known, "all"):
            raise unknown(f"split of {entry.name}", split, [*known, "all"])
        parts = [self._read(part) for part in ([split] if split in known else entry.splits)]
        listed = not any(isinstance(part, Unlisted) for part in parts)
        blank = replace(self._blank, split=split, listed=listed, published=entry.published(split))
        samples = _filled(blank, [row for part in parts for row in part])
        if not listed and len(samples.rows) > _SURPLUS * (size := blank.published.get(None, 0)) > 0:
            raise LayoutError(
                f"{samples.root} holds {len(samples.rows):,} files for {samples.title}, which has "
                f"{size:,}, so it is another edition. To use it, give its path as --dataset."
            )
        return samples

    def _explained(self, problem: str) -> OodError:
        return OodError(
            f"{problem}\n{self.entry.title} is expected as {self.entry.layout}\n"
            f"Download it from {self.entry.page}, and name its folder with --root."
        )


def _entry(dataset: PathLike) -> catalog.Entry | None:
    return catalog.datasets().get(dataset.lower()) if isinstance(dataset, str) else None


def _given_root(names: Sequence[str], root: Roots) -> Path | None:
    if isinstance(root, Mapping):
        root = next((root[name] for name in names if name in root), None)
    return None if root is None else Path(root).expanduser()


def _places(names: Sequence[str], root: Roots) -> list[Path]:
    """Where a dataset called one of `names` may be, best first."""
    if given := _given_root(names, root):
        return [given]
    parents = [parent for parent in (os.environ.get("OOD_DATA"), "data") if parent]
    return [Path(parent).expanduser() / name for parent in parents for name in names]


def _find_path(dataset: PathLike, root: Roots) -> Path:
    given, names = Path(dataset).expanduser(), [dataset_name(dataset)]
    places, named_root = _places(names, root), _given_root(names, root)
    if named_root and given.exists() and not (named_root.exists() and given.samefile(named_root)):
        raise OodError(f"Both {given} and --root {named_root} say where the data is; give one.")
    for place in [given, *places] if named_root or len(given.parts) == 1 else [given]:
        if place.is_dir() or (place.exists() and is_manifest(place)):
            return place.absolute()
        if place.exists():
            raise OodError(
                f"{place} is neither a folder of class folders nor a manifest "
                f"({', '.join(SUFFIXES)}). Unpack an archive; save a spreadsheet as CSV."
            )
    if named_root or len(given.parts) != 1:
        raise OodError(f"The dataset folder {named_root or given} does not exist.")
    problem = unknown("dataset", str(dataset), catalog.datasets())
    raise OodError(f"{problem} Or give the path of a folder of class folders, or of a manifest.")


def _require_files(loaded: list[Samples], each: bool, advice: str = "") -> None:
    """Every split that was asked for by name needs a file, and otherwise one of them does."""
    empty = [samples for samples in loaded if not samples.rows]
    if empty and (each or len(empty) == len(loaded)):
        first = empty[0]
        example = f", such as {first.absent[0].id}," if first.absent else ""
        raise LayoutError(
            f"None of the {len(first.absent):,} files that {first.title} lists{example} "
            f"is under {first.root}.{advice}"
        )


def _filled(blank: Samples, listed: list[Sample]) -> Samples:
    rows, absent = sorted(listed, key=attrgetter("id")), []
    if any(starmap(eq, pairwise(map(attrgetter("id"), rows)))):
        rows = list(dict.fromkeys(rows))  # a repeated line is one sample
        for first, second in pairwise(rows):
            if first.id == second.id:
                raise OodError(
                    f"{blank.dataset} lists the sample {first.id!r} twice, and differently: "
                    f"as {first.labels[0]!r} and as {second.labels[0]!r}."
                )
    expected = max(blank.published.get(None, 0), len(rows))
    if len({None, *map(attrgetter("path"), rows)}) <= len(rows):  # some are absent or share a file
        by_file: dict[str | None, list[Sample]] = {}
        for row in rows:
            by_file.setdefault(row.path, []).append(row)
        absent = by_file.pop(None, [])
        rows = [row for together in by_file.values() for row in together]
    return replace(blank, rows=rows, absent=absent, expected=expected)
