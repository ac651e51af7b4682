"""The evidential linear head of DEAR (Bao et al., 2021), as Sarkar et al. train it.

Logits z give evidence e = exp(clip(z, -10, 10)) and Dirichlet parameters a = e + 1, with sum S.
The loss is log S - log a_y, and the uncertainty of K classes is K / S.
"""

import math

import numpy as np

from ood.probes.adam import Adam, one_view
from ood.probes.linear.model import Linear

CLIP = 10
BATCH = 1024
EPOCHS = 100
MOST_STEPS = 3000  # large sets get fewer epochs
RATES = (0.03, 0.1, 0.3, 1.0)  # for features of unit root-mean-square length


def _alphas(logits: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logits, -CLIP, CLIP)) + 1


def uncertainty(logits: np.ndarray) -> np.ndarray:
    return logits.shape[1] / _alphas(logits.astype(np.float64)).sum(axis=1)


def loss_and_slopes(logits: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean loss, and its derivative by each logit."""
    alphas, true = _alphas(logits), (np.arange(len(y)), y)
    total = alphas.sum(axis=1, keepdims=True)
    slopes = (alphas - 1) / total
    slopes[true] -= 1 - 1 / alphas[true]
    slopes *= np.abs(logits) < CLIP
    return float(np.mean(np.log(total[:, 0] / alphas[true]))), slopes / len(y)


def fit_evidential(
    x: np.ndarray, y: np.ndarray, n_classes: int, samples: np.ndarray, rate: float, seed: int
) -> Linear:
    """Train on `x[samples]`, of (samples, views, dim), with one random view of each in an epoch.

    Adam warms up for a tenth of the steps and then follows a cosine to zero. The orthogonal start
    and the rate are divided by the features' length, so that one grid serves every encoder.
    """
    rng, dim = np.random.default_rng(seed), x.shape[2]
    some = one_view(x, rng.permutation(samples)[:4096], rng)
    length = float(np.sqrt(np.vecdot(some, some, dtype=np.float64).mean())) or 1
    basis = np.linalg.qr(rng.standard_normal((max(dim, n_classes), min(dim, n_classes))))[0]
    weights = np.ascontiguousarray(basis if dim >= n_classes else basis.T, np.float32)
    bias = np.zeros(n_classes, np.float32)
    adam, batches = Adam([weights, bias]), math.ceil(len(samples) / BATCH)
    epochs = min(EPOCHS, math.ceil(MOST_STEPS / batches))
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(samples), batches):
            rows = one_view(x, batch, rng) / length
            _, slopes = loss_and_slopes(rows @ weights + bias, y[batch])
            done = (adam.steps + 0.5) / (epochs * batches)
            share = 10 * done if done < 0.1 else (1 + math.cos(math.pi * (done - 0.1) / 0.9)) / 2
            adam.step([rows.T @ slopes, slopes.sum(axis=0)], rate * share)
    return Linear(weights / length, bias)
