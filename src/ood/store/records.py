"""Results in a place, which may come from anyone."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import numpy as np

from ood.errors import DamagedError, OodError
from ood.results.record import MOST_BYTES, Record
from ood.store.forms import NUMBER, RECIPE, Each, Maybe, misfit
from ood.store.places import Place

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,220}--([0-9a-f]{12})\.npz")
_NAMED = dict.fromkeys(("model", "dataset", "split"), str)
_STORE = {**_NAMED, "revision": str, "selection": Maybe(dict), "recipe": Maybe(RECIPE, null=False)}
_FORM = {
    "protocol": str,
    "created": str,
    "settings": {"classifier": str, "benchmark": Maybe(str, null=False)},
    "stores": Each(str, _STORE),
    "rows": [{"metric": str, "value": (*NUMBER, type(None)), "ci95": Maybe(NUMBER)}],
}
_DECISIONS = ("ids", "classes", "predictions")
_NEEDED = {
    "imported": _DECISIONS,
    "clustering": (*_DECISIONS, "truth", "clusters"),
    "train-test": (*_DECISIONS, "truth", "scores"),
    "open-set": (*_DECISIONS, "groups", "truth", "scores"),
    "zero-shot": (*_DECISIONS, "groups", "truth", "scores"),
    "cka": (),
    "episodes": (*_DECISIONS, "truth", "support", "query", "episode_classes"),
    "tsne": ("ids", "classes", "truth", "domain", "points"),
}
_INDICES = {"support": "ids", "query": "ids", "predictions": "classes", "truth": "classes"}


class _File:
    """All that `Record.load` needs of a path."""

    def __init__(self, shown: str, opener: Callable[[], IO[bytes]]) -> None:
        self._shown, self._opener = shown, opener

    def open(self, mode: str) -> IO[bytes]:
        return self._opener()

    def __str__(self) -> str:
        return self._shown


def file_name(name: str) -> str:
    return name.rpartition("/")[2]


def peek(place: Place, name: str, size: int) -> Record:
    """A result's settings and figures, without fetching its arrays."""
    _check_size(place.show(name), size)
    return _record(_File(place.show(name), lambda: place.open(name)))


def sound(place: Place, name: str, size: int) -> bytes:
    """The whole file, once every part of it is checked."""
    shown = place.show(name)
    _check_size(shown, size)
    data = place.read(name, size)
    record = _record(_File(shown, lambda: io.BytesIO(data)))
    with _explained(shown):
        if not (named := _NAME.fullmatch(file_name(name))) or named[1] != record.key[:12]:
            raise ValueError("its file name does not follow from its content")
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if broken := archive.testzip():
                raise ValueError(f"{broken} does not match its checksum")
        _check_arrays(record)
    return data


def _check_size(shown: str, size: int) -> None:
    if not size:
        raise DamagedError(f"The result {shown} is empty, or is a link. Delete it.")
    if size > MOST_BYTES:
        raise OodError(f"{shown} has more than the {MOST_BYTES >> 30} GiB that a result may.")


def _record(file: _File) -> Record:
    with _explained(str(file)):
        record = Record.load(cast(Any, file))
        if wrong := misfit(vars(record), _FORM):
            raise ValueError(f"a bad value for {wrong}")
        json.dumps([record.rows, record.stores], allow_nan=False)
        if "test" not in record.stores:
            raise ValueError("it names no test set")
        if "benchmark" in record.settings and "definition" not in record.settings:
            raise ValueError("its benchmark has no definition")
        if record.protocol in _NEEDED and record.protocol != "imported":
            described = Each(str, {"recipe": dict, "selection": dict, "precision": Maybe(str)})
            if misfit(record.stores, described) or misfit(record.rows, [_NAMED]):
                raise ValueError("its stores or rows are not described")
        return record


def _check_arrays(record: Record) -> None:
    arrays = record.arrays
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError("it holds something other than arrays")
    if not _NEEDED.get(record.protocol):
        return
    if missing := [name for name in _NEEDED[record.protocol] if name not in arrays]:
        raise ValueError(f"it has no {missing[0]}")
    if any(arrays[name].dtype.kind != "U" or arrays[name].ndim != 1 for name in ("ids", "classes")):
        raise ValueError("its ids or classes are not lists of names")
    for name in _INDICES.keys() & arrays.keys():
        codes, most = arrays[name], len(arrays[_INDICES[name]])
        if codes.dtype.kind not in "biu" or (codes.dtype != bool and (codes >= most).any()):
            raise ValueError(f"{name} points outside {_INDICES[name]}")
    counted = "query" if record.protocol == "episodes" else "ids"
    for name in {"predictions", "truth", "points"} & arrays.keys():
        if arrays[name].shape[:1] != arrays[counted].shape[:1]:
            raise ValueError(f"{name} does not match {counted}")
    if len({arrays[name].shape for name in ("predictions", "truth") if name in arrays}) > 1:
        raise ValueError("predictions does not match truth")


@contextmanager
def _explained(shown: str) -> Iterator[None]:
    try:
        yield
    except OodError:
        raise
    except Exception as error:  # zipfile and NumPy raise nearly anything on altered bytes
        raise DamagedError(
            f"The result {shown} is damaged ({error}). Delete it, and run its probe again."
        ) from None
