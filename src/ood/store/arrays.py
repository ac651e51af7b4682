"""The arrays of a store. Zarr writes them; they are read here, each file against its checksum.

Chunks are not compressed, so one can be read straight into its place in the caller's array. That
also spares a probe the import of Zarr, which takes longer than reading a usual store.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ood.digests import checksum
from ood.errors import DamagedError, OodError
from ood.store.header import Header, within_limit

READABLE, UNREADABLE = 0, 1
_CRC_BYTES = 4  # every chunk ends in a CRC-32C, which other Zarr readers check
_MOST_TEXT = 1 << 31  # characters in a column once padded to its longest entry


def chunk_file(chunk: int) -> str:
    return f"features/c/{chunk}/0/0"


def label_array(column: int) -> str:
    return f"labels_{column}" if column else "labels"


def table_shapes(header: Header) -> dict[str, tuple[int, ...]]:
    """The shape of every array but `features`. Each is a single chunk."""
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        ("ids", "groups", "digests", "status", "reasons"), (header.rows,)
    )
    for place, column in enumerate(header.columns):
        width = column["width"]
        shapes[label_array(place)] = (header.rows, width) if width else (header.rows,)
    return shapes


def table_file(name: str, shape: tuple[int, ...]) -> str:
    return f"{name}/c" + "/0" * len(shape)


def expected_files(header: Header) -> list[str]:
    """Every file of a finished store but the root `zarr.json`. Names never come from the store."""
    shapes = table_shapes(header)
    return [
        *(f"{name}/zarr.json" for name in ("features", *shapes)),
        *(table_file(name, shape) for name, shape in shapes.items()),
        *map(chunk_file, range(header.chunks)),
    ]


def create_array(store: Path, name: str, **layout: Any) -> Any:
    import zarr
    from zarr.codecs import Crc32cCodec

    return zarr.create_array(
        store / name,
        compressors=[Crc32cCodec()],
        overwrite=True,
        config={"write_empty_chunks": True},
        **layout,
    )


def write_table(store: Path, name: str, values: np.ndarray) -> list[str]:
    """Write one column of the sample table, and name the files written."""
    array = create_array(
        store,
        name,
        shape=values.shape,
        chunks=values.shape,
        dtype=str if values.dtype.kind in "UT" else values.dtype,
        dimension_names=("sample", f"{name}_slot")[: values.ndim],
    )
    array[...] = values.astype(array.dtype)
    return [f"{name}/zarr.json", table_file(name, values.shape)]


def damaged(store: Path, file: str, how: str) -> DamagedError:
    return DamagedError(
        f"{store} is damaged: {file} {how}. "
        "To repair it, repeat the `ood extract`, `ood import` or `ood pull` that made it."
    )


def read_table(store: Path, header: Header, name: str) -> np.ndarray:
    shape = table_shapes(header)[name]
    file, count = table_file(name, shape), math.prod(shape)
    if name in ("digests", "status"):
        values = np.empty(shape, "<u8" if name == "digests" else "u1")
        _read_into(store, file, header.files.get(file), values)
        return values
    from numcodecs import VLenUTF8

    size = _size(store, file) - _CRC_BYTES
    if not 4 + 4 * count <= size <= _MOST_TEXT:
        raise damaged(store, file, "has the wrong size")
    data = np.empty(size, np.uint8)
    _read_into(store, file, header.files.get(file), data)
    if int.from_bytes(data[:4], "little") != count:
        raise damaged(store, file, "has the wrong number of rows")
    try:
        texts = VLenUTF8().decode(data)
    except ValueError:
        raise damaged(store, file, "is not text") from None
    longest = max(map(len, texts))
    within_limit("characters in a name", longest, store)
    if longest * count > _MOST_TEXT:
        raise OodError(f"{store} has {count:,} {name} of up to {longest:,} characters: too many.")
    return texts.astype(f"U{max(longest, 1)}").reshape(shape)


def read_chunk(
    store: Path, header: Header, chunk: int, expected: str | None, out: np.ndarray | None = None
) -> np.ndarray:
    """A whole chunk, (chunk_rows, views, dim); the last one is padded with NaN."""
    if out is None:
        out = np.empty((header.chunk_rows, header.views, header.dim), "<f4")
    _read_into(store, chunk_file(chunk), expected, out)
    return out


def _size(store: Path, file: str) -> int:
    if not (store / file).is_file():
        raise damaged(store, file, "is missing")
    return (store / file).stat().st_size


def _read_into(store: Path, file: str, expected: str | None, out: np.ndarray) -> None:
    if _size(store, file) != out.nbytes + _CRC_BYTES:
        raise damaged(store, file, "has the wrong size")
    with (store / file).open("rb") as stream:
        stream.readinto(out.data)
        if checksum(out, stream.read()) != expected:
            raise damaged(store, file, "does not match its checksum")
