"""Telling the stores of namesake folders apart, by where this machine made them from."""

from collections.abc import Sequence
from pathlib import Path

from ood.datasets.load import is_manifest
from ood.store import claims
from ood.store.read import Store
from ood.workspace import PathLike, Workspace


def standing_claims(store: Store) -> dict[Path, claims.Claim]:
    """By the folder or manifest, still in place, that a store was extracted from here.

    There are none for a store that was pulled or imported, or whose data has moved.
    """
    if store.precision is None:
        return {}
    found = claims.of(Workspace(store.path.parent.parent), store.path)
    return {path: claim for claim in found if (path := Path(claim.origin)).exists()}


def origins(store: Store) -> set[Path]:
    return set(standing_claims(store))


def apart(a: Store, b: Store) -> bool:
    """Whether two stores are known to come from different folders."""
    ours, theirs = origins(a), origins(b)
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def existing_path(dataset: PathLike | None) -> Path | None:
    """The folder or manifest that `PATH` or `PATH:SPLIT` names. A bare name is no path."""
    if dataset is None:
        return None
    given = Path(dataset).expanduser()
    unsplit = given.parent / (given.name.rpartition(":")[0] or given.name)
    if isinstance(dataset, str) and given.name == dataset and not is_manifest(unsplit):
        return None
    return next((one.resolve() for one in (given, unsplit) if one.exists()), None)


def made_from(stores: Sequence[Store], dataset: PathLike | None) -> list[Store]:
    """Where `dataset` is a path, leave out the stores of other folders with the same name."""
    if not (path := existing_path(dataset)):
        return list(stores)
    known = [origins(store) for store in stores]
    own = [path in found for found in known]
    claimed = {store.header.key for store, ours in zip(stores, own, strict=True) if ours}
    return [
        store
        for store, found, ours in zip(stores, known, own, strict=True)
        if ours or not (found or store.header.key in claimed)
    ]
