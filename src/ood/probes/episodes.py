"""Few-shot episodes as index arrays, drawn from the seed, ids, labels and groups alone.

Rows are first put in an order that their names decide. Every random number is then a hash of
the seed, the episode's number and its purpose, so an episode depends neither on the row order,
nor on the NumPy version, nor on the episodes drawn beside it.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from ood.errors import OodError, some

DEFAULT_QUERIES = 15
MOST_PER_CLASS = 2_000  # shots + queries
MOST_SUPPORT = 5_000  # ways * shots
MOST_PER_EPISODE = 20_000  # ways * (shots + queries)
MOST_IN_ALL = 100_000_000  # episodes * ways * (shots + queries)

_BLOCK = 1 << 19  # array elements handled at once
_UNIFORM_TRIES = 3
_CLASS_TRIES = 100
_SEARCH_STEPS = (300, 300, 1_000, 1_000, 3_000, 3_000, 10_000, 30_000, 200_000)  # per restart


@dataclass(frozen=True)
class Episodes:
    """Which rows each episode learns from and is tested on."""

    class_names: np.ndarray  # (classes,) str, sorted; those that take part
    classes: np.ndarray  # (episodes, ways) int32 into class_names
    support: np.ndarray  # (episodes, ways, shots) int32 rows of the caller's arrays
    query: np.ndarray  # (episodes, ways * queries) int32 rows
    truth: np.ndarray  # (episodes, ways * queries) way index of each query
    queries: int  # per class, as used
    left_out: tuple[str, ...]  # classes too small, by name
    redrawn: int = 0  # episodes whose first classes shared groups in a way no split satisfies


def draw_episodes(
    ids: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike | None,
    *,
    ways: int = 5,
    shots: int = 5,
    queries: int | None = None,
    episodes: int = 600,
    seed: int = 10,
) -> Episodes:
    """Draw episodes in which no group lies in both the support and the queries.

    `ids`, `labels` and `groups` hold one string per sample; a sample whose group is "" is its
    own group. With `queries=None` each class gives the most, up to 15, that nine classes in ten
    can supply, and the other classes are left out.

    >>> ids = np.arange(40).astype(str)
    >>> draw_episodes(ids, np.repeat(["a", "b"], 20), None, ways=2, episodes=3).support.shape
    (3, 2, 5)
    """
    ways, shots = whole_number("ways", ways, 2), whole_number("shots", shots, 1)
    episodes, seed = whole_number("episodes", episodes, 1), whole_number("seed", seed, 0)
    wanted = DEFAULT_QUERIES if queries is None else whole_number("queries", queries, 1)
    _check_size(ways, shots, wanted, episodes)
    pool = _Pool(ids, labels, groups)
    if len(pool.names) < ways:
        raise OodError(
            f"{ways}-way episodes need {ways} classes, but the samples have {len(pool.names)}: "
            f"{some(pool.names)}. Ask for fewer ways."
        )

    supply = pool.query_supply(shots, wanted)
    if queries is None:
        taking_part = max(ways, -(-9 * len(supply) // 10))
        wanted = max(1, int(np.sort(supply)[-taking_part]))
    else:
        taking_part = len(supply)
    if np.sum(supply >= wanted) < taking_part:
        raise pool.too_small(supply, shots, wanted)

    while True:
        try:
            return _Sampler(pool, supply >= wanted, ways, shots, wanted).episodes(episodes, seed)
        except _NoSplitError:
            if queries is not None or wanted == 1:
                raise
            wanted -= 1


def whole_number(name: str, value: object, least: int) -> int:
    """`value` as a Python integer, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise OodError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value >= 2**64:
        raise OodError(f"{name} must be below 2**64, not {value}.")
    return int(value)


def _check_size(ways: int, shots: int, queries: int, episodes: int) -> None:
    rows = ways * (shots + queries)
    for what, size, most in (
        ("shots + queries", shots + queries, MOST_PER_CLASS),
        ("ways x shots", ways * shots, MOST_SUPPORT),
        ("ways x (shots + queries)", rows, MOST_PER_EPISODE),
        ("episodes x ways x (shots + queries)", episodes * rows, MOST_IN_ALL),
    ):
        if size > most:
            raise OodError(f"{what} is {size:,}, and the limit is {most:,}. Ask for less.")


def _strings(name: str, values: ArrayLike, length: int | None = None) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or length not in (None, len(array)):
        raise OodError(f"{name} must hold one value per sample, but has shape {array.shape}.")
    return array if array.dtype.kind == "U" else np.array(array.tolist(), dtype=str)


class _NoSplitError(OodError):
    """Each class is large enough, but the groups that they share cannot serve them together."""


class _Pool:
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
            supply[c] = min(wanted, max(0, totals[c] - _least_sum(sums, shots)))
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


class _Use(IntEnum):
    """What an episode's random numbers are for; each use has a stream of its own."""

    CLASSES = 0
    UNIFORM = 1
    SIDES = 2
    SUPPORT = 3
    QUERIES = 4
    REDRAW = 5


class _Sampler:
    """Draws positions in a pool, as (episodes, ways, shots + queries) arrays, support first."""

    def __init__(self, pool: _Pool, used: np.ndarray, ways: int, shots: int, queries: int) -> None:
        self.pool, self.used, self.ways, self.shots, self.queries = pool, used, ways, shots, queries
        self.need = shots + queries
        self.unsplittable: set[frozenset[int]] = set()

    def episodes(self, count: int, seed: int) -> Episodes:
        keys = _hash(_hash(np.array([seed], np.uint64), 0), np.arange(count))
        step = max(1, _BLOCK // (self.ways * self.need))
        classes = np.empty((count, self.ways), np.int32)
        rows = np.empty((count, self.ways, self.need), np.int32)
        redrawn = 0
        # The first episode goes alone, so that a hopeless request fails at once.
        for block in np.split(np.arange(count), range(1, count, step)):
            classes[block], picks, failed = self.draw(keys[block])
            for e in np.flatnonzero(failed):
                classes[block[e]], picks[e] = self.redraw(keys[block[e : e + 1]])
                redrawn += 1
            rows[block] = self.pool.rows[picks]
        truth = np.repeat(np.arange(self.ways, dtype=np.int32), self.queries)
        return Episodes(
            class_names=self.pool.names[self.used],
            classes=(np.cumsum(self.used, dtype=np.int32) - 1)[classes],
            support=rows[:, :, : self.shots].copy(),
            query=rows[:, :, self.shots :].reshape(count, -1).copy(),
            truth=np.tile(truth, (count, 1)),
            queries=self.queries,
            left_out=tuple(self.pool.names[~self.used].tolist()),
            redrawn=redrawn,
        )

    def draw(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Classes, positions, and which episodes have classes that no split can serve."""
        pool, used = self.pool, np.flatnonzero(self.used)
        classes = used[_distinct(_hash(keys, _Use.CLASSES), len(used), self.ways)]
        picks = np.empty((len(keys), self.ways, self.need), np.int64)
        todo = np.arange(len(keys))
        for attempt in range(_UNIFORM_TRIES):
            way_keys = self.per_way(_hash(_hash(keys[todo], _Use.UNIFORM), attempt))
            ranks = _distinct(way_keys, pool.size[classes[todo]], self.need)
            picks[todo] = pool.start[classes[todo], None] + ranks
            todo = todo[self.straddles(picks[todo])]

        failed = np.zeros(len(keys), bool)
        step = max(1, _BLOCK // (self.ways * pool.cell_count.max()))
        for start in range(0, len(todo), step):
            part = todo[start : start + step]
            picks[part], failed[part] = self.split_and_draw(keys[part], classes[part])
        return classes, picks, failed

    def redraw(self, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for retry in _hash(_hash(key, _Use.REDRAW), np.arange(_CLASS_TRIES)):
            classes, picks, failed = self.draw(retry[None])
            if not failed[0]:
                return classes[0], picks[0]
        raise self.no_split(classes[0], f"there is none, nor for {_CLASS_TRIES} other draws")

    def per_way(self, keys: np.ndarray) -> np.ndarray:
        return _hash(keys[:, None], np.arange(self.ways))

    def straddles(self, picks: np.ndarray) -> np.ndarray:
        """Which episodes have a group on both sides: sorted, it shows as 2g next to 2g + 1."""
        tagged = 2 * self.pool.group[picks] + (np.arange(self.need) < self.shots)
        tagged = np.sort(tagged.reshape(-1, self.ways * self.need))
        return np.any(tagged[:, 1:] ^ tagged[:, :-1] == 1, axis=1)

    def split_and_draw(
        self, keys: np.ndarray, classes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give every group a side, then draw each class's samples uniformly from each side."""
        # The cells of all episodes and ways, end to end; a slot is one way of one episode.
        pool = self.pool
        counts = pool.cell_count[classes].ravel()
        bounds = np.append(0, np.cumsum(counts))
        slot = np.repeat(np.arange(len(counts)), counts)
        cells = np.arange(bounds[-1]) + (pool.first_cell[classes].ravel() - bounds[:-1])[slot]
        starts, sizes = pool.cell_start[cells], pool.cell_size[cells]
        groups, side_keys = pool.group[starts], _hash(keys, _Use.SIDES)
        in_support = self.coin(_hash(side_keys[slot // self.ways], groups))

        failed = np.zeros(len(keys), bool)
        short = self.short(slot, sizes, in_support).reshape(classes.shape)
        for e in np.flatnonzero(short.any(axis=1)):
            own = slice(bounds[e * self.ways], bounds[(e + 1) * self.ways])
            cell_table = slot[own] % self.ways, groups[own], sizes[own], in_support[own]
            failed[e] = not self.mend(side_keys[e : e + 1], classes[e], short[e], *cell_table)

        picks = np.zeros((len(keys), self.ways, self.need), np.int64)
        for side, use, count, out in (
            (in_support, _Use.SUPPORT, self.shots, picks[..., : self.shots]),
            (~in_support, _Use.QUERIES, self.queries, picks[..., self.shots :]),
        ):
            before = np.append(0, np.cumsum(sizes * side))  # this side's samples before each cell
            first = before[bounds[:-1]].reshape(classes.shape)[~failed]
            totals = np.diff(before[bounds]).reshape(classes.shape)[~failed]
            way_keys = self.per_way(_hash(keys[~failed], use))
            ranks = first[..., None] + _distinct(way_keys, totals, count)
            cell = np.searchsorted(before, ranks, side="right") - 1
            out[~failed] = starts[cell] + ranks - before[cell]
        return picks, failed

    def coin(self, bits: np.ndarray) -> np.ndarray:
        """True (the support) in proportion to the support's share of an episode."""
        return bits % np.uint64(self.need) < self.shots

    def short(self, slot: np.ndarray, sizes: np.ndarray, in_support: np.ndarray) -> np.ndarray:
        """Which slots have too few samples on either side."""
        return (np.bincount(slot, sizes * in_support) < self.shots) | (
            np.bincount(slot, sizes * ~in_support) < self.queries
        )

    def mend(
        self,
        key: np.ndarray,
        classes: np.ndarray,
        tight: np.ndarray,
        way: np.ndarray,
        groups: np.ndarray,
        sizes: np.ndarray,
        in_support: np.ndarray,
    ) -> bool:
        """Change one episode's `in_support` until no way is short; False if that is impossible.

        Only the groups of the `tight` ways move. A way that this leaves short joins them.
        """
        while True:
            chosen = tight[way]
            cells = way[chosen], groups[chosen], sizes[chosen]
            moved = self.search(key, classes, tight, *cells)
            if moved is None:
                return False
            names = np.array(sorted(moved))
            at = np.minimum(np.searchsorted(names, groups), len(names) - 1)
            found = names[at] == groups
            in_support[found] = [moved[group] for group in groups[found].tolist()]
            short = self.short(way, sizes, in_support)
            if not short.any():
                return True
            tight = tight | short

    def search(
        self,
        key: np.ndarray,
        classes: np.ndarray,
        tight: np.ndarray,
        way: np.ndarray,
        groups: np.ndarray,
        sizes: np.ndarray,
    ) -> dict[int, bool] | None:
        """A random side for each group that serves the tight ways, or None if there is none."""
        combination = frozenset(classes[tight].tolist())
        if combination in self.unsplittable:
            return None
        sizes = np.minimum(sizes, max(self.shots, self.queries))
        totals = np.bincount(way, sizes).astype(int).tolist()
        cells: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for group, w, size in zip(groups.tolist(), way.tolist(), sizes.tolist(), strict=True):
            cells[group].append((w, size))
        # Only shared groups can lead to a dead end, so they go first, smallest classes foremost.
        names = np.array(list(cells))
        rank = [
            min(totals[w] for w, _ in own) if len(own) > 1 else max(totals) + 1
            for own in cells.values()
        ]
        for restart, steps in enumerate(_SEARCH_STEPS):
            bits = _hash(_hash(key, names), restart)
            order = np.lexsort((bits >> np.uint64(32), rank))
            ordered = names[order].tolist()
            liked = self.coin(bits[order]).tolist()
            sides = self.backtrack([cells[group] for group in ordered], totals, liked, steps)
            if sides is None:
                self.unsplittable.add(combination)
                return None
            if len(sides) == len(ordered):
                return dict(zip(ordered, sides, strict=True))
        raise self.no_split(classes[tight], "a long search found none")

    def backtrack(
        self, groups: list[list[tuple[int, int]]], totals: list[int], liked: list[bool], steps: int
    ) -> list[bool] | None:
        """Depth-first search over the groups' sides, trying the liked side first.

        A side is taken only if each class of the group can still be completed from its later
        groups. Returns None if no split exists, and too few sides after `steps` steps back.
        """
        shots, queries = self.shots, self.queries
        mask = (1 << (shots + max(shots, queries))) - 1  # no least sum is larger
        sums, later = [1] * len(totals), []
        for group in reversed(groups):
            later.append([(w, size, sums[w]) for w, size in group])
            for w, size in group:
                sums[w] |= sums[w] << size & mask
        later.reverse()

        taken, sides = [0] * len(totals), list[bool]()
        options = [liked[0], not liked[0]]
        while len(sides) < len(groups) and steps:
            depth = len(sides)
            for side in options:
                for w, size, rest in later[depth]:
                    have = taken[w] + size * side
                    if have + _least_sum(rest, shots - have) > totals[w] - queries:
                        break
                else:
                    sides.append(side)
                    for w, size in groups[depth]:
                        taken[w] += size * side
                    first = liked[(depth + 1) % len(liked)]
                    options = [first, not first]
                    break
            else:
                if not sides:
                    return None
                side, steps = sides.pop(), steps - 1
                for w, size in groups[depth - 1]:
                    taken[w] -= size * side
                options = [not side] if side == liked[depth - 1] else []
        return sides

    def no_split(self, classes: np.ndarray, outcome: str) -> OodError:
        return _NoSplitError(
            f"The classes {some(np.sort(self.pool.names[classes]))} share groups. An episode needs "
            f"a split of those groups that leaves each class {self.shots} samples for the support "
            f"and {self.queries} for the queries, but {outcome}. "
            "Ask for fewer queries, shots or ways."
        )


def _least_sum(sums: int, least: int) -> int:
    """The smallest subset sum of at least `least`, or a huge one. Bit s of `sums` marks sum s."""
    if least <= 0:
        return 0
    above = sums >> least
    return least + (above & -above).bit_length() - 1 if above else 1 << 40


def _hash(keys: np.ndarray, counters: np.ndarray | int) -> np.ndarray:
    """Output number `counters` of the SplitMix64 generators seeded with `keys`, as uint64."""
    z = keys + (np.array(counters, np.uint64, ndmin=1) + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def _distinct(keys: np.ndarray, sizes: np.ndarray | int, count: int) -> np.ndarray:
    """For each key, `count` distinct numbers below its size, uniform in choice and in order.

    Draw i is a rank among the size - i numbers not yet taken. Going backwards, each draw pushes
    the later ones at or above it up by one, which turns ranks into numbers.
    """
    draw = np.arange(count).reshape(-1, *[1] * keys.ndim)
    ranks = (_hash(keys, draw) % (sizes - draw).astype(np.uint64)).astype(np.int32)
    for i in range(count - 2, -1, -1):
        ranks[i + 1 :] += ranks[i + 1 :] >= ranks[i]
    return np.moveaxis(ranks, 0, -1)
