"""Nothing that is tested on may have been trained on."""

import logging
from collections.abc import Sequence

import numpy as np

from ood.datasets import catalog
from ood.errors import OodError, some
from ood.protocols.data import Data

log = logging.getLogger("ood")


def without_leaks(train: Data, tests: Sequence[Data], drop_duplicates: bool) -> Data:
    """The training data, less copies of test files where that is allowed. Other leaks raise."""
    copies = np.zeros(len(train.ids), bool)
    for test in tests:
        ours, theirs = train.store.header, test.store.header
        sides = f"the training set ({train.title}) and the test set ({test.title})"
        if ours.source == theirs.source:
            named = not (ours.generated_ids or theirs.generated_ids)
            if named and len(both := np.intersect1d(train.ids, test.ids)):
                raise OodError(f"Leak: {len(both):,} samples are in both {sides}: {some(both, 3)}.")
            if len(both := np.setdiff1d(np.intersect1d(train.groups, test.groups), [""])):
                raise OodError(f"Leak: {len(both):,} groups are in both {sides}: {some(both, 3)}.")
        elif len(both := np.setdiff1d(np.intersect1d(train.groups, test.groups), [""])):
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
