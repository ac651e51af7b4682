"""How alike the decisions of two models are, in percent."""

import numpy as np

from ood.errors import OodError


def decision_similarity(a: np.ndarray, b: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Agreement, Cohen's kappa and error consistency (Geirhos et al., NeurIPS 2020).

    The arguments are codes (samples,) or bool matrices (samples, classes), where a decision is
    a whole row. Error consistency is the kappa of being right or wrong. A kappa is NaN where
    chance alone gives full agreement, as when both models are always right.
    """
    if not a.shape == b.shape == truth.shape or not len(a):
        raise OodError(f"Cannot compare decisions of shapes {a.shape}, {b.shape}, {truth.shape}.")
    decisions = np.concatenate([a, b, truth])
    if decisions.ndim == 2:
        packed = np.ascontiguousarray(np.packbits(decisions, axis=1))
        decisions = packed.view(f"V{packed.shape[1]}")
    a, b, truth = np.unique(decisions, return_inverse=True)[1].reshape(3, -1)
    return {
        "agreement": 100 * float(np.mean(a == b)),
        "kappa": _kappa(a, b),
        "error_consistency": _kappa(a == truth, b == truth),
    }


def _kappa(a: np.ndarray, b: np.ndarray) -> float:
    size = int(max(a.max(), b.max())) + 1
    chance = np.bincount(a, minlength=size) @ np.bincount(b, minlength=size) / len(a) ** 2
    return 100 * float((np.mean(a == b) - chance) / (1 - chance)) if chance < 1 else np.nan
