"""Random numbers as hashes of keys, the same on every machine and in every NumPy version."""

from enum import IntEnum

import numpy as np

_LN2 = 0.6931471805599453


class Use(IntEnum):
    """What an episode's random numbers are for; each use has a stream of its own."""

    CLASSES = 0
    UNIFORM = 1
    SIDES = 2
    SUPPORT = 3
    QUERIES = 4
    REDRAW = 5
    SHARES = 6
    UNEVEN = 7


def mix(keys: np.ndarray, counters: np.ndarray | int) -> np.ndarray:
    """Output number `counters` of the SplitMix64 generators seeded with `keys`, as uint64."""
    z = keys + (np.array(counters, np.uint64, ndmin=1) + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def distinct(keys: np.ndarray, sizes: np.ndarray | int, count: int) -> np.ndarray:
    """For each key, `count` distinct numbers below its size, uniform in choice and in order.

    Draw i is a rank among the size - i numbers not yet taken. Going backwards, each draw pushes
    the later ones at or above it up by one, which turns ranks into numbers. Draws past a key's
    size mean nothing.
    """
    draw = np.arange(count).reshape(-1, *[1] * keys.ndim)
    ranks = (mix(keys, draw) % np.maximum(sizes - draw, 1).astype(np.uint64)).astype(np.int32)
    for i in range(count - 2, -1, -1):
        ranks[i + 1 :] += ranks[i + 1 :] >= ranks[i]
    return np.moveaxis(ranks, 0, -1)


def gamma_weights(keys: np.ndarray, shape: float) -> np.ndarray:
    """Gamma(shape) draws, one a key, scaled so that the largest along the last axis is 1.

    Over their sum they are a Dirichlet draw. Cheng's rejection method (1977) gives
    Gamma(shape + 1), and a factor U^(1 / shape) makes that Gamma(shape).
    """
    a, flat = shape + 1, keys.ravel()
    spread = 1 / np.sqrt(2 * a - 1)
    logs = _log(_uniform(flat, 0)) / shape
    todo, counter = np.arange(len(flat)), 1
    while len(todo):
        u, v = _uniform(flat[todo], counter), _uniform(flat[todo], counter + 1)
        x = spread * _log(u / (1 - u))  # the logarithm of the proposal over a
        accepted = a * (1 + x - _exp(x)) + x / spread >= _log(4 * u * u * v)
        logs[todo[accepted]] += x[accepted]
        todo, counter = todo[~accepted], counter + 2
    logs = logs.reshape(keys.shape)
    return _exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -600))


def _uniform(keys: np.ndarray, counter: int) -> np.ndarray:
    return ((mix(keys, counter) >> 12) + 0.5) / 2**52


# NumPy's log and exp round differently on different processors. Plain arithmetic does not.
def _log(x: np.ndarray) -> np.ndarray:
    fraction, power = np.frexp(x)
    z, series = (fraction - 1) / (fraction + 1), np.zeros_like(x)
    for k in range(35, 0, -2):
        series = series * z * z + 2 / k
    return series * z + power * _LN2


def _exp(x: np.ndarray) -> np.ndarray:
    power = np.rint(x / _LN2)
    rest, series = x - power * _LN2, np.ones_like(x)
    for k in range(14, 0, -1):
        series = 1 + series * rest / k
    return np.ldexp(series, power.astype(np.int32))
