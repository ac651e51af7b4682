"""Nothing that is tested on may have been trained on."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ood.datasets import catalog
from ood.datasets.folders import SPLIT_WORD
from ood.datasets.samples import plain_group
from ood.datasets.tree import media_of
from ood.errors import OodError, some
from ood.protocols.data import Data
from ood.store.origins import origins
from ood.store.read import Store

log = logging.getLogger("ood")


def without_leaks(train: Data, tests: Sequence[Data], drop_duplicates: bool) -> Data:
    """The training data, less copies of test files where that is allowed. Other leaks raise."""
    copies, namesakes = np.zeros(len(train.ids), bool), set[str]()
    for test in tests:
        ours, theirs = train.store.header, test.store.header
        sides = f"the training set ({train.title}) and the test set ({test.title})"
        named = ours.source == theirs.source and not (ours.generated_ids or theirs.generated_ids)
        if named and len(both := np.intersect1d(train.ids, test.ids)):
            raise OodError(f"Leak: {len(both):,} samples are in both {sides}: {some(both, 3)}.")
        if groups := _shared_groups(train, test):
            if one_source(train.store, test.store):
                raise OodError(
                    f"Leak: {len(groups):,} groups are in both {sides}: {some(groups, 3)}."
                )
            namesakes |= set(groups)
        twins = _twins(train, test)
        official = all(h.precision and h.dataset in catalog.datasets() for h in (ours, theirs))
        if twins and not (official or drop_duplicates):
            first = min(twins)
            raise OodError(
                f"Leak: {len(twins):,} samples have the same content, or are cut from the same "
                f"video, in both {sides}, such as {train.ids[first]} and {test.ids[twins[first]]}. "
                "Remove them, or leave them out of training with --drop-duplicates."
            )
        copies[list(twins)] = True
    if copies.all():
        raise OodError(f"Leak: every sample of {train.title} is also in a test set.")
    if copies.any():
        if lost := np.setdiff1d(train.labels, [*np.unique(train.labels[~copies]), ""]).tolist():
            raise OodError(f"Leak: every training sample of {some(lost)} is also in a test set.")
        log.warning("%s: left out %d copies of test samples.", train.title, copies.sum())
    train = train.without(copies, "duplicates")
    if copies.any():  # a group may have gone with them
        namesakes &= set(train.groups.tolist())
    if namesakes:
        log.warning(
            "%d groups of %s have the names of test groups: %s. If they are the same, this is a "
            "leak.",
            *(len(namesakes), train.title, some(sorted(namesakes), 3)),
        )
        train = replace(train, selection=train.selection | {"shared_groups": len(namesakes)})
    return train


def one_source(a: Store, b: Store) -> bool:
    """Splits of one dataset, even where they come as `train.csv` and `test.csv`."""
    if a.header.source == b.header.source:
        return True
    (ours, in_ours), (theirs, in_theirs) = (SPLIT_WORD.subn("", s.dataset.lower()) for s in (a, b))
    together = _neighbours(a, b) or not (origins(a) and origins(b))
    return bool(in_ours and in_theirs) and ours == theirs and together


def _neighbours(a: Store, b: Store) -> bool:
    ours, theirs = origins(a), origins(b)
    return ours.isdisjoint(theirs) and bool({o.parent for o in ours} & {o.parent for o in theirs})


def _shared_groups(train: Data, test: Data) -> list[str]:
    """One source spells each group in one way, but two files may not."""
    plain = str if train.store.header.source == test.store.header.source else plain_group
    tested = set(map(plain, set(test.groups.tolist()) - {""}))
    return sorted(name for name in set(train.groups.tolist()) if plain(name) in tested)


def _twins(train: Data, test: Data) -> dict[int, int]:
    """For each training row that shows what a test row shows, one such row.

    Parts of one file are apart only if they do not overlap, and were given different groups.
    """
    ours, theirs = train.files(), test.files()
    shared, by_file = np.flatnonzero(np.isin(ours, theirs)), defaultdict(list)
    for row in np.flatnonzero(np.isin(theirs, ours[shared])).tolist():
        by_file[theirs[row]].append(row)
    twins = {}
    for row in shared.tolist():
        (start, end), group = train.segments[row].tolist(), train.groups[row]
        for other in by_file[ours[row]]:
            (since, until), its = test.segments[other].tolist(), test.groups[other]
            if (since < end and start < until) or group == its or not _given(group, its):
                twins[row] = other
                break
    return twins


def _given(*groups: str) -> bool:
    """A manifest's segments without a group get their file's name as one."""
    return all(name and not media_of(name) for name in groups)
