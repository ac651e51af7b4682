"""A linear layer trained by SGD on the raw features, step for step as torch would train it.

With the bias as the weight of a constant feature, every gradient is a combination of support
rows X. So W = a W0 + A' X for a scalar a and a (support, ways) matrix A, and a step needs only
rows of the Gram matrix K = X X'.

Momentum and decay multiply the pair (weights, velocity) by a fixed 2 x 2 matrix at each step.
In its eigenbasis they merely scale two copies of A, the modes, each by its eigenvalue. Keeping
those two factors aside, a step changes only the rows of its own minibatch.
"""

from math import ceil

import numpy as np

from ood.errors import OodError
from ood.probes.fewshot.batch import Batch, Classifier

EPOCHS, BATCH_SIZE = 100, 4
RATE, MOMENTUM, DAMPENING, DECAY = 0.01, 0.9, 0.9, 0.001
_RESCALE_EVERY = 64  # steps, before the fast mode's factor strains float32


def initial_weights(seed: int, episode: int, ways: int, dim: int) -> np.ndarray:
    """(ways, dim + 1) float32, uniform in +-1/sqrt(dim). The last column is the bias."""
    bits = np.random.PCG64([0, episode, seed]).random_raw((ways, dim + 1))
    uniform = (bits >> np.uint64(40)).astype(np.int32).astype(np.float32) / 2**23 - 1
    return uniform * np.float32(dim**-0.5)


def batch_orders(seed: int, episode: int, n_support: int) -> np.ndarray:
    """(epochs, support): the order in which each epoch visits the support, numbered way by way."""
    bits = np.random.PCG64([1, episode, seed]).random_raw((EPOCHS, n_support))
    # Each row's number rides in the low bits of its random key, which leaves no ties.
    keys = bits << np.uint64(16) | np.arange(n_support, dtype=np.uint64)
    return np.sort(keys).astype(np.uint16)


def _measure(batch: Batch) -> tuple[np.ndarray, ...]:
    rows = batch.raw()
    if batch.norms.max() > 1e15:
        raise OodError("lc trains on raw features, and these overflow float32. Scale them down.")
    dim = rows.shape[2]
    layers = np.stack([initial_weights(batch.seed, e, batch.ways, dim) for e in batch.numbers])
    initial_scores = rows @ layers[..., :-1].mT + layers[:, None, :, -1]
    orders = np.stack([batch_orders(batch.seed, e, batch.n_support) for e in batch.numbers])
    support, query = batch.sides(rows)
    return support @ support.mT + 1, query @ support.mT + 1, initial_scores, orders


def _dynamics(steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The modes' eigenvalues, what a unit gradient adds to each, and `a` before each step."""
    kept = 1 - DAMPENING
    velocity = np.array([kept * DECAY, MOMENTUM])
    step = np.array([[1, 0] - RATE * velocity, velocity])
    values, vectors = map(np.real, np.linalg.eig(step))  # real, though typed complex

    def in_modes(weight: float, velocity: float) -> np.ndarray:
        return vectors[0] * np.linalg.solve(vectors, [weight, velocity])

    # The first step is not dampened, so it leaves W0 with velocity DECAY.
    later = values ** np.arange(steps)[:, None] @ in_modes(1 - RATE * DECAY, DECAY)
    return values, in_modes(-RATE * kept, kept), np.append(1, later).astype(np.float32)


def _solve(
    ways: int, gram: np.ndarray, query: np.ndarray, initial_scores: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    count, n, _ = gram.shape
    values, impulse, a = _dynamics(EPOCHS * ceil(n / BATCH_SIZE))
    modes = np.zeros((count, n, 2 * ways), np.float32)
    factors = np.ones(2)
    gram_rows, mode_rows = gram.reshape(-1, n), modes.reshape(-1, 2 * ways)
    initial_rows = initial_scores[:, :n].reshape(-1, ways)
    one_hot = np.eye(ways, dtype=np.float32)

    def scores(kernel: np.ndarray) -> np.ndarray:
        """The scores due to A, as (ways, episodes, rows): a softmax is quick down a first axis."""
        both = np.moveaxis(kernel @ modes, 2, 0).copy()
        return both[:ways] * float(factors[0]) + both[ways:] * float(factors[1])

    step = 0
    for epoch in range(EPOCHS):
        order = orders[:, epoch].astype(np.intp)
        visited = order + n * np.arange(count)[:, None]
        initial, labels = initial_rows.T[:, visited], one_hot[:, order // (n // ways)]
        for start in range(0, n, BATCH_SIZE):
            part = np.s_[..., start : start + BATCH_SIZE]
            rows = visited[part]
            logits = scores(gram_rows.take(rows, axis=0, mode="clip")) + a[step] * initial[part]
            # The floor keeps probabilities, and products with them, out of the slow denormals.
            errors = np.exp(np.maximum(logits - logits.max(axis=0), -50))
            errors /= errors.sum(axis=0)
            errors -= labels[part]

            factors *= values
            gains = impulse / factors / rows.shape[1] / (1 if step else 1 - DAMPENING)
            update = gains.astype(np.float32)[:, None, None] * errors.reshape(ways, -1)
            rows = rows.ravel()
            mode_rows[rows] = mode_rows.take(rows, axis=0) + update.reshape(2 * ways, -1).T
            step += 1
            if step % _RESCALE_EVERY == 0:
                modes *= np.repeat(factors, ways).astype(np.float32)
                modes[np.abs(modes) < 1e-30] = 0
                factors[:] = 1
    return np.argmax(scores(query) + a[step] * np.moveaxis(initial_scores[:, n:], 2, 0), axis=0)


LC = Classifier(_measure, _solve)
