"""Finding stores in a workspace."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ood.datasets.load import dataset_name
from ood.errors import OodError, some
from ood.presets import resolve
from ood.store import lineage
from ood.store.header import Header, stem
from ood.store.origins import made_from
from ood.store.read import Store
from ood.store.urls import public
from ood.store.variants import is_plain, variants
from ood.workspace import OneOrMany, PathLike, Workspace, many

log = logging.getLogger("ood")


class Shelf:
    """A workspace's stores: `all` that open, the `current` ones, and the `unreadable`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.all: list[Store] = []
        self.unreadable: dict[Path, OodError] = {}
        for path in sorted(workspace.stores.glob("[!.]*.zarr")):
            try:
                self.all.append(Store(path))
            except OodError as problem:
                if path.exists():  # not removed by another process since it was listed
                    self.unreadable[path] = problem
        old = lineage.superseded([store.header for store in self.all])
        self.current = [store for place, store in enumerate(self.all) if place not in old]

    def outdates(self, provenance: Mapping[str, Any]) -> bool:
        """Whether a store that a result was computed from is superseded, even if since removed."""
        return lineage.is_stale(provenance, [store.header for store in self.all], self._revisions)

    @cached_property
    def _revisions(self) -> set[str | None]:
        return {store.revision for store in self.current}

    def refuse_doubt(self, stores: Sequence[Store]) -> None:
        """Raise if a store that does not open may be a later revision of one of `stores`."""
        stems = {stem(store.path.name) for store in stores}
        for path, problem in self.unreadable.items():
            if stem(path.name) in stems:
                raise problem

    def has(self, name: str) -> bool:
        by_id = len(name) >= 4 and any(store.id.startswith(name[:8]) for store in self.all)
        return by_id or (Path(name).expanduser() / "zarr.json").is_file()

    def named(self, name: PathLike) -> Store:
        """The store at a path, or the one whose id begins with `name`."""
        if (path := Path(name).expanduser()).is_dir():
            return Store(path.absolute())
        for stores in (self.current, self.all):
            found = [
                store for store in stores if (store.revision or store.id).startswith(str(name))
            ]
            if len(found) == 1 and len(str(name)) >= 4:
                return found[0]
        raise OodError(
            f"{public(name)} is neither a store's folder nor the id of one store in "
            f"{self.workspace.path}. `ood ls` lists them."
        )

    def matching(
        self,
        model: OneOrMany[str] = None,
        dataset: OneOrMany[PathLike] = None,
        split: OneOrMany[str] = None,
        superseded: bool = False,
    ) -> list[Store]:
        stores = self.all if superseded else self.current
        return among(stores, model, dataset, split)

    def chosen(
        self,
        names: OneOrMany[PathLike],
        model: OneOrMany[str] = None,
        dataset: OneOrMany[PathLike] = None,
        split: OneOrMany[str] = None,
    ) -> list[Store]:
        """The stores named, or else all current ones that match, finished or not. Never none."""
        stores = [self.named(name) for name in many(names)] or self.current
        if not (stores := among(stores, model, dataset, split)):
            raise self._nothing(*(next(iter(many(one)), None) for one in (model, dataset, split)))
        return stores

    def select(
        self,
        model: OneOrMany[str] = None,
        dataset: OneOrMany[PathLike] = None,
        split: OneOrMany[str] = None,
        plain: bool = True,
    ) -> list[Store]:
        """The finished stores that a probe should use. Every name given must find one.

        With `plain`, augmented, perturbed and part-of-the-classes stores are left out.
        """
        matching = self.matching(model, dataset, split)
        usable = [s for s in matching if is_plain(s.header) or not plain]
        chosen = [store for store in usable if store.complete]
        for one in many(model) or [None]:
            for data in many(dataset) or [None]:
                for part in many(split) or [None]:
                    if not among(chosen, one, data, part):
                        raise self._nothing(one, data, part)
        self.refuse_doubt(chosen)
        for problem in self.unreadable.values():
            if not many(model) and not many(dataset):
                raise problem
            log.warning("%s", problem)
        for store in usable:
            if not store.complete:
                log.warning("%s is unfinished; `ood extract` resumes it.", store.header.title)
        return chosen

    def _nothing(self, model: str | None, dataset: PathLike | None, split: str | None) -> OodError:
        near = self.matching(model, dataset, split)
        for store in near:
            store.require_complete()
        if near:
            return OodError(
                f"The only stores that match are used just when asked for:\n{describe(near)}\n"
                "Choose one with --store ID."
            )
        if self.unreadable:
            return next(iter(self.unreadable.values()))
        asked = {"model": model, "dataset": dataset, "split": split}
        wanted = ", ".join(f"{key} {value}" for key, value in asked.items() if value)
        held = some(sorted({store.header.title for store in self.current}))
        return OodError(
            f"No store{f' with {wanted}' if wanted else ''} in {self.workspace.path}"
            f"{f', which has: {held}' if held else ''}. Make one with "
            f"`ood extract --model {model or 'MODEL'} --dataset {dataset or 'DATASET'}`."
        )


def among(
    stores: Sequence[Store],
    model: OneOrMany[str],
    dataset: OneOrMany[PathLike],
    split: OneOrMany[str],
) -> list[Store]:
    """The stores that match. A dataset given as a path means that very folder or manifest."""
    found = {
        id(store)
        for one in many(dataset) or [None]
        for store in made_from([s for s in stores if matches(s.header, model, one, split)], one)
    }
    return [store for store in stores if id(store) in found]


def matches(
    header: Header, model: OneOrMany[str], dataset: OneOrMany[PathLike], split: OneOrMany[str]
) -> bool:
    return names_match(vars(header), model, dataset, split)


def names_match(
    store: Mapping[str, Any],
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
) -> bool:
    """`store` is a header's fields, or what a result keeps of them."""
    datasets = {name for one in many(dataset) for name in (str(one), dataset_name(one))}
    titles = (store["dataset"], f"{store['dataset']}:{store['split']}")
    models = (m == store["model"] or resolve(m) == store.get("model_id") for m in many(model))
    return (
        (not model or any(models))
        and (not datasets or not datasets.isdisjoint(titles))
        and (not split or store["split"] in many(split))
    )


def describe(stores: Sequence[Store]) -> str:
    """One line a store, for a message that asks the user to choose."""
    notes = variants([store.header for store in stores])
    lines = (f"  {s.id}  {s.header.title}  {note}" for s, note in zip(stores, notes, strict=True))
    return "\n".join(line.rstrip() for line in lines)


def open_store(
    path: PathLike | None = None,
    *,
    model: str | None = None,
    dataset: PathLike | None = None,
    split: str | None = None,
    workspace: PathLike | None = None,
) -> Store:
    """Open a finished store by its path or id, or find it by model, dataset and split.

    >>> store = ood.open_store(model="dino", dataset="eurosat")
    >>> store.features.shape, store.labels.shape, store.ids.shape
    ((27000, 1, 768), (27000,), (27000,))
    """
    shelf = Shelf(Workspace.at(workspace))
    found = [shelf.named(path)] if path is not None else shelf.select(model, dataset, split)
    if len(found) > 1:
        raise OodError(f"{len(found)} stores match; open one by its id:\n{describe(found)}")
    if not matches(found[0].header, model, dataset, split):
        raise OodError(f"{path} is {found[0].header.title}, which the filters given do not match.")
    found[0].require_complete()
    return found[0]
