"""A store as one file that needs no `ood` to read, and that `ood import` takes back."""

import logging
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ood.errors import OodError
from ood.progress import progress
from ood.store.find import open_store
from ood.store.read import Store
from ood.store.roles import EXTRA_LABELS
from ood.workspace import PathLike, replacing

log = logging.getLogger("ood")

_GROUP_BYTES = 1 << 24  # of features in a Parquet row group


def export_features(
    out: PathLike,
    store: Store | PathLike | None = None,
    *,
    model: str | None = None,
    dataset: PathLike | None = None,
    split: str | None = None,
    overwrite: bool = False,
    workspace: PathLike | None = None,
) -> Path:
    """Write one store's readable samples to an `.npz` or `.parquet` file, a block at a time.

    `store` is a store, its id or its path; without it, the filters must match exactly one.
    """
    path = Path(out).expanduser()
    writer = {".npz": _write_npz, ".parquet": _write_parquet}.get(path.suffix.lower())
    if writer is None:
        raise OodError(f"{path} must end in .npz or .parquet.")
    if path.is_dir() or (path.exists() and not overwrite):
        raise OodError(f"{path} exists. Choose another name, or replace a file with --overwrite.")
    if not isinstance(store, Store):
        store = open_store(store, model=model, dataset=dataset, split=split, workspace=workspace)
    with replacing(path) as scratch:
        writer(store, scratch)
    if skipped := store.header.skipped:
        log.warning("%s: left out %d samples that were unreadable.", store.header.title, skipped)
    return path


def _columns(store: Store) -> dict[str, np.ndarray]:
    columns = {"ids": store.ids, "groups": store.groups}
    for place, name in enumerate(store.columns):
        labels = store.label_column(name)
        if labels.shape[1:] == (1,):  # one slot would come back as a single label
            labels = np.concatenate([labels, np.zeros_like(labels)], axis=1)
        columns[EXTRA_LABELS + name if place else "labels"] = labels
    return columns


def _blocks(store: Store) -> Iterator[np.ndarray]:
    with progress(store.header.title, len(store), "samples") as advance:
        for block in store.blocks():
            yield block
            advance(len(block))


def _write_npz(store: Store, file: Path) -> None:
    columns = _columns(store)
    if store.header.generated_ids:
        columns["generated_ids"] = np.array(True)
    shape = (len(store), store.views, store.dim)
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("features.npy", "w", force_zip64=True) as stream:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(stream, header)
            for block in _blocks(store):
                stream.write(block.tobytes())
        for name, values in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy.write_array(stream, values, allow_pickle=False)


def _write_parquet(store: Store, file: Path) -> None:
    import polars as pl

    try:
        _stream_parquet(store, file)
    except pl.exceptions.PolarsError as error:  # as it reports a full disk
        why = str(error).partition("\n")[0]
        raise OodError(
            f"Parquet cannot be written in {file.parent} ({why}). It needs room there for "
            "twice the store's size."
        ) from None


def _stream_parquet(store: Store, file: Path) -> None:
    """Polars cannot append to a file, so parts are written first and then streamed into one."""
    import polars as pl

    singular = {"ids": "id", "groups": "group", "labels": "label"}
    columns = {singular.get(name, name): values for name, values in _columns(store).items()}
    group_rows = max(1, _GROUP_BYTES // (4 * store.views * store.dim))
    parts: list[Path] = []
    done = 0
    with tempfile.TemporaryDirectory(".partial", ".", file.parent) as folder:
        for block in _blocks(store):
            span = slice(done, done := done + len(block))
            series = [
                pl.Series(name, values[span].tolist(), pl.String)
                if values.ndim == 1
                else pl.Series(
                    name,
                    [[*filter(None, row)] for row in values[span].tolist()],
                    pl.List(pl.String),
                )
                for name, values in columns.items()
            ]
            series.append(pl.Series("features", block[:, 0] if store.views == 1 else block))
            if store.header.generated_ids:
                series.append(pl.Series("generated_ids", np.ones(len(block), bool)))
            parts.append(Path(folder) / f"{len(parts)}.parquet")
            pl.DataFrame(series).write_parquet(
                parts[-1], compression="uncompressed", statistics=False
            )
        frame = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        frame.sink_parquet(file, compression="lz4", statistics=False, row_group_size=group_rows)
