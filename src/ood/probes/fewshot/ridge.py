"""Ridge regression on one-hot labels with a free intercept, as `RidgeClassifier` defines it.

On centred rows X the weights are X' (X X' + alpha I)^-1 (Y - mean Y). Every way has as many rows,
so mean Y and the intercept shift all ways' scores alike.
"""

import numpy as np

from ood.probes.fewshot.batch import Batch, Classifier

ALPHA = 1.0


def _solve(ways: int, gram: np.ndarray, query: np.ndarray) -> np.ndarray:
    n = gram.shape[1]
    targets = np.repeat(np.eye(ways), n // ways, axis=0) - 1 / ways
    coefficients = np.linalg.solve(gram + ALPHA * np.eye(n), targets)
    return np.argmax(query @ coefficients.astype(np.float32), axis=2)


RIDGE = Classifier(Batch.products, _solve)
