"""The samples that episodes draw from, in an order that their names decide."""

import numpy as np
from numpy.typing import ArrayLike

from ood.errors import OodError, some


class Pool:
    """The samples sorted by class, group and id. A cell is the run of one group in one class."""

    def __init__(self, ids: ArrayLike, labels: ArrayLike, groups: ArrayLike | None) -> None:
        ids = _strings("ids", ids)
        by_id = np.argsort(ids, kind="stable")
        ids = ids[by_id]
        repeated = ids[1:][ids[1:] == ids[:-1]]
        if len(repeated):
            raise OodError(f"Ids must be unique, but these repeat: {some(np.unique(repeated))}.")
        self.names, label = np.unique(_strings("labels", labels, len(ids)), return_inverse=True)
        label, group = label[by_id], np.arange(len(ids))
        if groups is not None:
            groups = _strings("groups", groups, len(ids))[by_id]
            named = groups != ""
            group[named] = len(ids) + np.unique(groups[named], return_inverse=True)[1]

        order = np.lexsort((group, label))
        label, self.group, self.rows = label[order], group[order], by_id[order].astype(np.int32)
        self.size = np.bincount(label, minlength=len(self.names))
        self.start = np.cumsum(self.size) - self.size
        self.cell_start = np.flatnonzero(
            np.diff(label, prepend=-1) | np.diff(self.group, prepend=-1)
        )
        self.cell_size = np.diff(self.cell_start, append=len(ids))
        self.first_cell = np.searchsorted(self.cell_start, self.start)
        self.cell_count = np.diff(self.first_cell, append=len(self.cell_start))
        self.cell_keys = self.cell_key(label[self.cell_start], self.group[self.cell_start])

    def cell_key(self, classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """A number for each pair of a class and a group, which rises in the pool's order."""
        return classes.astype(np.int64) * 2 * len(self.rows) + groups

    def query_supply(self, shots: int, wanted: int) -> np.ndarray:
        """Per class, the queries (up to `wanted`) left once whole groups have given the shots."""
        cap = max(shots, wanted)  # a larger cell satisfies either side, just as one of this size
        sizes = np.minimum(self.cell_size, cap)
        totals = np.add.reduceat(sizes, self.first_cell)
        supply = np.full(len(totals), wanted)
        # Taking cells until the shots are met takes under shots + cap, so large classes suffice.
        for c in np.flatnonzero(totals < shots + cap + wanted):
            sums = 1
            for size in sizes[self.first_cell[c] :][: self.cell_count[c]].tolist():
                sums |= sums << size
            supply[c] = min(wanted, max(0, totals[c] - least_sum(sums, shots)))
        return supply

    def too_small(self, supply: np.ndarray, shots: int, queries: int) -> OodError:
        small = sorted(np.flatnonzero(supply < queries), key=lambda c: supply[c])
        sizes = [
            f"{self.names[c]} has {self.size[c]}"
            + (f" in {self.cell_count[c]} group(s)" if self.cell_count[c] < self.size[c] else "")
            for c in small
        ]
        fewer = f"queries (every class can supply {supply.min()}) or " if supply.min() else ""
        return OodError(
            f"Each class needs {shots + queries} samples ({shots} for the support and {queries} "
            f"for the queries, with no group on both sides), but {some(sizes)}. "
            f"Ask for fewer {fewer}shots."
        )


def least_sum(sums: int, least: int) -> int:
    """The smallest subset sum of at least `least`, or a huge one. Bit s of `sums` marks sum s."""
    if least <= 0:
        return 0
    above = sums >> least
    return least + (above & -above).bit_length() - 1 if above else 1 << 40


def _strings(name: str, values: ArrayLike, length: int | None = None) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or length not in (None, len(array)):
        raise OodError(f"{name} must hold one value per sample, but has shape {array.shape}.")
    return array if array.dtype.kind == "U" else np.array(array.tolist(), dtype=str)
