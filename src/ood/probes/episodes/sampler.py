"""Draws each episode's classes and samples, with no group on both sides."""

from collections import defaultdict

import numpy as np

from ood.errors import OodError, some
from ood.probes.episodes.pool import Pool, least_sum
from ood.probes.episodes.randomness import Use, distinct, mix

BLOCK = 1 << 19  # array elements handled at once
_UNIFORM_TRIES = 3
_CLASS_TRIES = 100
_SEARCH_STEPS = (300, 300, 1_000, 1_000, 3_000, 3_000, 10_000, 30_000, 200_000)  # per restart


class NoSplitError(OodError):
    """Each class is large enough, but the groups that they share cannot serve them together."""


class Sampler:
    """Draws positions in a pool, as (episodes, ways, shots + queries) arrays, support first."""

    def __init__(self, pool: Pool, used: np.ndarray, ways: int, shots: int, queries: int) -> None:
        self.pool, self.used, self.ways, self.shots, self.queries = pool, used, ways, shots, queries
        self.need = shots + queries
        self.unsplittable: set[frozenset[int]] = set()

    def draw_or_redraw(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """Classes, positions, and how many episodes had to draw other classes."""
        classes, picks, failed = self.draw(keys)
        for e in np.flatnonzero(failed):
            classes[e], picks[e] = self.redraw(keys[e : e + 1])
        return classes, picks, int(failed.sum())

    def draw(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Classes, positions, and which episodes have classes that no split can serve."""
        pool, used = self.pool, np.flatnonzero(self.used)
        classes = used[distinct(mix(keys, Use.CLASSES), len(used), self.ways)]
        picks = np.empty((len(keys), self.ways, self.need), np.int64)
        todo = np.arange(len(keys))
        for attempt in range(_UNIFORM_TRIES):
            way_keys = self.per_way(mix(mix(keys[todo], Use.UNIFORM), attempt))
            ranks = distinct(way_keys, pool.size[classes[todo]], self.need)
            picks[todo] = pool.start[classes[todo], None] + ranks
            todo = todo[self.straddles(picks[todo])]

        failed = np.zeros(len(keys), bool)
        step = max(1, BLOCK // (self.ways * pool.cell_count.max()))
        for start in range(0, len(todo), step):
            part = todo[start : start + step]
            picks[part], failed[part] = self.split_and_draw(keys[part], classes[part])
        return classes, picks, failed

    def redraw(self, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for retry in mix(mix(key, Use.REDRAW), np.arange(_CLASS_TRIES)):
            classes, picks, failed = self.draw(retry[None])
            if not failed[0]:
                return classes[0], picks[0]
        raise self.no_split(classes[0], f"there is none, nor for {_CLASS_TRIES} other draws")

    def per_way(self, keys: np.ndarray) -> np.ndarray:
        return mix(keys[:, None], np.arange(self.ways))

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
        groups, side_keys = pool.group[starts], mix(keys, Use.SIDES)
        in_support = self.coin(mix(side_keys[slot // self.ways], groups))

        failed = np.zeros(len(keys), bool)
        short = self.short(slot, sizes, in_support).reshape(classes.shape)
        for e in np.flatnonzero(short.any(axis=1)):
            own = slice(bounds[e * self.ways], bounds[(e + 1) * self.ways])
            cell_table = slot[own] % self.ways, groups[own], sizes[own], in_support[own]
            failed[e] = not self.mend(side_keys[e : e + 1], classes[e], short[e], *cell_table)

        picks = np.zeros((len(keys), self.ways, self.need), np.int64)
        for side, use, count, out in (
            (in_support, Use.SUPPORT, self.shots, picks[..., : self.shots]),
            (~in_support, Use.QUERIES, self.queries, picks[..., self.shots :]),
        ):
            before = np.append(0, np.cumsum(sizes * side))  # this side's samples before each cell
            first = before[bounds[:-1]].reshape(classes.shape)[~failed]
            totals = np.diff(before[bounds]).reshape(classes.shape)[~failed]
            way_keys = self.per_way(mix(keys[~failed], use))
            ranks = first[..., None] + distinct(way_keys, totals, count)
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
            bits = mix(mix(key, names), restart)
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
                    if have + least_sum(rest, shots - have) > totals[w] - queries:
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
        return NoSplitError(
            f"The classes {some(np.sort(self.pool.names[classes]))} share groups. An episode needs "
            f"a split of those groups that leaves each class {self.shots} samples for the support "
            f"and {self.queries} for the queries, but {outcome}. "
            "Ask for fewer queries, shots or ways."
        )
