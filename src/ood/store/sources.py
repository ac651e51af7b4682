"""Files of features made elsewhere. They are read a block at a time where the format allows."""

import math
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ood.datasets.arrays import untorched
from ood.errors import OodError, some
from ood.store.roles import assign

_PARQUET_BYTES = 1 << 25  # of features, decoded at a time


@dataclass(frozen=True)
class Source:
    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[int], Iterator[np.ndarray]]  # the features, so many rows at a time
    columns: dict[str, Any]  # labels, ids, groups and the like, where the file has them


@contextmanager
def opened(path: Path, key: str | None = None) -> Iterator[Source]:
    """`key` names the array or column that holds the features."""
    if not path.is_file():
        raise OodError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise OodError(f"{path} is of no known kind; features come as {some(_READERS)}.")
    with ExitStack() as stack:
        with _explained(path):
            source = reader(path, key, stack)

        def blocks(rows: int) -> Iterator[np.ndarray]:
            with _explained(path):
                yield from source.blocks(rows)

        yield Source(source.shape, source.dtype, blocks, source.columns)


def read_npy(path: Path) -> np.ndarray:
    with _explained(path), path.open("rb") as stream:
        return npy.read_array(stream)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OodError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        why = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        if isinstance(error, pickle.UnpicklingError):
            why = "it is damaged or holds Python objects; save only tensors, lists and text"
        elif "allow_pickle" in why:
            why = "it holds Python objects; save text as `array.astype(str)`"
        raise OodError(f"{path} cannot be read as a {path.suffix} file: {why}.") from None


def _sliced(
    sizes: Iterable[int], take: Callable[[slice], np.ndarray], columns: dict[str, Any]
) -> Source:
    shape = tuple(sizes)
    if not (shape and all(shape)):
        return Source(shape, np.dtype(float), lambda _: iter(()), columns)

    def blocks(rows: int) -> Iterator[np.ndarray]:
        return (take(slice(n, min(n + rows, shape[0]))) for n in range(0, shape[0], rows))

    return Source(shape, take(slice(0, 1)).dtype, blocks, columns)


def _streamed(stream: IO[bytes], size: int, columns: dict[str, Any]) -> Source:
    """An array in NumPy's format, whose header is held against the `size` of its file."""
    short = npy.read_magic(stream) == (1, 0)
    header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    shape, by_column, dtype = header(stream)
    if dtype.hasobject:
        raise ValueError("allow_pickle")
    if stream.tell() + math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"its size does not fit its shape, {shape}")
    if by_column:
        whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
        return _sliced(shape, whole.__getitem__, columns)

    def blocks(rows: int) -> Iterator[np.ndarray]:
        while data := stream.read(rows * math.prod(shape[1:]) * dtype.itemsize):
            yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])

    return Source(shape, dtype, blocks, columns)


def _npy(path: Path, key: str | None, stack: ExitStack) -> Source:
    return _streamed(stack.enter_context(path.open("rb")), path.stat().st_size, {})


def _npz(path: Path, key: str | None, stack: ExitStack) -> Source:
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = {one.filename.removesuffix(".npy"): one for one in archive.infolist()}
    features, roles = assign(path, members, key)
    columns = {}
    for role, name in roles.items():
        with archive.open(members[name]) as stream:
            columns[role] = npy.read_array(stream)
            if stream.read(1):
                raise ValueError(f"the size of {name} does not fit its shape")
    member = members[features]
    return _streamed(stack.enter_context(archive.open(member)), member.file_size, columns)


def _torch(path: Path, key: str | None, stack: ExitStack) -> Source:
    import torch

    saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if isinstance(saved, torch.Tensor):
        saved = {key or "features": saved}
    if not isinstance(saved, Mapping) or not all(isinstance(name, str) for name in saved):
        raise ValueError("it holds neither a tensor nor a dict with `features`")
    features, roles = assign(path, saved, key)
    if not isinstance(tensor := saved[features], torch.Tensor):
        raise ValueError(f"{features} is not a tensor")
    columns = {role: untorched(saved[name]) for role, name in roles.items()}
    return _sliced(tensor.shape, lambda span: untorched(tensor[span]), columns)


def _safetensors(path: Path, key: str | None, stack: ExitStack) -> Source:
    from safetensors import safe_open

    saved = stack.enter_context(safe_open(path, "np"))
    features, roles = assign(path, saved.keys(), key)
    columns = {role: saved.get_tensor(name) for role, name in roles.items()}
    if saved.get_slice(features).get_dtype().startswith(("BF16", "F8")):
        saved = stack.enter_context(safe_open(path, "pt"))
    tensor = saved.get_slice(features)
    return _sliced(tensor.get_shape(), lambda span: untorched(tensor[span]), columns)


def _parquet(path: Path, key: str | None, stack: ExitStack) -> Source:
    import polars as pl

    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    features, roles = assign(path, frame.collect_schema(), key)
    table = frame.select(roles.values()).collect()
    columns = {role: table[name].to_list() for role, name in roles.items()}
    for role, name in roles.items():
        if table[name].dtype == pl.List(pl.String):  # multi-label, even if each list has one name
            columns[role] = [[*(names or [""]), ""] for names in columns[role]]
    count = frame.select(pl.len()).collect().item()
    kind: Any = frame.collect_schema()[features]
    while isinstance(kind, pl.List | pl.Array):
        kind = kind.inner
    first = frame.select(features).head(1).collect().to_series().to_list()
    if not (kind.is_numeric() and (row := np.shape(first)[1:]) and math.prod(row)):
        raise ValueError(f"{features} must hold a list of numbers in each row")

    def blocks(rows: int) -> Iterator[np.ndarray]:
        step = rows * max(1, _PARQUET_BYTES // (4 * rows * math.prod(row)))
        for start in range(0, count, step):
            part = frame.select(features).slice(start, step).collect().to_series()
            try:
                values = part.cast(pl.Array(pl.Float32, row)).to_numpy()
            except pl.exceptions.PolarsError:
                raise ValueError(f"the rows of {features} differ in length") from None
            yield from (values[n : n + rows] for n in range(0, len(values), rows))

    return Source((count, *row), np.dtype(np.float32), blocks, columns)


_READERS: dict[str, Callable[[Path, str | None, ExitStack], Source]] = {
    ".npz": _npz,
    ".npy": _npy,
    ".pt": _torch,
    ".pth": _torch,
    ".safetensors": _safetensors,
    ".parquet": _parquet,
}
