"""Newton's method for the squared-hinge SVM, on each class's active rows alone.

While the active rows Z stay the same the objective is quadratic with Hessian I + 2C·Z'Z, so
Newton steps with exact line searches end at the minimum after finitely many changes of Z
(Keerthi and DeCoste, JMLR 2005). Classes move in step and share the passes over x.
"""

import math
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from ood.probes.linear.hessian import Hessian
from ood.probes.linear.model import allowed_gap, unconverged
from ood.probes.rows import Rows

MAX_STEPS = 500
LEAST_ROOM = 256 << 20


def newton_path(
    data: Rows, signs: np.ndarray, costs: Sequence[float], start: np.ndarray, blind: np.ndarray
) -> np.ndarray:
    """Certified weights (costs, classes, dim + 1) for ascending `costs`, from `start`."""
    # Classes go in batches whose Hessians and margins fit in half the size of the features.
    bytes_each = 8 * min(len(data), data.dim + 1) ** 2 + 20 * len(data)
    room = max(data.x.nbytes // 2, LEAST_ROOM)
    count = min(math.ceil(len(start) * bytes_each / room), len(start))
    solutions = np.empty((len(costs), *start.shape))
    with threadpool_limits(1, user_api="blas"):  # SciPy's own BLAS may have only just been loaded
        for batch in np.array_split(np.arange(len(start)), count):
            solutions[:, batch] = _run(
                data, [_Machine(data, signs[:, k], costs, start[k], blind[:, k]) for k in batch]
            )
    return solutions


def _run(data: Rows, machines: list["_Machine"]) -> np.ndarray:
    """Step the machines to the end of their paths; each takes up its next C when it is ready."""
    data.each(_Machine.begin, machines, _scores(data, [machine.w for machine in machines]))
    busy = machines
    while busy:
        data.each(_Machine.aim, busy, _pulls(data, busy))
        if busy := [machine for machine in busy if len(machine.solutions) < len(machine.costs)]:
            steps = [machine.step for machine in busy]
            data.each(_Machine.advance, busy, _scores(data, steps, _precision(busy)))
    solutions = np.stack([machine.solutions for machine in machines], axis=1)
    # Slacks were updated step by step, so confirm each objective from the final weights.
    for i, weights in enumerate(solutions):
        data.each(_Machine.confirm, machines, [i] * len(machines), _scores(data, list(weights)))
    return solutions


def _precision(machines: list["_Machine"]) -> type[np.floating]:
    """A machine that takes this long may be up against the rounding of float32."""
    return np.float64 if any(machine.steps > 30 for machine in machines) else np.float32


def _scores(
    data: Rows, vectors: list[np.ndarray], dtype: type[np.floating] = np.float32
) -> np.ndarray:
    """v'z for every vector v and row z, as (vectors, rows)."""
    v = np.array(vectors, dtype)
    weights, scores = v[:, :-1].T.copy(), np.empty((len(v), len(data)), dtype)

    def job(block: np.ndarray, part: slice) -> tuple[()]:
        scores[:, part] = (block @ weights + v[:, -1]).T
        return ()

    data.sum(job)
    return scores


def _pulls(data: Rows, machines: list["_Machine"]) -> np.ndarray:
    """Σ t·max(slack, 0)·z for every machine, as (machines, dim + 1)."""
    forces = np.empty((len(machines), len(data)), _precision(machines))
    for force, machine in zip(forces, machines, strict=True):
        np.multiply(np.maximum(machine.slack, 0), machine.signs, out=force)
    (pulls,) = data.sum(lambda block, part: (forces[:, part] @ block,))
    return np.column_stack([pulls, forces.sum(axis=1, dtype=np.float64)])


class _Machine:
    """One class on its way along the costs. `slack` is 1 - t·w'z for every row."""

    def __init__(
        self,
        data: Rows,
        signs: np.ndarray,
        costs: Sequence[float],
        w: np.ndarray,
        blind: np.ndarray,
    ) -> None:
        self.signs, self.costs, self.w, self.blind = signs.copy(), costs, w, blind
        self.slack = np.ones(len(data))
        self.hessian = Hessian(data)
        self.solutions: list[np.ndarray] = []
        self.values: list[float] = []
        self.step, self.steps = np.zeros_like(w), 0

    def begin(self, scores: np.ndarray) -> None:
        self.slack -= self.signs * scores

    def aim(self, pull: np.ndarray) -> None:
        """Record every C that `w` now solves, and set `step` for the first that it does not."""
        active = np.flatnonzero(self.slack > 0)
        squares = self.slack[active] @ self.slack[active]
        for i in range(len(self.solutions), len(self.costs)):
            cost = self.costs[i]
            gradient = self.w - 2 * cost * pull
            value = self.w @ self.w / 2 + cost * squares
            if not gradient @ gradient / 2 <= allowed_gap(value, self.blind[i]):
                self.steps += 1
                if self.steps > MAX_STEPS:
                    raise unconverged("SVM", cost)
                try:
                    self.step = -self.hessian.solve(active, cost, gradient)
                except np.linalg.LinAlgError:
                    raise unconverged("SVM", cost) from None
                return
            self.solutions.append(self.w)
            self.values.append(value)
            self.steps = 0

    def confirm(self, i: int, scores: np.ndarray) -> None:
        w, slack = self.solutions[i], np.maximum(1.0 - self.signs * scores, 0, dtype=np.float64)
        if not abs((w @ w / 2 + self.costs[i] * (slack @ slack)) / self.values[i] - 1) <= 2e-3:
            raise unconverged("SVM", self.costs[i])

    def advance(self, scores: np.ndarray) -> None:
        """Move to the minimum along `step`, whose scores are given.

        The slope along the line is piecewise linear and rising. Its root is found by Newton's
        method, kept inside a bracket.
        """
        twice = 2 * self.costs[len(self.solutions)]
        rate = self.signs * scores
        tilt, bend = self.w @ self.step, self.step @ self.step
        low, high, length = 0.0, np.inf, 1.0
        for _ in range(50):
            moved = self.slack - np.float64(length) * rate
            active = np.flatnonzero(moved > 0)
            speed = rate[active].astype(np.float64)
            slope = tilt + length * bend - twice * (speed @ moved[active])
            change = -slope / (bend + twice * (speed @ speed))
            if abs(change) <= 1e-4 * length:
                break
            low, high = (length, high) if slope < 0 else (low, length)
            length = length + change if low < length + change < high else (low + high) / 2
        else:
            moved = self.slack - np.float64(length) * rate
        self.w, self.slack = self.w + length * self.step, moved
