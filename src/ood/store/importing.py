"""Features computed elsewhere, made into a store."""

import uuid
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xxhash
from numpy.lib.npyio import NpzFile

from ood.datasets.arrays import as_features, as_names, as_unique_ids
from ood.errors import OodError, some
from ood.store.claims import Claim
from ood.store.draft import Draft, Table, discard
from ood.store.header import Subject
from ood.store.read import Store
from ood.store.revisions import publish
from ood.workspace import PathLike, Workspace

_CHUNK_BYTES = 1 << 21


def import_features(
    file: PathLike,
    *,
    model: str,
    dataset: str,
    split: str = "all",
    workspace: PathLike | None = None,
) -> Store:
    """Make a store from an `.npz` with `features`, `labels` and optional `ids` and `groups`.

    `features` is (samples, dim) or (samples, views, dim). `labels` holds a name or a whole number
    for each sample, or for multi-label data a (samples, most labels) array of names padded with "".
    """
    path = Path(file).expanduser()
    columns = _read_npz(path)
    return store_arrays(Workspace.at(workspace), path, model, dataset, split, **columns)


def store_arrays(
    workspace: Workspace,
    origin: Path,
    model: str,
    dataset: str,
    split: str,
    features: Any,
    labels: Any,
    ids: Any = None,
    groups: Any = None,
) -> Store:
    if not (model.strip() and dataset.strip() and split.strip()):
        raise OodError("The model, dataset and split need names that are not empty.")
    features = as_features(features)
    rows, views, dim = features.shape
    names = as_names(labels, "labels", rows, several=True).tolist()
    table = Table(
        as_unique_ids(ids, rows).tolist(),
        {"label": [tuple(filter(None, n)) if isinstance(n, list) else n for n in names]},
        [""] * rows if groups is None else as_names(groups, "groups", rows).tolist(),
    )
    subject = Subject(
        model=model,
        model_id=model,
        dataset=dataset,
        split=split,
        source=dataset,
        recipe={"imported": {"model": model, "dim": dim}},
        generated_ids=ids is None,
    )
    chunk_rows = min(rows, max(1, _CHUNK_BYTES // (4 * views * dim)))
    draft = Draft.create(
        workspace,
        workspace.stores / subject.folder(uuid.uuid4().hex),
        subject,
        table,
        precision=None,
        made_with={},
        views=views,
        dim=dim,
        chunk_rows=chunk_rows,
    )
    try:
        for chunk in range(draft.header.chunks):
            span = draft.header.span(chunk)
            with np.errstate(over="ignore"):
                block = np.ascontiguousarray(features[span], np.float32)
            if len(bad := np.flatnonzero(~np.isfinite(block).all(axis=(1, 2)))):
                raise OodError(
                    f"{origin}: features must be finite in float32, and are not in row "
                    f"{some(bad + span.start)}."
                )
            digests = [xxhash.xxh3_64_intdigest(row) or 1 for row in block]
            draft.write(chunk, block, digests, [""] * len(block))
        store = publish(draft, Claim(str(origin.resolve()), "", np.zeros(0, np.uint64)))
    finally:
        if draft.open:
            discard(draft.path)
    assert store is not None
    return store


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise OodError(f"{path} does not exist.")
    try:
        with path.open("rb") as file, NpzFile(file) as saved:
            if missing := [key for key in ("features", "labels") if key not in saved]:
                raise OodError(f"{path} has no array {missing[0]!r}; it has: {some(saved)}.")
            return {
                key: saved[key] for key in ("features", "labels", "ids", "groups") if key in saved
            }
    except OodError:
        raise
    except (ValueError, EOFError, BadZipFile) as error:
        pickled = "allow_pickle" in str(error)
        hint = "it holds Python objects; save text as `array.astype(str)`" if pickled else error
        raise OodError(f"{path} cannot be read as an .npz file: {hint}.") from None
