"""Nothing that is tested on may have been trained on."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from ood.datasets import catalog
from ood.datasets.tree import media_of
from ood.errors import OodError, some
from ood.protocols.data import Data
from ood.store.origins import origins
from ood.store.read import Store

log = logging.getLogger("ood")

_SPLIT = re.compile(r"(?<![a-z])(train|val|valid|validation|dev|test)(?![a-z])", re.IGNORECASE)


def without_leaks(train: Data, tests: Sequence[Data], drop_duplicates: bool) -> Data:
    """The training data, less copies of test files where that is allowed. Other leaks raise."""
    copies = np.zeros(len(train.ids), bool)
    for test in tests:
        ours, theirs = train.store.header, test.store.header
        sides = f"the training set ({train.title}) and the test set ({test.title})"
        named = ours.source == theirs.source and not (ours.generated_ids or theirs.generated_ids)
        if named and len(both := np.intersect1d(train.ids, test.ids)):
            raise OodError(f"Leak: {len(both):,} samples are in both {sides}: {some(both, 3)}.")
        if _neighbours(train.store, test.store) and (videos := _cut_videos(train, test)):
            raise OodError(f"Leak: {len(videos):,} videos are in both {sides}: {some(videos, 3)}.")
        if len(both := np.setdiff1d(np.intersect1d(train.groups, test.groups), [""])):
            if one_source(train.store, test.store):
                raise OodError(f"Leak: {len(both):,} groups are in both {sides}: {some(both, 3)}.")
            log.warning(
                "%d groups have the same name in %s: %s. If they are the same, this is a leak.",
                len(both),
                sides,
                some(both, 3),
            )
        same = np.isin(train.digests, test.digests)
        official = all(h.precision and h.dataset in catalog.datasets() for h in (ours, theirs))
        if same.any() and not (official or drop_duplicates):
            first = int(same.argmax())
            twin = test.ids[np.argmax(test.digests == train.digests[first])]
            raise OodError(
                f"Leak: {same.sum():,} samples have the same content in both {sides}, such as "
                f"{train.ids[first]} and {twin}. Remove them, or leave them out of training with "
                "--drop-duplicates."
            )
        copies |= same
    if copies.all():
        raise OodError(f"Leak: every sample of {train.title} is also in a test set.")
    if copies.any():
        log.warning("%s: left out %d copies of test samples.", train.title, copies.sum())
    return train.without(copies, "duplicates")


def one_source(a: Store, b: Store) -> bool:
    """Splits of one dataset, even where they come as `train.csv` and `test.csv`."""
    if a.header.source == b.header.source:
        return True
    (ours, in_ours), (theirs, in_theirs) = (_SPLIT.subn("", store.dataset) for store in (a, b))
    together = _neighbours(a, b) or not (origins(a) and origins(b))
    return bool(in_ours and in_theirs) and ours == theirs and together


def _neighbours(a: Store, b: Store) -> bool:
    ours, theirs = origins(a), origins(b)
    return ours.isdisjoint(theirs) and bool({o.parent for o in ours} & {o.parent for o in theirs})


def _cut_videos(a: Data, b: Data) -> list[str]:
    """Files that one side has segments of and the other has too, whole or in segments."""
    ours, theirs = (np.where(data.groups == "", data.ids, data.groups) for data in (a, b))
    both = np.intersect1d(np.intersect1d(ours, theirs), np.concatenate([a.groups, b.groups]))
    return [name for name in both.tolist() if media_of(name)]
