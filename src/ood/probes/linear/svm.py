"""One-vs-rest SVM with the squared hinge: the objective of scikit-learn's LinearSVC.

For each class, with z = (x, 1) and signs t = ±1:

    f(w) = |w|²/2 + C·Σ max(0, 1 - t·w'z)²

The dual point a = 2C·max(0, 1 - t·w'z) has a duality gap of exactly |∇f|²/2, so the gradient
certifies how far f is from its minimum. Rows with a > 0 are called active.
"""

from collections.abc import Sequence

import numpy as np

from ood.errors import OodError
from ood.probes.linear.descent import Descent, loss_and_gradient
from ood.probes.linear.model import Linear, allowed_gap, ascending, assemble
from ood.probes.rows import Rows, label_matrix, open_rows, training_labels
from ood.probes.spectrum import Spectrum, sample_rows, spectrum


def fit_svm(
    x: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    costs: Sequence[float],
    *,
    rows: np.ndarray | None = None,
) -> list[Linear]:
    """A model for each C in `costs`, trained on `x[rows]`, with a column for every class.

    `x` is (rows, dim); `y` is codes (rows,) or a bool matrix (rows, classes). Small C leaves
    many rows active and is solved by L-BFGS on all classes at once. From the C at which that
    stops paying, Newton's method on each class's few active rows takes over.
    """
    path = ascending(costs)
    members = label_matrix(training_labels(x, y, n_classes, rows), n_classes)
    classes = np.flatnonzero(members.any(axis=0))
    if not len(classes):
        raise OodError("No training row has a label.")
    signs = np.where(members[:, classes], np.int8(1), np.int8(-1))
    solutions: list[np.ndarray] = []
    with open_rows(x, rows) as data:
        positions, shares = sample_rows(np.ones(len(data)))
        sample = np.column_stack([data[positions], np.ones_like(shares)])
        curvature = spectrum(sample * np.sqrt(shares)[:, None])
        starts, blind = _blind_fits(data, signs, np.array(path))
        for i, cost in enumerate(path):
            start = solutions[-1] if solutions else starts[0]
            w, certified = _descend(data, signs, cost, start, blind[i], curvature)
            if not certified:
                from ood.probes.linear.newton import newton_path  # loads SciPy

                solutions.extend(newton_path(data, signs, path[i:], w, blind[i:]))
                break
            solutions.append(w)
    return [assemble(solutions[path.index(cost)], classes, n_classes) for cost in costs]


def _blind_fits(data: Rows, signs: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best weights along the mean row, (costs, classes, dim + 1), and their objectives.

    For w = s·mean the scores are s·u with u = z'mean. Counting every row as active,
    f = s²|mean|²/2 + C·(n - 2s·Σtu + s²·Σu²), a parabola in s.
    """
    (total,) = data.sum(lambda block, _: (block.sum(axis=0),))
    mean = np.append(total / len(data), 1)
    direction = mean[:-1].astype(np.float32)

    def job(block: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        u = (block @ direction).astype(np.float64) + 1
        return u @ signs[part], u @ u

    signed, squared = data.sum(job)
    cost = costs[:, None]
    s = 2 * cost * signed / (mean @ mean + 2 * cost * squared)
    return s[..., None] * mean, cost * (len(data) - s * signed)


def _descend(
    data: Rows,
    signs: np.ndarray,
    cost: float,
    start: np.ndarray,
    blind: np.ndarray,
    curvature: Spectrum,
) -> tuple[np.ndarray, bool]:
    """Run L-BFGS until every class is certified, or until Newton would have been cheaper."""
    active = np.zeros(len(start))

    def loss(scores: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Squared slacks and active rows by class, and the derivative over -2."""
        sign = signs[part].astype(np.float32)
        slack = np.maximum(1 - sign * scores, 0)
        return np.stack([np.einsum("ij,ij->j", slack, slack), (slack > 0).sum(0)]), sign * slack

    def objective(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (squares, active[:]), pull = loss_and_gradient(data, w, loss)
        return np.vecdot(w, w) / 2 + cost * squares, w - 2 * cost * pull

    search = Descent(objective, start)
    steps = 0
    while True:
        gap = np.vecdot(search.gradient, search.gradient) / 2
        moving = ~(gap <= allowed_gap(search.value, blind))
        # For one class a step costs 4·rows·dim operations, and Newton's method about two
        # Hessians of active·dim·min(active, dim).
        budget = 2 * (active * np.minimum(active, data.dim)).mean() / (4 * len(data))
        if not moving.any() or steps >= budget:
            return search.point, not moving.any()
        search.step(lambda g: curvature.solve(g, 2 * cost * active), moving)
        steps += 1
