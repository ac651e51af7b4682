"""The arrays of a store. Zarr writes them; they are read here, each file against its checksum.

Chunks are not compressed, so one can be read straight into its place in the caller's array. That
also spares a probe the import of Zarr, which takes longer than reading a usual store.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ood.digests import checksum
from ood.errors import DamagedError
from ood.store.header import LIMITS, Header, within_limit

READABLE, UNREADABLE = 0, 1
CRC_BYTES = 4  # every chunk ends in a CRC-32C, which other Zarr readers check
REPAIR = "To repair it, repeat the `ood extract`, `ood import` or `ood pull` that made it."
NUMBERS = {"features": "<f4", "digests": "<u8", "status": "u1", "segments": "<f8"}  # others: text
SEGMENTS = "segments/zarr.json"  # among a header's files if any sample is part of a video


def chunk_file(chunk: int) -> str:
    return f"features/c/{chunk}/0/0"


def label_array(column: int) -> str:
    return f"labels_{column}" if column else "labels"


def table_shapes(header: Header) -> dict[str, tuple[int, ...]]:
    """The shape of every array but `features`. Each is a single chunk."""
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        ("ids", "groups", "digests", "status", "reasons"), (header.rows,)
    )
    if SEGMENTS in header.files:
        shapes["segments"] = (header.rows, 2)
    for place, column in enumerate(header.columns):
        width = column["width"]
        shapes[label_array(place)] = (header.rows, width) if width else (header.rows,)
    return shapes


def table_file(name: str, shape: tuple[int, ...]) -> str:
    return f"{name}/c" + "/0" * len(shape)


def array_names(header: Header) -> list[str]:
    return ["features", *table_shapes(header)]


def expected_files(header: Header) -> list[str]:
    """Every file of a finished store but the root `zarr.json`. Names never come from the store."""
    return [
        *(f"{name}/zarr.json" for name in array_names(header)),
        *(table_file(name, shape) for name, shape in table_shapes(header).items()),
        *map(chunk_file, range(header.chunks)),
    ]


def sizes(header: Header, file: str) -> range:
    """How many bytes one of the `expected_files` may have."""
    name = file.partition("/")[0]
    if file.endswith("zarr.json"):
        size = len(metadata(header, name))
    else:
        count = math.prod(_shapes(header, name)[1])
        if name not in NUMBERS:
            return range(4 + 4 * count + CRC_BYTES, LIMITS["bytes in a text column"] + 1)
        size = count * np.dtype(NUMBERS[name]).itemsize + CRC_BYTES
    return range(size, size + 1)


def metadata(header: Header, name: str) -> bytes:
    """An array's `zarr.json`. It follows from the header, byte for byte, so the two agree."""
    shape, chunk = _shapes(header, name)
    axes = ("sample", "view", "dim") if name == "features" else ("sample", f"{name}_slot")
    if name in NUMBERS:
        kind, fill = np.dtype(NUMBERS[name]).name, "NaN" if name == "features" else 0
        codec = {"name": "bytes", "configuration": {"endian": "little"}}
    else:
        kind, fill, codec = "string", "", {"name": "vlen-utf8", "configuration": {}}
    array = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": kind,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill,
        "codecs": [codec, {"name": "crc32c"}],
        "dimension_names": axes[: len(shape)],
    }
    return json.dumps(array, sort_keys=True, separators=(",", ":")).encode()


def _shapes(header: Header, name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of an array, and that of its chunks."""
    if name == "features":
        row = (header.views, header.dim)
        return (header.rows, *row), (header.chunk_rows, *row)
    shape = table_shapes(header)[name]
    return shape, shape


def writable(store: Path, header: Header, name: str) -> Any:
    """A Zarr array to write chunks to. It is described by the header, not by what is on disk."""
    import zarr
    from zarr.storage import LocalStore, StorePath

    array = zarr.Array.from_dict(
        StorePath(LocalStore(store), name), json.loads(metadata(header, name))
    )
    return array.with_config({"write_empty_chunks": True})


def write_table(store: Path, header: Header, name: str, values: np.ndarray) -> str:
    """Write one column of the sample table, and name the file written."""
    if name not in NUMBERS:
        _check_text(int(np.strings.str_len(values).max()), values.size, header.title)
    array, file = writable(store, header, name), table_file(name, values.shape)
    array[...] = values.astype(array.dtype, copy=False)
    if name not in NUMBERS:
        within_limit("bytes in a text column", (store / file).stat().st_size, header.title)
    return file


def damaged(store: object, file: str, how: str) -> DamagedError:
    return DamagedError(f"{store} is damaged: {file} {how}. {REPAIR}")


def read_table(store: Path, header: Header, name: str) -> np.ndarray:
    shape = table_shapes(header)[name]
    file = table_file(name, shape)
    data = _read(store, header, file, header.files.get(file))
    if name in NUMBERS:
        return data.view(NUMBERS[name]).reshape(shape)
    if (texts := decode_text(data, math.prod(shape), store)) is None:
        raise damaged(store, file, "is not one text for each row")
    return texts.astype(f"U{max(map(len, texts)) or 1}").reshape(shape)


def decode_text(data: Any, count: int, where: object) -> np.ndarray | None:
    """The `count` strings in a chunk without its CRC; None if it holds anything else."""
    from numcodecs import VLenUTF8

    if int.from_bytes(data[:4], "little") != count:
        return None
    try:
        texts = VLenUTF8().decode(data)
    except (ValueError, SystemError):
        return None
    _check_text(max(map(len, texts)), count, where)
    return texts


def read_chunk(
    store: Path, header: Header, chunk: int, expected: str | None, out: np.ndarray | None = None
) -> np.ndarray:
    """A whole chunk, (chunk_rows, views, dim); the last one is padded with NaN."""
    data = _read(store, header, chunk_file(chunk), expected, out)
    return data.view("<f4").reshape(header.chunk_rows, header.views, header.dim)


def _check_text(longest: int, count: int, where: object) -> None:
    within_limit("characters in a name", longest, where)
    within_limit("characters in a padded column", longest * count, where)


def _read(
    store: Path, header: Header, file: str, expected: str | None, out: np.ndarray | None = None
) -> np.ndarray:
    """A chunk's bytes less the CRC, in `out` if given. Its size is checked before any is read."""
    path = store / file
    if not path.is_file():
        raise damaged(store, file, "is missing")
    if (size := path.stat().st_size) not in sizes(header, file):
        raise damaged(store, file, "has the wrong size")
    if out is None:
        out = np.empty(size - CRC_BYTES, np.uint8)
    with path.open("rb") as stream:
        stream.readinto(out.data)
        if checksum(out, stream.read(CRC_BYTES)) != expected:
            raise damaged(store, file, "does not match its checksum")
    return out
