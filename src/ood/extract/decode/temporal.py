"""Perturbations of time: which source frame is shown in each place of a video."""

import random

import numpy as np

from ood.perturbations import strength


def reorder(name: str, seed: int, count: int) -> np.ndarray:
    """The perturbed video, as numbers of the `count` frames. Only sampling makes it shorter."""
    kind, amount = strength(name)
    frames = np.arange(count)
    if kind in ("sampling", "reverse_sampling"):
        return frames[::amount] if kind == "sampling" else frames[::amount][::-1]
    rng = random.Random(seed)  # the one stream that is the same in every version
    keys = np.array([rng.random() for _ in frames])
    if kind == "jumble":
        return np.lexsort((keys, frames // amount))
    if kind == "box_jumble":
        return np.lexsort((frames, keys[frames // amount]))
    shuffled = np.argsort(keys, kind="stable")
    if kind == "shuffle":
        return shuffled
    share, least = amount  # freeze
    kept = np.sort(shuffled[: max(int(share * count), least)])
    return kept[(np.searchsorted(kept, frames, side="right") - 1).clip(min=0)]
