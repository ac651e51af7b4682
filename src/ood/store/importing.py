"""Features computed elsewhere, made into a store."""

import logging
import shutil
from collections.abc import Iterator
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
from ood.store.labelling import columns_from, groups_of
from ood.store.places import staging
from ood.store.read import Store
from ood.store.revisions import publish
from ood.store.roles import EXTRA_LABELS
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
    dim), and optionally `labels`, `ids`, `paths`, `groups` and `split`. A label is a name or a
    whole number; multi-label data has a (samples, most labels) array of names padded with "". The
    argument `labels` names a table with the columns `label[,id,path,group,split]`, or an `.npy`.
    """
    if not (model.strip() and dataset.strip() and split.strip()):
        raise OodError("The model, dataset and split need names that are not empty.")
    path, home = Path(file).expanduser(), Workspace.at(workspace)
    with sources.opened(path, key) as source:
        rows, views, dim = feature_shape(source.shape, source.dtype)
        for what, size in (("samples", rows), ("views", views), ("dim", dim)):
            within_limit(what, size, path)
        keep = _in_split(path, source.columns.pop("splits", None), rows, split)
        rows = int(keep.sum())
        table, generated_ids = _table(path, source.columns, keep, labels, split)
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
                _fill(draft, source, keep, path)
                store = publish(draft, Claim(str(path.resolve()), "", np.zeros(0, np.uint64)))
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    assert store is not None
    return store


def _in_split(path: Path, column: Any, rows: int, split: str) -> np.ndarray:
    """Which of the file's rows belong to `split`."""
    if column is None:
        return np.ones(rows, bool)
    column = np.full(rows, column) if np.ndim(column) == 0 else column
    splits = np.strings.lower(np.strings.strip(as_names(column, "splits", rows)))
    known = sorted(set(splits.tolist()) - {""})
    if split == "all" or not known:
        if len(known) > 1:
            log.warning("%s: importing %s together; --split takes one.", path.name, some(known))
        return np.ones(rows, bool)
    if (splits == "").any():
        raise OodError(f"{path}: row {np.argmax(splits == '')} has no split, and others have one.")
    if split.lower() not in known:
        raise OodError(f"{path} has no split {split!r}; it has: {some(known)}.")
    return np.asarray(splits == split.lower())


def _table(
    path: Path, columns: dict[str, Any], keep: np.ndarray, manifest: PathLike | None, split: str
) -> tuple[Table, bool]:
    """The sample table, and whether its ids are just row numbers. `columns` is emptied."""
    if np.any(columns.pop("generated_ids", False)):  # as `ood export` marks them
        columns.pop("ids", None)
    if "paths" in columns and not _is_text(columns["paths"]):
        log.info("%s: ignoring its images or paths, which are not text.", path.name)
        del columns["paths"]
    if manifest is not None:
        columns.pop("labels", None)
    for name, values in columns.items():
        columns[name] = as_names(values, name, len(keep), name.startswith("labels"))[keep]
    rows = int(keep.sum())
    paths = columns.pop("paths", np.full(rows, "")).tolist()
    if any(paths) and (manifest is not None or len(set(paths)) == rows):
        columns.setdefault("ids", paths)
    groups = groups_of(columns.pop("groups", np.full(rows, "")).tolist(), [""] * rows)
    if manifest is not None:
        ids = as_unique_ids(columns["ids"], rows).tolist() if "ids" in columns else None
        columns |= columns_from(Path(manifest).expanduser(), split, keep, ids)
        if listed := columns.pop("groups", None):  # the manifest only fills gaps in these
            groups = [own or other for own, other in zip(groups, listed, strict=True)]
    if "labels" not in columns:
        raise OodError(f"{path} has no array 'labels'. Name a table of them with --labels.")
    named = {"label": "labels"} | {
        name.removeprefix(EXTRA_LABELS): name for name in columns if name.startswith(EXTRA_LABELS)
    }
    ids = columns.pop("ids", None)
    table = Table(
        _homeless(as_unique_ids(ids, rows)),
        {column: _labels(columns.pop(name), name, rows) for column, name in named.items()},
        _homeless(np.array(groups_of(groups, paths), str)),
    )
    return table, ids is None


def _is_text(column: Any) -> bool:
    """Under a name such as `image`, a file may hold pixels where a manifest has paths."""
    if isinstance(column, list | tuple):
        return any(isinstance(cell, str) for cell in column)
    return isinstance(column, np.ndarray) and column.ndim > 0 and column.dtype.kind in "SU"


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


def _kept(source: sources.Source, keep: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """The rows where `keep` is true, `size` at a time."""
    if keep.all():
        yield from source.blocks(size)
        return
    held = np.empty((0, *source.shape[1:]), source.dtype)
    for number, block in enumerate(source.blocks(size)):
        held = np.concatenate([held, block[keep[number * size :][:size]]])
        if len(held) >= size:
            yield held[:size]
            held = held[size:]
    if len(held):
        yield held


def _fill(draft: Draft, source: sources.Source, keep: np.ndarray, path: Path) -> None:
    header = draft.header
    with progress(header.title, header.rows, "samples") as advance:
        for chunk, values in enumerate(_kept(source, keep, header.chunk_rows)):
            with np.errstate(over="ignore"):
                block = np.ascontiguousarray(values, np.float32)
            block = block.reshape(-1, header.views, header.dim)
            if len(bad := np.flatnonzero(~np.isfinite(block).all(axis=(1, 2)))):
                raise OodError(
                    f"{path}: features must be finite in float32, and are not in row "
                    f"{some(np.flatnonzero(keep)[bad + header.span(chunk).start])}."
                )
            digests = [xxhash.xxh3_64_intdigest(row.data) or 1 for row in block]
            draft.write(chunk, block, digests, [""] * len(block))
            advance(len(block))
