"""Digests that name things: XXH3 for bytes, SHA-256 for descriptions."""

import hashlib
import json
from pathlib import Path
from typing import Any

import xxhash


def fingerprint(value: Any) -> str:
    """The digest of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def checksum(*parts: Any) -> str:
    """The digest of buffers laid end to end."""
    state = xxhash.xxh3_128()
    for part in parts:
        state.update(part)
    return state.hexdigest()


def file_checksum(path: Path | str) -> str:
    state = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while block := file.read(1 << 18):
            state.update(block)
    return state.hexdigest()


def number(*parts: object) -> int:
    """A 64-bit digest of a few strings and numbers. Never zero, which stands for none."""
    return xxhash.xxh3_64_intdigest(json.dumps(parts).encode()) or 1
