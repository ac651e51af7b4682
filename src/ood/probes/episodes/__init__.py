"""Few-shot episodes as index arrays, drawn from the seed, ids, labels and groups alone.

Rows are first put in an order that their names decide. Every random number is then a hash of
the seed, the episode's number and its purpose, so an episode depends neither on the row order,
nor on the NumPy version, nor on the episodes drawn beside it.
"""

from ood.probes.episodes.draw import Episodes, draw_episodes, whole_number
from ood.probes.episodes.imbalance import concentration

__all__ = ["Episodes", "concentration", "draw_episodes", "whole_number"]
