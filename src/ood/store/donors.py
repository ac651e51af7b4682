"""Rows that earlier stores of the same recipe already hold."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ood.digests import number
from ood.errors import OodError
from ood.store import arrays, claims
from ood.store.draft import Draft
from ood.store.read import Store
from ood.workspace import Workspace


class _Index:
    """Where each non-zero key is in an array, in two integers of memory per key."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]

    def get(self, key: int) -> int | None:
        place = int(self._keys.searchsorted(np.uint64(key)))
        found = key and place < len(self._keys) and int(self._keys[place]) == key
        return int(self._order[place]) if found else None


class _Donor(NamedTuple):
    store: Store
    checksums: list[str | None]  # by chunk
    rows: _Index


class Donors:
    """Finds a row by its content. A damaged chunk gives nothing, so its rows are encoded again."""

    def __init__(self, workspace: Workspace, stores: Iterable[Store]) -> None:
        self._donors: list[_Donor] = []
        stamps, digests = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
        for store in stores:
            try:
                checksums, contents, readable = _contents(workspace, store)
                keys = contents
                if "seed" in store.recipe:  # random draws follow the id, so it must match too
                    ids = arrays.read_table(store.path, store.header, "ids")
                    keys = keys ^ np.array([number(id) for id in ids.tolist()], np.uint64)
            except OodError:
                continue
            self._donors.append(_Donor(store, checksums, _Index(keys * readable)))
            for claim in claims.of(workspace, store.path):
                if claim.stamps.shape == contents.shape:
                    stamps.append(claim.stamps[readable])
                    digests.append(contents[readable])
        self._stamps, self._digests = _Index(np.concatenate(stamps)), np.concatenate(digests)
        self._chunk = lru_cache(maxsize=16)(self._read)

    def digest(self, stamp: int) -> int | None:
        """The content digest of a sample whose file has not been touched since a donor read it."""
        place = self._stamps.get(stamp)
        return None if place is None else int(self._digests[place])

    def row(self, digest: int, id: str) -> np.ndarray | None:
        """(views, dim) for a sample with this content, if any donor has it."""
        for place, donor in enumerate(self._donors):
            row = donor.rows.get(digest ^ number(id) if "seed" in donor.store.recipe else digest)
            if row is not None:
                chunk, within = divmod(row, donor.store.header.chunk_rows)
                if (block := self._chunk(place, chunk)) is not None:
                    return block[within].copy()
        return None

    def _read(self, place: int, chunk: int) -> np.ndarray | None:
        store, checksums, _ = self._donors[place]
        try:
            return arrays.read_chunk(store.path, store.header, chunk, checksums[chunk])
        except (OodError, FileNotFoundError):
            return None


def _contents(
    workspace: Workspace, store: Store
) -> tuple[list[str | None], np.ndarray, np.ndarray]:
    """The checksum of each chunk; each row's content digest, and whether it has features."""
    header = store.header
    if store.complete:
        return (
            [header.files.get(arrays.chunk_file(chunk)) for chunk in range(header.chunks)],
            arrays.read_table(store.path, header, "digests"),
            arrays.read_table(store.path, header, "status") == arrays.READABLE,
        )
    draft = Draft(workspace, store.path)
    checksums: list[str | None] = []
    digests, readable = np.zeros(header.rows, np.uint64), np.zeros(header.rows, bool)
    for chunk in range(header.chunks):
        receipt = draft.receipt(chunk)
        checksums.append(receipt.checksum if receipt else None)
        if receipt:
            digests[header.span(chunk)] = receipt.digests
            readable[header.span(chunk)] = [not reason for reason in receipt.reasons]
    return checksums, digests, readable
