"""Training a probe on every view of a training set."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ood.errors import OodError, unknown
from ood.probes import linear, metrics, neighbours, tuning
from ood.protocols.classifiers import Classifier, weights_by_class
from ood.protocols.data import Data

LINEAR: dict[str, Any] = {
    "svm-ovr": linear.fit_svm,
    "svm-ovo": linear.fit_svm_ovo,
    "lr": linear.fit_lr,
}
CLASSIFIERS = (*LINEAR, "proto", "nn", "knn")
# (rows, dim) -> one (rows, classes) for each value of C or k
Scorer = Callable[[np.ndarray], list[np.ndarray]]


def encode(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Codes (samples,) for single labels; a (samples, classes) mask for multiple ones."""
    codes = np.searchsorted(classes, labels).astype(np.int32)
    if labels.ndim == 1:
        return codes
    mask = np.zeros((len(labels), len(classes)), bool)
    rows, slots = np.nonzero(labels != "")
    mask[rows, codes[rows, slots]] = True
    return mask


def sample_scores(scorer: Scorer, features: np.ndarray) -> list[np.ndarray]:
    """Each sample's scores, averaged over its views."""
    samples, views, dim = features.shape
    return [s.reshape(samples, views, -1).mean(axis=1) for s in scorer(features.reshape(-1, dim))]


def held_out(data: Data, truth: np.ndarray, seed: int, purpose: str) -> list[np.ndarray]:
    """Masks of the samples in each fold of held-out groups."""
    # Copies of one file are as good as one group.
    groups = np.where(data.groups == "", data.digests.astype(str), data.groups)
    folds = tuning.held_out_folds(groups, truth.argmax(1) if truth.ndim == 2 else truth, seed)
    if not folds:
        raise OodError(
            f"{data.title} has one group in each class, so none can be held out {purpose}."
        )
    return folds


class Trainer:
    """`one_vs_rest` gives each class a decision of its own, which multi-label sets need."""

    def __init__(self, data: Data, classes: np.ndarray, one_vs_rest: bool, device: str) -> None:
        self.data, self.classes, self.device = data, classes, device
        self.features = data.read()
        self.truth = encode(data.labels, classes)
        self.one_vs_rest = one_vs_rest
        self._x = self.features.reshape(-1, self.features.shape[2])
        self._y = self.truth.repeat(self.features.shape[1], axis=0)
        if one_vs_rest and self._y.ndim == 1:
            self._y = self._y[:, None] == np.arange(len(classes))

    def fit(
        self, classifier: Classifier, values: Sequence[Any], rows: np.ndarray | None = None
    ) -> Scorer:
        problem = (self._x, self._y, len(self.classes))
        if self.one_vs_rest and classifier not in ("svm-ovr", "lr"):
            raise OodError(f"Multi-label sets need --classifier svm or lr, not {classifier}.")
        if not isinstance(classifier, str):
            return _fit_estimator(classifier, self._x, self._y, self.classes)
        if classifier in LINEAR:
            models = LINEAR[classifier](*problem, values, rows=rows)
            return lambda x: [model.scores(x) for model in models]
        if classifier == "knn":
            return lambda x: neighbours.knn_scores(*problem, x, values, device=self.device)
        if classifier == "nn":
            return lambda x: [neighbours.nn_scores(*problem, x, device=self.device)]
        return lambda x: [neighbours.proto_scores(*problem, x)]

    def sweep(self, classifier: str, seed: int) -> dict[float, float]:
        """For each C, the accuracy (or mAP) on training groups that were held out of its fit."""
        truth = self.truth
        folds = held_out(self.data, truth, seed, "to choose C. Fix it with --C")
        expected = np.concatenate([truth[fold] for fold in folds])

        def score(costs: Sequence[float]) -> list[float]:
            by_fold = []
            for fold in folds:
                rows = np.flatnonzero(~fold.repeat(self.features.shape[1]))
                scorer = self.fit(classifier, costs, rows)
                pieces = np.array_split(np.flatnonzero(fold), 1 + fold.sum() // 1024)
                by_fold += [sample_scores(scorer, self.features[piece]) for piece in pieces]
            return [
                headline(np.concatenate(parts), expected) for parts in zip(*by_fold, strict=True)
            ]

        return tuning.sweep(score)


def headline(scores: np.ndarray, truth: np.ndarray) -> float:
    if truth.ndim == 1:
        return 100 * float(np.mean(scores.argmax(axis=1) == truth))
    return float(metrics.multi_label(scores, scores > 0, truth, np.arange(len(truth)))["map"][0])


def _fit_estimator(estimator: Any, x: np.ndarray, y: np.ndarray, classes: np.ndarray) -> Scorer:
    from sklearn.base import clone

    estimator, n_classes = clone(estimator), len(classes)
    codes = {name: code for code, name in enumerate(classes.tolist())}
    for key, weights in weights_by_class(estimator).items():  # it will see codes, not names
        for name in set(map(str, weights)) - codes.keys():
            raise unknown(f"class in {key}", name, codes)
        estimator.set_params(**{key: {codes[str(name)]: weights[name] for name in weights}})
    model = estimator.fit(x.copy(), y)  # some estimators scale their input in place

    def scores(rows: np.ndarray) -> list[np.ndarray]:
        votes = np.eye(n_classes, dtype=np.float32)[model.predict(rows.copy())]
        for method in ("decision_function", "predict_proba"):
            if hasattr(model, method):
                values = getattr(model, method)(rows.copy())
                values = np.stack([-values, values], axis=1) if values.ndim == 1 else values
                if values.shape == votes.shape:
                    # Where the scores disagree with `predict`, as an SVC's can on a tie, it wins.
                    off = values.argmax(axis=1) != votes.argmax(axis=1)
                    values[off] += votes[off] * (np.ptp(values[off], axis=1, keepdims=True) + 1e-3)
                    return [values]
        return [votes]

    return scores
