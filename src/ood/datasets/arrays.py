"""A sample table given as plain arrays."""

from typing import Any

import numpy as np

from ood.errors import OodError, some


def as_features(values: Any) -> np.ndarray:
    """(samples, views, dim), without a copy where `values` is an array."""
    features = np.asarray(values)
    if features.dtype.kind not in "fiu" or features.ndim not in (2, 3) or not features.size:
        raise OodError(
            "features must be numbers of shape (samples, dim) or (samples, views, dim), "
            f"not {features.dtype} of shape {features.shape}."
        )
    return features[:, None] if features.ndim == 2 else features


def as_names(values: Any, what: str, rows: int, several: bool = False) -> np.ndarray:
    """Text for each of `rows` samples. With `several`, a sample may have a row of names."""
    names = np.asarray(values)
    if names.dtype == object:  # from pandas or polars, where a gap is None or NaN
        names = np.array(["" if v is None or v != v else v for v in names.ravel()]).reshape(
            names.shape
        )
    if names.shape == (rows, 1):
        names = names[:, 0]
    if names.ndim not in ((1, 2) if several else (1,)) or len(names) != rows:
        raise OodError(f"There are {rows:,} samples, but {what} has shape {names.shape}.")
    if names.dtype.kind == "f":
        if not (np.isfinite(names) & (names == np.round(names))).all():
            raise OodError(f"{what} must be names or whole numbers; some are fractions or NaN.")
        names = names.astype(np.int64)
    if names.ndim == 2 and names.dtype.kind in "biu":
        if not np.isin(names, (0, 1)).all():
            raise OodError(f"{what} of shape {names.shape} must be names, or 0 and 1 by class.")
        return _from_indicators(names.astype(bool))
    if names.dtype.kind == "S":
        return np.strings.decode(names, "utf-8", "backslashreplace")
    return np.array(names.tolist(), str)


def as_unique_ids(values: Any, rows: int) -> np.ndarray:
    """The ids given, or else row numbers padded to sort in order."""
    if values is None:
        return np.strings.zfill(np.arange(rows).astype(f"U{len(str(rows))}"), len(str(rows)))
    ids = as_names(values, "ids", rows)
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < rows:
        raise OodError(f"ids must be unique; these repeat: {some(distinct[counts > 1])}.")
    return ids


def _from_indicators(marks: np.ndarray) -> np.ndarray:
    """Column numbers as class names; one-hot rows give single labels."""
    counts = marks.sum(axis=1)
    columns = np.argsort(~marks, axis=1, kind="stable")[:, : max(1, counts.max())]
    names = np.where(np.arange(columns.shape[1]) < counts[:, None], columns.astype(str), "")
    return np.array((names[:, 0] if names.shape[1] == 1 else names).tolist(), str)
