"""AdamW (Loshchilov and Hutter, 2019) on NumPy arrays, with torch's default constants."""

from collections.abc import Sequence

import numpy as np


class Adam:
    """Moves `parameters` in place. Vectors, which are biases, do not decay."""

    def __init__(self, parameters: Sequence[np.ndarray], decay: float = 0) -> None:
        self.parameters, self.decay, self.steps = parameters, decay, 0
        self._moments = [(np.zeros_like(p), np.zeros_like(p)) for p in parameters]

    def step(self, gradients: Sequence[np.ndarray], rate: float) -> None:
        """`gradients` are overwritten."""
        self.steps += 1
        first, second = 1 - 0.9**self.steps, (1 - 0.999**self.steps) ** 0.5
        for p, g, (mean, square) in zip(self.parameters, gradients, self._moments, strict=True):
            g += 1e-18  # keeps the moments of an idle unit from becoming subnormal, and slow
            mean *= 0.9
            mean += 0.1 * g
            square *= 0.999
            square += np.multiply(g, g, out=g)  # a thousand times the usual second moment
            np.sqrt(square, out=g)
            g += 1e-8 * second * 1000**0.5
            np.divide(mean, g, out=g)
            g *= rate * second * 1000**0.5 / first
            if self.decay and p.ndim > 1:
                p *= 1 - rate * self.decay
            p -= g


def one_view(x: np.ndarray, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A batch (samples, dim): a random view of each of `samples` in `x` (samples, views, dim)."""
    return x[samples, rng.integers(x.shape[1], size=len(samples))]
