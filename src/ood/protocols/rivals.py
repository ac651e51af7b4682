"""Making sure that figures shown side by side answer the same question."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations

import numpy as np

from ood.digests import fingerprint
from ood.errors import OodError
from ood.protocols.data import Data
from ood.store.origins import apart
from ood.store.variants import variants

log = logging.getLogger("ood")


def side_by_side(data: Sequence[Data], share: bool = True) -> list[Data]:
    """Name what sets rival stores apart and, with `share`, give them the same samples."""
    headers = {one.store.revision: one.store.header for one in data}
    notes = dict(zip(headers, variants(list(headers.values()), subsets=False), strict=True))
    data = [replace(one, variant=notes[one.store.revision]) for one in data]
    for places in _copies(data):
        rivals = [data[place] for place in places]
        shared = reduce(np.intersect1d, (one.ids for one in rivals))
        if not len(shared) or all(len(one.ids) == len(shared) for one in rivals):
            continue
        sizes = ", ".join(f"{one.store.model} {len(one.ids):,}" for one in rivals)
        done = (
            f"Using the {len(shared):,} samples that they share" if share else "Each keeps its own"
        )
        log.warning(
            "The stores of %s differ in samples (%s). %s.", rivals[0].store.dataset, sizes, done
        )
        for place, one in zip(places, rivals, strict=True) if share else ():
            data[place] = one.without(~np.isin(one.ids, shared), "unshared")
    return data


def _copies(data: Sequence[Data]) -> list[list[int]]:
    """The places of sets that are one dataset, as against namesakes, where there are several."""
    found: dict[str, list[list[int]]] = defaultdict(list)
    for place, one in enumerate(data):
        if not one.store.header.generated_ids:
            alike = found[fingerprint([one.store.dataset, one.store.split, one.selection])]
            if home := next((p for p in alike if _one_dataset(data[p[0]], one)), None):
                home.append(place)
            else:
                alike.append([place])
    return [places for alike in found.values() for places in alike if len(places) > 1]


def _one_dataset(a: Data, b: Data) -> bool:
    if a.store.precision and b.store.precision:  # extracted, so their digests are of the files
        return not apart(a.store, b.store) and bool(np.isin(a.digests, b.digests).any())
    return bool(np.isin(a.ids, b.ids).any())


def numbered(tests: Sequence[Data]) -> list[Data]:
    """Number the test sets that would otherwise be shown under one title."""

    def title(one: Data) -> str:
        shown = [one.selection.get(key) for key in ("label", "where")]
        return fingerprint([one.title, one.role, one.store.recipe.get("perturbation"), shown])

    for a, b in combinations(tests, 2):
        if (a.store.revision, a.selection) == (b.store.revision, b.selection):
            raise OodError(f"Two test sets are the same store, {a.store.id} ({a.title}).")
    titles = [title(one) for one in tests]
    return [
        replace(one, selection=one.selection | {"part": titles[: place + 1].count(titles[place])})
        if titles.count(titles[place]) > 1
        else one
        for place, one in enumerate(tests)
    ]
