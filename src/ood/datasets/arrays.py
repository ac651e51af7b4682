"""A sample table given as plain arrays."""

import logging
from typing import Any

import numpy as np

from ood.errors import OodError, some

log = logging.getLogger("ood")

_ROW = (list, tuple, np.ndarray)
_GAPS_AS_TEXT = ("nan", "<NA>")  # what `astype(str)` makes of a gap


def untorched(value: Any) -> Any:
    """A torch tensor as an array; anything else as it is."""
    if not hasattr(value, "detach"):
        return value
    narrow = value.is_floating_point() and value.element_size() < 4  # NumPy has no bfloat16
    return (value.float() if narrow else value).detach().cpu().numpy()


def as_features(values: Any) -> np.ndarray:
    """(samples, views, dim), without a copy where `values` is an array."""
    try:
        features = np.asarray(_without_tensors(values))
        if features.dtype == object and features.ndim:  # vectors in a column, or nullable numbers
            features = np.asarray(_without_tensors(features.tolist()))
    except ValueError:
        raise OodError("features must have the same length in every row.") from None
    if features.dtype == object and features.ndim > 1:
        raise OodError("features must be numbers; some are missing, or are other objects.")
    return features.reshape(feature_shape(features.shape, features.dtype))


def feature_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int, int]:
    """The samples, views and dim of an array that can be features."""
    if dtype.kind not in "fiu" or len(shape) not in (2, 3) or not all(shape):
        raise OodError(
            "features must be numbers of shape (samples, dim) or (samples, views, dim), "
            f"not {dtype} of shape {shape}."
        )
    if len(shape) == 3 and shape[1] > 1 == shape[2]:
        raise OodError(
            f"features of shape {shape} would be {shape[1]:,} views of one number each. "
            "Drop the last axis, as `features[:, :, 0]` does."
        )
    return shape[0], shape[1] if len(shape) == 3 else 1, shape[-1]


def as_names(values: Any, what: str, rows: int, several: bool = False) -> np.ndarray:
    """Text for each of `rows` samples. With `several`, a sample may have a row of names."""
    names = _as_array(values, what)
    if names.dtype.kind not in "biufSUT":
        raise OodError(f"{what} must be names or whole numbers, not {names.dtype}.")
    if names.shape == (rows, 1):
        names = names[:, 0]
    if names.ndim not in ((1, 2) if several else (1,)) or len(names) != rows:
        raise OodError(f"There are {rows:,} samples, but {what} has shape {names.shape}.")
    if names.dtype.kind == "f":
        if not ((np.abs(names) <= np.float64(2**53)) & (names == np.round(names))).all():
            raise OodError(
                f"{what} must be names or whole numbers; some are fractions, huge or NaN."
            )
        names = names.astype(np.int64)
    if names.ndim == 2 and names.dtype.kind in "biu":
        if not np.isin(names, (0, 1)).all():
            raise OodError(f"{what} of shape {names.shape} must be names, or 0 and 1 by class.")
        return _from_indicators(names.astype(bool))
    if names.dtype.kind == "S":
        names = np.strings.decode(names, "utf-8", "backslashreplace")
    names = np.array(names.tolist(), str)
    if what != "ids" and (gaps := np.isin(names, _GAPS_AS_TEXT)).any():
        log.warning(
            "%d %s are %r, and are taken as missing.", gaps.sum(), what, str(names[gaps][0])
        )
        names[gaps] = ""
    return names


def as_unique_ids(values: Any, rows: int) -> np.ndarray:
    """The ids given, or else row numbers padded to sort in order."""
    if values is None:
        return np.strings.zfill(np.arange(rows).astype(f"U{len(str(rows))}"), len(str(rows)))
    ids = as_names(values, "ids", rows)
    if (ids == "").any():
        raise OodError(f"Every sample needs an id; row {np.argmax(ids == '')} has none.")
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < rows:
        raise OodError(f"ids must be unique; these repeat: {some(distinct[counts > 1])}.")
    return ids


def _without_tensors(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [untorched(row) for row in values]
    return untorched(values)


def _as_array(values: Any, what: str) -> np.ndarray:
    """Lists of unequal length are padded. A gap, which is None or NaN among objects, becomes ""."""
    values = _without_tensors(values)
    try:
        array = np.asarray(values)
        if isinstance(values, list) and array.dtype.kind in "SU":  # NumPy spells out a NaN
            array = np.asarray(values, object)
    except ValueError:
        array = np.fromiter(values, object)
    if array.dtype != object or not array.ndim:
        return array
    cells = array.ravel().tolist()
    if any(isinstance(cell, _ROW) for cell in cells):
        lists = [list(cell) if isinstance(cell, _ROW) else [cell] for cell in cells]
        width = max(2, *map(len, lists))
        if all(len(row) == width for row in lists) and np.array(lists).dtype.kind in "biuf":
            return np.array(lists)
        cells = [cell for row in lists for cell in row + [None] * (width - len(row))]
        return np.array([_name(cell, what) for cell in cells]).reshape(len(lists), width)
    return np.array([_name(cell, what) for cell in cells], str).reshape(array.shape)


def _name(cell: Any, what: str) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    if isinstance(cell, float | np.floating):
        if cell != cell or cell.is_integer():
            return "" if cell != cell else str(int(cell))
    elif isinstance(cell, int | np.integer | np.bool_):
        return str(cell)
    elif cell is None or str(cell) == "<NA>":  # pandas has a gap of its own
        return ""
    raise OodError(f"{what} must be names or whole numbers, not {cell!r:.40}.")


def _from_indicators(marks: np.ndarray) -> np.ndarray:
    """Column numbers as class names; one-hot rows give single labels."""
    counts = marks.sum(axis=1)
    columns = np.argsort(~marks, axis=1, kind="stable")[:, : max(1, counts.max())]
    names = np.where(np.arange(columns.shape[1]) < counts[:, None], columns.astype(str), "")
    return np.array((names[:, 0] if names.shape[1] == 1 else names).tolist(), str)
