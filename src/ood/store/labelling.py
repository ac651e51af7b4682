"""Labels for imported features, from a manifest beside them."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, product
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ood.datasets.folders import recording
from ood.datasets.manifests import COLUMNS, NOTHING, choose_columns, read_groups, read_labels
from ood.datasets.tables import Row, read_table
from ood.datasets.tree import media_of
from ood.errors import OodError, some
from ood.store.roles import EXTRA_LABELS
from ood.store.sources import read_npy

log = logging.getLogger("ood")


def columns_from(
    manifest: Path, split: str, keep: np.ndarray, ids: list[str] | None
) -> dict[str, Any]:
    """`labels` for a file's rows where `keep` is true, and any `ids` and `groups` listed.

    Samples with `ids` are looked up by the manifest's `id` or `path`; others go by row order.
    """
    if not manifest.is_file():
        raise OodError(f"The labels {manifest} do not exist.")
    if manifest.suffix.lower() == ".npy":
        saved = read_npy(manifest)
        return {"labels": saved[keep] if saved.shape[:1] == keep.shape else saved}
    if not (listed := list(read_table(manifest, [tuple(COLUMNS["label"].split())]))):
        raise OodError(f"{manifest} has no rows below its header.")
    titles, label_titles = choose_columns(manifest, listed[0].titles)
    paths = [row.get(titles["path"]) for row in listed]  # of all splits, which a file may straddle
    found = groups_of(read_groups(listed, titles["group"]), paths)
    group_of = dict(zip(map(id, listed), found, strict=True))
    if split != "all" and any(row.get(titles["split"]) for row in listed):
        splits = sorted({row[titles["split"]] for row in listed})
        listed = [row for row in listed if row[titles["split"]].lower() == split.lower()]
        if not listed:
            raise OodError(f"{manifest} has no split {split!r}; it has: {some(splits)}.")
    naming = [titles[one] for one in ("id", "path") if any(r.get(titles[one]) for r in listed)]
    columns: dict[str, Any] = {}
    rows = int(keep.sum())
    if len(listed) == len(keep) and not (ids is not None and naming):
        listed = list(compress(listed, keep))
    if ids is not None and naming:
        listed = _looked_up(
            manifest, listed, naming, ids, [*label_titles.values(), titles["group"]]
        )
    elif len(listed) != rows:
        raise OodError(
            f"There are {rows:,} samples, but {manifest} lists {len(listed):,}. Without ids on "
            "both sides, rows are matched by their order, so the counts must be equal."
        )
    else:
        log.info("The rows of %s are matched to the features by their order.", manifest.name)
        names = [_slashed(row[naming[0]]) for row in listed] if naming else []
        if names and (naming[0] == titles["id"] or len(set(names)) == rows):
            columns["ids"] = names
    if any(groups := [group_of[id(row)] for row in listed]):
        columns["groups"] = groups
    for place, (name, title) in enumerate(label_titles.items()):
        if not any(labels := read_labels(listed, title)):
            raise OodError(f"{manifest}: the column {title!r} is empty.")
        padded = [(*one, "") if isinstance(one, tuple) else one for one in labels]
        columns[EXTRA_LABELS + name if place else "labels"] = padded
    return columns


def groups_of(given: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Each row's own group; else its recording; else its file, if other rows share that."""
    paths = [_slashed(path) for path in paths]
    uses = Counter(paths)
    return [
        (group if group.lower() not in NOTHING else "")
        or recording(path)
        or path * (uses[path] > 1)
        for group, path in zip(given, paths, strict=True)
    ]


def _looked_up(
    manifest: Path, listed: list[Row], naming: list[str], ids: list[str], facts: list[str]
) -> list[Row]:
    """The row for each id, by the first way of naming rows that finds them all."""
    wanted, lacking = [_slashed(id) for id in ids], ids
    ways: list[Callable[[str], str]] = [_slashed, _bare]
    for way, column in product(ways, naming):
        names = [way(row.get(column)) for row in listed]
        found = dict(zip(names, listed, strict=True))
        if missing := [id for id, name in zip(ids, wanted, strict=True) if name not in found]:
            lacking = min(lacking, missing, key=len)
            continue
        used = set(wanted)
        for name, row in zip(names, listed, strict=True):
            if name in used and any(row.get(fact) != found[name].get(fact) for fact in facts):
                raise row.error(f"{name!r} is listed differently on {found[name].place}.")
        return [found[name] for name in wanted]
    examples = some((row.get(naming[0]) for row in listed), 2)
    raise OodError(
        f"{manifest} has no {' or '.join(naming)} for {len(lacking):,} of the {len(ids):,} "
        f"samples, such as {some(lacking, 3)}. It lists {examples}."
    )


def _slashed(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")


def _bare(path: str) -> str:
    """Without the extension of an image or video."""
    return _slashed(path).removesuffix(PurePosixPath(path).suffix if media_of(path) else "")
