"""Choosing C on held-out training groups."""

from collections.abc import Callable, Sequence

import numpy as np

from ood.digests import number

COSTS = (1e-4, 1e-3, 1e-2, 0.1, 1.0)
FOLDS = 5
ENOUGH_HELD_OUT = 2_000  # samples; smaller training sets use more folds to get there
_MOST_STEPS_PAST_THE_GRID = 3


def held_out_folds(groups: np.ndarray, strata: np.ndarray, seed: int) -> list[np.ndarray]:
    """Masks of samples to hold out, each a fifth of every class's groups.

    `groups` are names, none empty. A group counts towards the lowest of its samples' `strata`.
    The only group of a class is never held out, since the class could not then be learnt.
    """
    names, codes = np.unique(groups, return_inverse=True)
    stratum = np.full(len(names), strata.max())
    np.minimum.at(stratum, codes, strata)
    shuffled = np.array([number(seed, name) for name in names.tolist()], np.uint64)
    fold = np.empty(len(names), int)
    fold[np.lexsort((shuffled, stratum))] = np.arange(len(names)) % FOLDS
    fold[np.bincount(stratum)[stratum] == 1] = -1
    masks: list[np.ndarray] = []
    for index in range(FOLDS):
        if sum(mask.sum() for mask in masks) < ENOUGH_HELD_OUT and (fold == index).any():
            masks.append(fold[codes] == index)
    return masks


def sweep(score: Callable[[Sequence[float]], Sequence[float]]) -> dict[float, float]:
    """The held-out score of each C tried. The grid grows while its best is alone at an end."""
    scores = dict(zip(COSTS, score(COSTS), strict=True))
    for _ in range(_MOST_STEPS_PAST_THE_GRID):
        costs = sorted(scores)
        best = [cost for cost in costs if scores[cost] == max(scores.values())]
        if best not in (costs[:1], costs[-1:]):
            break
        beyond = float(f"{best[0] * (10 if best == costs[-1:] else 0.1):.0e}")
        [scores[beyond]] = score([beyond])
    return dict(sorted(scores.items()))


def best_cost(scores: dict[float, float]) -> float:
    """The C with the best score; of several, the middle one, which is furthest from worse ones."""
    best = sorted(cost for cost in scores if scores[cost] == max(scores.values()))
    return best[(len(best) - 1) // 2]
