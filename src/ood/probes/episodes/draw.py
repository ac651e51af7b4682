"""Checks a request for episodes, settles its number of queries and draws them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ood.errors import OodError, some
from ood.probes.episodes.imbalance import concentration, uneven_queries
from ood.probes.episodes.pool import Pool
from ood.probes.episodes.randomness import mix
from ood.probes.episodes.sampler import BLOCK, NoSplitError, Sampler

DEFAULT_QUERIES = 15
MOST_PER_CLASS = 2_000  # shots + queries
MOST_SUPPORT = 5_000  # ways * shots
MOST_PER_EPISODE = 20_000  # ways * (shots + queries)
MOST_IN_ALL = 100_000_000  # episodes * ways * (shots + queries)
MOST_MOVED = 0.05  # of all queries, from classes too small for their share to the others


@dataclass(frozen=True)
class Episodes:
    """Which rows each episode learns from and is tested on."""

    class_names: np.ndarray  # (classes,) str, sorted; those that take part
    classes: np.ndarray  # (episodes, ways) int32 into class_names
    support: np.ndarray  # (episodes, ways, shots) int32 rows of the caller's arrays
    query: np.ndarray  # (episodes, ways * queries) int32 rows
    truth: np.ndarray  # (episodes, ways * queries) way index of each query
    queries: int  # per class, as used; with `imbalance`, on average
    left_out: tuple[str, ...]  # classes too small, by name
    redrawn: int = 0  # episodes whose first classes shared groups in a way no split satisfies
    capped: int = 0  # episodes in which a class had too few samples for its share of the queries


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
    imbalance: float | None = None,
) -> Episodes:
    """Draw episodes in which no group lies in both the support and the queries.

    `ids`, `labels` and `groups` hold one string per sample; a sample whose group is "" is its
    own group. With `queries=None` each class gives the most, up to 15, that nine classes in ten
    can supply, and the other classes are left out. With `imbalance`, the concentration of a
    Dirichlet distribution, each episode shares its `ways * queries` queries out unevenly.

    >>> ids = np.arange(40).astype(str)
    >>> draw_episodes(ids, np.repeat(["a", "b"], 20), None, ways=2, episodes=3).support.shape
    (3, 2, 5)
    """
    ways, shots = whole_number("ways", ways, 2), whole_number("shots", shots, 1)
    episodes, seed = whole_number("episodes", episodes, 1), whole_number("seed", seed, 0)
    wanted = DEFAULT_QUERIES if queries is None else whole_number("queries", queries, 1)
    imbalance = None if imbalance is None else concentration(imbalance)
    _check_size(ways, shots, wanted, episodes)
    pool = Pool(ids, labels, groups)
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
            sampler = Sampler(pool, supply >= wanted, ways, shots, wanted)
            return _draw(sampler, episodes, seed, imbalance)
        except (NoSplitError, _TooEvenError):
            if queries is not None or wanted == 1:
                raise
            wanted -= 1


class _TooEvenError(OodError):
    """The classes are too small for the queries to be as uneven as was asked."""


def _draw(sampler: Sampler, count: int, seed: int, imbalance: float | None) -> Episodes:
    pool, ways, shots, queries = sampler.pool, sampler.ways, sampler.shots, sampler.queries
    keys = mix(mix(np.array([seed], np.uint64), 0), np.arange(count))
    classes, support = np.empty((count, ways), np.int32), np.empty((count, ways, shots), np.int32)
    query = np.empty((count, ways * queries), np.int32)
    truth = np.tile(np.repeat(np.arange(ways, dtype=np.int32), queries), (count, 1))
    redrawn, moved = 0, np.zeros(count, int)
    step = max(1, BLOCK // (ways * sampler.need * (ways if imbalance else 1)))
    # The first episode goes alone, so that a hopeless request fails at once.
    for block in np.split(np.arange(count), range(1, count, step)):
        classes[block], picks, failed = sampler.draw_or_redraw(keys[block])
        redrawn += failed
        taught, asked = picks[..., :shots], picks[..., shots:].reshape(len(block), -1)
        if imbalance:
            asked, truth[block], moved[block] = uneven_queries(
                pool, keys[block], classes[block], taught, ways * queries, imbalance
            )
        support[block], query[block] = pool.rows[taught], pool.rows[asked]
        if moved[block].any() and moved.sum() > MOST_MOVED * query.size:
            smallest = sorted(np.flatnonzero(sampler.used), key=lambda c: pool.size[c])
            raise _TooEvenError(
                f"With imbalance {imbalance:g} one class can be asked for most of an episode's "
                f"{ways * queries} queries, but "
                f"{some(f'{pool.names[c]} has {pool.size[c]}' for c in smallest)} samples, less "
                f"the support and its groups. Over {MOST_MOVED:.0%} of the queries would go to "
                f"other classes. Ask for fewer {'queries or ' if queries > 1 else ''}shots, or for "
                "a larger imbalance, which is more even."
            )
    return Episodes(
        class_names=pool.names[sampler.used],
        classes=(np.cumsum(sampler.used, dtype=np.int32) - 1)[classes],
        support=support,
        query=query,
        truth=truth,
        queries=queries,
        left_out=tuple(pool.names[~sampler.used].tolist()),
        redrawn=redrawn,
        capped=int(np.count_nonzero(moved)),
    )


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
