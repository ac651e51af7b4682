"""Features computed elsewhere, made into a store."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ood.datasets.arrays import as_names, as_unique_ids, feature_shape
from ood.datasets.samples import Label
from ood.errors import OodError, some
from ood.progress import progress
from ood.store import sources
from ood.store.claims import Claim
from ood.store.draft import Draft, Table
from ood.store.header import Subject, within_limit
from ood.store.labelling import columns_from
from ood.store.places import staging
from ood.store.read import Store
from ood.store.revisions import publish
from ood.workspace import PathLike, Workspace

log = logging.getLogger("ood")

_CHUNK_BYTES = 1 << 21


def import_features(
    file: PathLike,
    *,
    model: str,
    dataset: str,
    split: str = "all",
    labels: PathLike | None = None,
    key: str | None = None,
    workspace: PathLike | None = None,
) -> Store:
    """Make a store from an `.npz`, `.npy`, `.pt`, `.safetensors` or `.parquet` file.

    The file holds `features` (or what `key` names), of shape (samples, dim) or (samples, views,
    dim), and optionally `labels`, `ids` and `groups`. A label is a name or a whole number;
    multi-label data has a (samples, most labels) array of names padded with "". The argument
    `labels` names a table with the columns `label[,id,path,group,split]`, or an `.npy` file.
    """
    if not (model.strip() and dataset.strip() and split.strip()):
        raise OodError("The model, dataset and split need names that are not empty.")
    path, home = Path(file).expanduser(), Workspace.at(workspace)
    with sources.opened(path, key) as source:
        rows, views, dim = feature_shape(source.shape, source.dtype)
        for what, size in (("samples", rows), ("views", views), ("dim", dim)):
            within_limit(what, size, path)
        table, generated_ids = _table(path, source.columns, rows, labels, split)
        subject = Subject(
            model=model,
            model_id=model,
            dataset=dataset,
            split=split,
            source=dataset,
            recipe={"imported": {"model": model, "dim": dim}},
            generated_ids=generated_ids,
        )
        chunk_rows = min(rows, max(1, _CHUNK_BYTES // (4 * views * dim)))
        layout = {"views": views, "dim": dim, "chunk_rows": chunk_rows}
        with staging(home.stores / subject.folder(subject.key)) as stage:
            folder = stage / "store"
            shutil.rmtree(folder, ignore_errors=True)  # left by an import that was killed
            try:
                draft = Draft.create(
                    home, folder, subject, table, precision=None, made_with={}, **layout
                )
                del table
                _fill(draft, source, path)
                store = publish(draft, Claim(str(path.resolve()), "", np.zeros(0, np.uint64)))
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    assert store is not None
    return store


def _table(
    path: Path, columns: dict[str, Any], rows: int, manifest: PathLike | None, split: str
) -> tuple[Table, bool]:
    """The sample table, and whether its ids are just row numbers. `columns` is emptied."""
    if np.any(columns.pop("generated_ids", False)):  # as `ood export` marks them
        columns.pop("ids", None)
    if manifest is not None:
        ids = as_unique_ids(columns["ids"], rows).tolist() if "ids" in columns else None
        listed = columns_from(Path(manifest).expanduser(), split, rows, ids)
        if "groups" in listed and "groups" in columns:  # the manifest only fills gaps in these
            own = as_names(columns["groups"], "groups", rows)
            listed["groups"] = np.where(own != "", own, listed["groups"])
        columns |= listed
    if "labels" not in columns:
        raise OodError(f"{path} has no array 'labels'. Name a table of them with --labels.")
    named = {"label": "labels"} | {
        name.removeprefix(sources.EXTRA_LABELS): name
        for name in columns
        if name.startswith(sources.EXTRA_LABELS)
    }
    ids, groups = columns.pop("ids", None), columns.pop("groups", None)
    table = Table(
        _homeless(as_unique_ids(ids, rows)),
        {column: _labels(columns.pop(name), name, rows) for column, name in named.items()},
        [""] * rows if groups is None else _homeless(as_names(groups, "groups", rows)),
    )
    return table, ids is None


def _homeless(names: np.ndarray) -> np.ndarray:
    """Ids and groups are often paths, and a store must not reveal its maker's home folder."""
    home = f"{Path.home().as_posix()}/"
    if home == "//" or not np.strings.startswith(names, home).any():
        return names
    log.info("Paths in your home folder are stored as ~/...")
    return np.array([f"~/{n[len(home) :]}" if n.startswith(home) else n for n in names.tolist()])


def _labels(values: Any, what: str, rows: int) -> list[Label] | np.ndarray:
    names = as_names(values, what, rows, several=True)
    return names if names.ndim == 1 else [tuple(filter(None, row)) for row in names.tolist()]


def _fill(draft: Draft, source: sources.Source, path: Path) -> None:
    header = draft.header
    with progress(header.title, header.rows, "samples") as advance:
        for chunk, values in enumerate(source.blocks(header.chunk_rows)):
            with np.errstate(over="ignore"):
                block = np.ascontiguousarray(values, np.float32)
            block = block.reshape(-1, header.views, header.dim)
            if len(bad := np.flatnonzero(~np.isfinite(block).all(axis=(1, 2)))):
                raise OodError(
                    f"{path}: features must be finite in float32, and are not in row "
                    f"{some(bad + header.span(chunk).start)}."
                )
            digests = [xxhash.xxh3_64_intdigest(row.data) or 1 for row in block]
            draft.write(chunk, block, digests, [""] * len(block))
            advance(len(block))
