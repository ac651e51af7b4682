"""The few-shot paper's SVM for a training and a test set: scikit-learn's scaler and linear SVC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ood.errors import OodError
from ood.probes.linear.model import ascending
from ood.probes.rows import NEVER, require_finite, training_labels

# libsvm's time grows with the square of the rows or faster.
OVO_MAX_ROWS = 20_000
PAIR_SCORES = 1 << 22


@dataclass(frozen=True)
class OneVsOne:
    """A vote between every two of `classes`, in the order of `np.triu_indices`.

    A standardised row votes for a pair's first class when `row @ weights + bias` is positive.
    """

    scaler: Any
    weights: np.ndarray
    bias: np.ndarray
    classes: np.ndarray
    n_classes: int

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Votes (rows, classes). The first class wins a tie in argmax, as in `SVC.predict`."""
        first, second = (self.classes[side] for side in np.triu_indices(len(self.classes), 1))
        scores = np.full((len(x), self.n_classes), NEVER, np.float32)
        step = max(PAIR_SCORES // len(first), 1)
        for start in range(0, len(x), step):
            block = self.scaler.transform(require_finite(x[start : start + step]))
            winners = np.where(block @ self.weights + self.bias > 0, first, second)
            cells = winners + self.n_classes * np.arange(len(block))[:, None]
            votes = np.bincount(cells.ravel(), minlength=len(block) * self.n_classes)
            scores[start : start + step, self.classes] = votes.reshape(len(block), -1)[
                :, self.classes
            ]
        return scores


def fit_svm_ovo(
    x: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    costs: Sequence[float],
    *,
    rows: np.ndarray | None = None,
) -> list[OneVsOne]:
    """A model for each C in `costs`, trained on at most OVO_MAX_ROWS rows `x[rows]` and codes."""
    path = ascending(costs)
    y = training_labels(x, y, n_classes, rows)
    if y.ndim == 2:
        raise OodError("svm-ovo needs one label a sample. Use svm-ovr or lr for multi-label sets.")
    if len(y) > OVO_MAX_ROWS:
        raise OodError(
            f"svm-ovo takes at most {OVO_MAX_ROWS:,} training rows, not {len(y):,}. Use svm-ovr."
        )
    classes = np.unique(y)
    if len(classes) < 2:
        raise OodError("svm-ovo needs training rows of at least two classes.")

    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    scaler = StandardScaler()
    standard = scaler.fit_transform(require_finite(x if rows is None else x[rows]))
    # With two classes scikit-learn flips the sign, so that positive means the second.
    sign = -1 if len(classes) == 2 else 1
    models = {}
    for cost in path:
        svc = SVC(kernel="linear", C=cost).fit(standard, y)
        models[cost] = OneVsOne(
            scaler, sign * svc.coef_.T, sign * svc.intercept_, classes, n_classes
        )
    return [models[cost] for cost in costs]
