"""Predictions made elsewhere, kept as a result so that they can join a comparison."""

from pathlib import Path

import numpy as np

from ood.datasets.tables import read_table
from ood.digests import fingerprint
from ood.errors import OodError
from ood.results.record import Record
from ood.workspace import PathLike, Workspace


def import_predictions(
    file: PathLike,
    *,
    model: str,
    dataset: str,
    split: str = "all",
    workspace: PathLike | None = None,
) -> Record:
    """Keep a table with the columns `id` and `prediction` (a class name) for `ood.compare`."""
    path = Path(file).expanduser()
    predicted: dict[str, str] = {}
    for row in read_table(path, ("id", "prediction")):
        if predicted.setdefault(row["id"], row["prediction"]) != row["prediction"]:
            raise row.error(f"{row['id']!r} already has the prediction {predicted[row['id']]!r}.")
    if not predicted:
        raise OodError(f"{path} has a header and no predictions.")
    ids = sorted(predicted)
    classes, codes = np.unique([predicted[id] for id in ids], return_inverse=True)
    test = {
        "model": model,
        "dataset": dataset,
        "split": split,
        "revision": fingerprint([model, dataset, split, predicted]),
        "selection": None,
    }
    arrays = {"ids": np.array(ids), "classes": classes, "predictions": codes.astype(np.int32)}
    record = Record("imported", {"classifier": "imported"}, {"test": test}, [], _arrays=arrays)
    record.save(Workspace.at(workspace))
    return record
