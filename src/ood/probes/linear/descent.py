"""Preconditioned L-BFGS on many convex problems in step, so that they share each pass over x."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ood.probes.rows import Rows

MEMORY = 12

# (scores of a block, its positions) -> (loss by problem, its derivative by score)
Loss = Callable[[np.ndarray, slice], tuple[np.ndarray, np.ndarray]]


def loss_and_gradient(
    data: Rows, w: np.ndarray, loss: Loss, dtype: type[np.floating] = np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """The summed loss of `w` (classes, dim + 1, bias last) and its gradient, reading x once."""
    weights, bias = np.ascontiguousarray(w[:, :-1].T, dtype), w[:, -1].astype(dtype)

    def job(block: np.ndarray, part: slice) -> tuple[Any, ...]:
        block = block.astype(dtype, copy=False)
        value, slope = loss(block @ weights + bias, part)
        return value, slope.T @ block, slope.sum(axis=0)

    value, by_weight, by_bias = data.sum(job)
    return value, np.column_stack([by_weight, by_bias])


class Descent:
    """The search's state: a `point`, its `value` and `gradient`, with a row for each problem.

    `objective` maps points (problems, size) to their values and gradients. The caller decides
    when to stop.
    """

    def __init__(
        self, objective: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], point: np.ndarray
    ) -> None:
        self.objective = objective
        self.point = point
        self.value, self.gradient = objective(point)
        self._pairs: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
        self._reach = np.ones((len(point), 1))

    def step(self, precondition: Callable[[np.ndarray], np.ndarray], moving: np.ndarray) -> None:
        """Try one step in the problems marked `moving`. One that overshoots stays where it is."""
        move = self._direction(precondition) * self._reach * moving[:, None]
        value, gradient = self.objective(self.point + move)
        before, after = _dot(self.gradient, move), _dot(gradient, move)
        # Near the minimum rounding hides the fall in value, but the slopes still show it: on a
        # parabola the fall is the mean of the slopes at both ends.
        fell = (value < self.value * (1 - 1e-6))[:, None]
        level = (value <= self.value * (1 + 1e-6))[:, None]
        accepted = fell | (after <= 0) | (level & (after < -0.8 * before))
        inverse = _ratio(np.ones_like(before), after - before)
        self._pairs.append((move, gradient - self.gradient, inverse))
        self._reach = np.where(accepted, np.minimum(4 * self._reach, 1), self._reach / 2)
        self.point = np.where(accepted, self.point + move, self.point)
        self.gradient = np.where(accepted, gradient, self.gradient)
        self.value = np.where(accepted[:, 0], value, self.value)

    def _direction(self, precondition: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The two-loop recursion (Nocedal and Wright, Numerical Optimization, algorithm 7.4)."""
        direction, shares = -self.gradient, []
        for move, change, inverse in reversed(self._pairs):
            shares.append(inverse * _dot(move, direction))
            direction -= shares[-1] * change
        direction = precondition(direction)
        if self._pairs:
            move, change, _ = self._pairs[-1]
            scale = _ratio(_dot(move, change), _dot(change, precondition(change)))
            direction *= np.where(scale > 0, scale, 1)
        for (move, change, inverse), share in zip(self._pairs, reversed(shares), strict=True):
            direction += (share - inverse * _dot(change, direction)) * move
        return direction


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b)[:, None]


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros_like(a), where=b > 1e-200)
