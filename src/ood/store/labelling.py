"""Labels for imported features, from a table beside them."""

import logging
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from ood.datasets.tables import Row, read_table
from ood.errors import OodError, some
from ood.store.sources import read_npy

log = logging.getLogger("ood")


def columns_from(manifest: Path, split: str, rows: int, ids: list[str] | None) -> dict[str, Any]:
    """`labels` for `rows` samples, and their `ids` and `groups` if the manifest has those.

    Samples with `ids` are looked up by the manifest's `id` or `path`; others go by row order.
    """
    if not manifest.is_file():
        raise OodError(f"The labels {manifest} do not exist.")
    if manifest.suffix.lower() == ".npy":
        return {"labels": read_npy(manifest)}
    listed = list(read_table(manifest, ("label",)))
    if split != "all" and any(row.get("split") for row in listed):
        splits = sorted({row["split"] for row in listed})
        if not (listed := [row for row in listed if row["split"].lower() == split.lower()]):
            raise OodError(f"{manifest} has no split {split!r}; it has: {some(splits)}.")
    naming = [column for column in ("id", "path") if any(row.get(column) for row in listed)]
    columns: dict[str, Any] = {}
    if ids is not None and naming:
        listed = _looked_up(manifest, listed, naming, ids)
    elif len(listed) != rows:
        raise OodError(
            f"There are {rows:,} samples, but {manifest} lists {len(listed):,}. Without ids on "
            "both sides, rows are matched by their order, so the counts must be equal."
        )
    else:
        log.info("The rows of %s are matched to the features by their order.", manifest.name)
        names = [_slashed(row[naming[0]]) for row in listed] if naming else []
        if names and not any(map(_is_absolute, names)):  # those would reveal their maker's folders
            columns["ids"] = names if len(set(names)) == rows or naming[0] == "id" else None
    if any(row.get("group") for row in listed):
        columns["groups"] = [row.get("group") for row in listed]
    return columns | {"labels": [row.get("label") for row in listed]}


def _looked_up(manifest: Path, listed: list[Row], naming: list[str], ids: list[str]) -> list[Row]:
    keys: list[Callable[[Row], str]] = [lambda row: _slashed(row.get("id"))] * ("id" in naming)
    if "path" in naming:
        keys += [
            lambda row: _slashed(row.get("path")),
            lambda row: _slashed(row.get("path")).removesuffix(
                PurePosixPath(row.get("path")).suffix
            ),
        ]
    wanted, lacking = [_slashed(id) for id in ids], ids
    for key in keys:
        found = {key(row): row for row in listed}
        missing = [id for id, name in zip(ids, wanted, strict=True) if name not in found]
        if missing:
            lacking = min(lacking, missing, key=len)
            continue
        used = set(wanted)
        for row in listed:
            other = found[key(row)]
            if key(row) in used and any(row.get(c) != other.get(c) for c in ("label", "group")):
                raise row.error(f"{key(row)!r} is listed differently on line {other.line}.")
        return [found[name] for name in wanted]
    examples = some((row.get(naming[0]) for row in listed), 2)
    raise OodError(
        f"{manifest} has no {' or '.join(naming)} for {len(lacking):,} of the {len(ids):,} "
        f"samples, such as {some(lacking, 3)}. It lists {examples}."
    )


def _slashed(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] == ":/"
