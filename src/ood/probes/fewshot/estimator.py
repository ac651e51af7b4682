"""Any scikit-learn classifier, fitted episode by episode."""

from typing import Any

import numpy as np

from ood.errors import OodError
from ood.probes.episodes import Episodes
from ood.probes.fewshot.batch import Batch


def predict_with_estimator(
    features: np.ndarray, episodes: Episodes, estimator: Any, seed: int
) -> np.ndarray:
    """Fit a clone on each episode's unit rows. A `random_state` left at None takes the seed."""
    from sklearn.base import clone, is_classifier

    if isinstance(estimator, type) or not (
        hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    ):
        raise OodError(
            f"{estimator!r} is not a classifier. Give a name, or a scikit-learn classifier "
            "such as RidgeClassifier()."
        )
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    template = clone(estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))

    batch = Batch(features, episodes, seed)
    predictions = np.empty(episodes.query.shape, np.int32)
    for e in range(len(predictions)):
        batch.move_to(range(e, e + 1))
        support, query = np.split(batch.unit()[0], [batch.n_support])
        labels = np.arange(batch.n_support) // batch.shots
        predictions[e] = clone(template).fit(support, labels).predict(query)
    return predictions
