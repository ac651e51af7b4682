"""The fitted model, and what every solver asks of its costs and of its result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ood.errors import OodError
from ood.probes.rows import NEVER, require_finite


@dataclass(frozen=True)
class Linear:
    """A score for each class: `weights` is (dim, classes) and `bias` is (classes,)."""

    weights: np.ndarray
    bias: np.ndarray

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Decision values (rows, classes) in float32; logits, for logistic regression."""
        return require_finite((x @ self.weights + self.bias).astype(np.float32, copy=False))


def assemble(fitted: np.ndarray, classes: np.ndarray, n_classes: int) -> Linear:
    """The model that predicts only `classes`, from a row of weights and then bias for each."""
    weights = np.zeros((fitted.shape[1] - 1, n_classes), np.float32)
    bias = np.full(n_classes, NEVER, np.float32)
    weights[:, classes], bias[classes] = fitted[:, :-1].T, fitted[:, -1]
    return Linear(weights, bias)


def ascending(costs: Sequence[float]) -> list[float]:
    """The distinct costs from the smallest up, so that each solution can start the next."""
    if not all(0 < cost < np.inf for cost in costs):
        raise OodError(f"C must be positive and finite, not {list(costs)}.")
    return sorted({float(cost) for cost in costs})


def allowed_gap(value: np.ndarray, blind: np.ndarray) -> np.ndarray:
    """How far above its minimum an objective now at `value` may be left.

    0.1% of the objective is not always enough. At small C nearly all of it is the loss of a
    model that is `blind` to differences between rows, and predictions hang on the little that
    was gained over that model, so the gap must be small beside the gain too. The last term is
    the floor that rounding sets when there is nothing to gain.
    """
    return np.minimum(1e-3 * value, 2e-6 * np.maximum(blind - value, 0)) + 1e-11 * value


def unconverged(name: str, cost: float) -> OodError:
    return OodError(
        f"The {name} did not converge at C={cost:g}. "
        "Use a smaller C, or centre the features and scale them down."
    )
