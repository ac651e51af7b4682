"""TIM (Boudiaf et al. 2020): prototypes trained to make the queries' labels confident and even.

With p = softmax(temperature * cosine), Adam minimises

    a * (the support's cross-entropy) + b * (the mean entropy of p) - (the entropy of the mean p)

over the queries. Adam scales each feature's step on its own, so the prototypes leave the span of
the rows and no Gram matrix can stand in for them. All steps run while a batch is in the cache.
"""

import numpy as np

from ood.probes.fewshot.arithmetic import column_means, dots, inverse, softmax, weighted_sums
from ood.probes.fewshot.batch import Batch, Classifier, already_solved

STEPS, RATE, TEMPERATURE = 100, 1e-3, 15.0
SUPPORT_WEIGHT, CONFIDENCE_WEIGHT = 0.1, 0.1  # a and b
_MOMENTUM, _SQUARES_MOMENTUM, _EPSILON = 0.9, 0.999, 1e-8


def _train(batch: Batch) -> tuple[np.ndarray]:
    rows, n = batch.unit(), batch.n_support
    weights = column_means(rows[:, :n].reshape(len(rows), batch.ways, batch.shots, -1))[:, :, 0]
    labels = np.repeat(np.eye(batch.ways, dtype=np.float32), batch.shots, axis=1)
    # Adam's two averages are kept as decayed sums. Their constant factors join the step's.
    sums, squares, scratch = np.zeros((3, *weights.shape), np.float32)
    for step in range(1, STEPS + 2):
        scale = inverse(np.sqrt(np.vecdot(weights, weights)))[..., None]
        cosines = np.multiply(dots(rows, weights).mT, scale, order="C")
        if step > STEPS:
            break
        slopes = _slopes(TEMPERATURE * cosines, labels) * (TEMPERATURE * scale)
        gradient = weighted_sums(slopes, rows)
        gradient -= np.multiply(weights, np.vecdot(slopes, cosines)[..., None] * scale, out=scratch)

        sums *= _MOMENTUM
        sums += gradient
        squares *= _SQUARES_MOMENTUM
        squares += np.square(gradient, out=scratch)
        root = ((1 - _SQUARES_MOMENTUM) / (1 - _SQUARES_MOMENTUM**step)) ** 0.5
        np.sqrt(squares, out=scratch)
        scratch += _EPSILON / root
        np.divide(sums, scratch, out=scratch)
        scratch *= RATE * (1 - _MOMENTUM) / (1 - _MOMENTUM**step) / root
        weights -= scratch
    return (cosines[..., n:].argmax(axis=1),)


def _slopes(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The loss's derivatives by the (episodes, ways, rows) logits."""
    n = labels.shape[1]
    slopes = softmax(logits, 1)
    support, query = slopes[..., :n], slopes[..., n:]
    support -= labels
    support *= SUPPORT_WEIGHT / n
    # Terms that are equal for all ways drop out, so logits serve for log p and sums for means.
    pull = np.log(query.sum(axis=2, keepdims=True)) - CONFIDENCE_WEIGHT * logits[..., n:]
    pull -= (query * pull).sum(axis=1, keepdims=True)
    query *= pull / query.shape[2]
    return slopes


TIM = Classifier(_train, already_solved, transductive=True)
