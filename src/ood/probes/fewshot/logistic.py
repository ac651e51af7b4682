"""Logistic regression with C = 1, as scikit-learn defines it, solved on the Gram matrix.

The objective is the summed cross-entropy plus |W|^2 / 2, with a free intercept b. Its minimum
lies in the span of the support rows X, so write W = A X and K = X X'. The support's scores are
A K + b, and the gradient in W is (A + P - Y) X for probabilities P and one-hot labels Y. Gradient
descent on W is therefore an update of A that needs only K.
"""

import numpy as np

from ood.errors import OodError
from ood.probes.fewshot.batch import Batch, Classifier

_TOLERANCE = 1e-4  # on the gradient's effect on the scores, relative to the scores
_MOST_STEPS = 20_000


def _solve(ways: int, gram: np.ndarray, query: np.ndarray) -> np.ndarray:
    # With two classes scikit-learn fits one vector w. As a softmax that is W = (-w/2, w/2), whose
    # penalty is half that of w, so the same model has half the C.
    coefficients, intercepts = _fit(ways, gram, cost=0.5 if ways == 2 else 1.0)
    return np.argmax(coefficients.astype(np.float32) @ query.mT + intercepts, axis=1)


def _fit(ways: int, gram: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """A (episodes, ways, support) and b (episodes, ways, 1), by Nesterov's method with restarts."""
    count, n, _ = gram.shape
    labels = np.repeat(np.eye(ways), n // ways, axis=1)
    # The softmax's curvature is at most 1/2, and K's top eigenvalue at most its Frobenius norm.
    # X is centred, so under that bound W and b are independent and each has its own safe step.
    flat = gram.reshape(count, 1, 1, -1)
    rate = 1 / (1 + cost / 2 * np.sqrt(np.vecdot(flat, flat)).astype(np.float64))
    intercept_rate = 2 / n

    # A, b and the scores A K + b move together, so they lie side by side in one array.
    a, b, scores = np.s_[..., :n], np.s_[..., n : n + 1], np.s_[..., n + 1 :]
    point = np.zeros((count, ways, 2 * n + 1))
    ahead, solution = point.copy(), point.copy()
    age: np.ndarray = np.zeros((count, 1, 1))  # steps since the last restart
    episode, unsolved = np.arange(count), np.ones(count, bool)
    for _ in range(_MOST_STEPS):
        errors = np.exp(ahead[scores] - ahead[scores].max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors -= labels
        step = np.empty_like(point)
        step[a] = -rate * (ahead[a] + cost * errors)
        step[b] = -intercept_rate * errors.sum(axis=2, keepdims=True)
        through_weights = step[a].astype(np.float32) @ gram
        step[scores] = through_weights + step[b]
        moved = ahead + step

        change = np.abs(step[scores]).max(axis=(1, 2)) / rate[:, 0, 0]
        done = unsolved & (change <= _TOLERANCE * np.abs(moved[scores]).max(axis=(1, 2)) + 1e-13)
        solution[episode[done]] = moved[done]
        unsolved &= ~done
        if not unsolved.any():
            return solution[a], solution[b]

        # Momentum starts afresh where it points uphill.
        motion = moved - point
        downhill = np.vecdot(through_weights, motion[a]).sum(axis=1) / rate[:, 0, 0]
        downhill += cost / intercept_rate * np.vecdot(step[b], motion[b]).sum(axis=1)
        age = (age + 1) * (downhill > 0)[:, None, None]
        point, ahead = moved, moved + age / (age + 3) * motion
        if unsolved.mean() < 0.5:
            gram, rate, point, ahead, age, episode, unsolved = (
                array[unsolved] for array in (gram, rate, point, ahead, age, episode, unsolved)
            )
    raise OodError(f"Logistic regression did not converge in {_MOST_STEPS} steps.")


LR = Classifier(Batch.products, _solve)
