"""Refusing stores that their own data, or a later store of it, contradicts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ood.datasets import catalog
from ood.datasets.folders import read_folders
from ood.datasets.load import change_time, dataset_name, is_manifest
from ood.datasets.manifests import read_manifest
from ood.datasets.samples import Splits, names, plain_group
from ood.datasets.tree import Tree
from ood.errors import DamagedError, OodError, some
from ood.store.find import Shelf, describe
from ood.store.origins import apart, existing_path, origins, standing_claims
from ood.store.read import Store
from ood.workspace import PathLike

_Listing = tuple[Splits, tuple[str, ...]]  # with its label columns
_Lister = Callable[[Path, Path, str], _Listing]


def refuse_outdated(
    stores: Sequence[Store], shelf: Shelf, datasets: Sequence[PathLike], named: Sequence[Store]
) -> None:
    """`datasets` are what the stores were asked for by. Those `named` outright need no data."""
    current = {store.path for store in shelf.current}
    used = list({s.path: s for s in stores if s.precision and s.path in current}.values())
    _refuse_old_labels(used, shelf)
    paths = [path for one in datasets if (path := existing_path(one))]
    exempt, listing = {store.revision for store in named}, cache(_listing)
    problems = {
        store: problem
        for store in used
        if store.revision not in exempt and (problem := _mismatch(store, paths, listing))
    }
    if problems:
        store, problem = next(iter(problems.items()))
        raise OodError(
            f"{store.header.title} {problem}\nThese stores are out of date:\n"
            f"{describe(list(problems))}\nExtract each again with its own options, which encodes "
            "only what is new, or remove it with `ood rm ID`. --store ID probes one as it is."
        )


def _mismatch(store: Store, paths: list[Path], listing: _Lister) -> str | None:
    """List the data again where it was given as a path, or is a manifest that has been edited."""
    made = standing_claims(store)
    given = [p for p in paths if p in made or (not made and dataset_name(p) == store.dataset)]
    problem = None
    for path in given or made:
        claim = made.get(path)
        official = not claim.root if claim else store.dataset in catalog.datasets()
        unread = not given if path.is_dir() else claim and claim.edited == change_time(path)
        root = Path(claim.root) if claim else path.parent
        if official or unread or not (problem := _difference(store, path, root, listing)):
            return None
    return problem


def _difference(store: Store, path: Path, root: Path, listing: _Lister) -> str | None:
    """The store does not say which --media it was made with, so the nearest listing counts."""
    problem, found = None, []
    for media in ("video", "all") if "fps" in store.recipe.get("views", ()) else ("image",):
        try:
            listed = listing(path, root, media)
        except OodError as error:
            problem = f"cannot be checked against its data. {error}"
            continue
        if not (ids := _contradicted(store, *listed)):
            return None
        found.append(ids)
    if not found:
        return problem
    ids = min(found, key=len)
    return (
        f"does not match {path}: {len(ids):,} of its samples are not there, or have another "
        f"label, group, split or segment ({some(ids, 3)})."
    )


def _listing(path: Path, root: Path, media: str) -> _Listing:
    if is_manifest(path):
        splits, _, columns = read_manifest(path, root, media)
        return splits, columns
    return read_folders(Tree(path), media)[0], ("label",)


def _contradicted(store: Store, splits: Splits, columns: tuple[str, ...]) -> list[str]:
    rows = {
        row.id: row for split in splits if store.split in (split, "all") for row in splits[split]
    }
    ids, groups = store.ids.tolist(), map(plain_group, store.groups.tolist())
    wrong = {
        id
        for id, group, times in zip(ids, groups, store.segments.tolist(), strict=True)
        if id not in rows or (plain_group(rows[id].group), *rows[id].segment) != (group, *times)
    }
    for column in store.columns:
        if column not in columns:
            return ids
        place = columns.index(column)
        for id, kept in zip(ids, store.label_column(column).tolist(), strict=True):
            label = kept if id in wrong else rows[id].labels[place]
            if label != kept and {*names(label), ""} != {*names(kept), ""}:
                wrong.add(id)
    return sorted(wrong)


def _refuse_old_labels(used: list[Store], shelf: Shelf) -> None:
    """Labels that were corrected in one store of a dataset must not live on in another."""
    for store in used:
        made = store.header.finished or ""
        later = [
            s for s in shelf.current if _same_split(store, s) and (s.header.finished or "") > made
        ]
        for other in later:
            related = origins(store) & origins(other) or (
                other.path in {s.path for s in used} and not apart(store, other)
            )
            if related and (count := _relabelled(store, other)):
                raise OodError(
                    f"Two stores of {store.dataset} give {count:,} of the same files different "
                    f"labels; the first is the older:\n{describe([store, other])}\n"
                    "Extract the older again with its own options and --precision, which costs no "
                    "encoding, or remove one with `ood rm ID`."
                )


def _same_split(a: Store, b: Store) -> bool:
    return bool(b.precision) and (a.dataset, a.split) == (b.dataset, b.split)


def _relabelled(a: Store, b: Store) -> int:
    try:
        if np.array_equal(a.digests, b.digests) and np.array_equal(a.labels, b.labels):
            return 0
        ours, theirs = _labels_by_content(a), _labels_by_content(b)
    except DamagedError:  # it is refused when it is itself probed
        return 0
    return sum(ours[digest].isdisjoint(theirs[digest]) for digest in ours.keys() & theirs.keys())


def _labels_by_content(store: Store) -> dict[int, set[frozenset[str]]]:
    """Copies of one file may each have their own label."""
    found = defaultdict(set)
    rows = store.labels.reshape(len(store), -1).tolist()
    for digest, own in zip(store.digests.tolist(), rows, strict=True):
        found[digest].add(frozenset(own) - {""})
    return found
