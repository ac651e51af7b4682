"""The open-set scores, each fitted and tuned on the training set alone."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ood.errors import OodError
from ood.probes import evidential, novelty, tuning
from ood.protocols.data import Data
from ood.protocols.fitting import Trainer, held_out

log = logging.getLogger("ood")

ENOUGH_HELD_OUT = 500  # samples, of which a threshold rejects 25
Verdicts = tuple[np.ndarray, np.ndarray]  # each sample's score, and its closed-set prediction


@dataclass(frozen=True)
class Detection:
    """What one score says of the test samples."""

    scores: np.ndarray
    closed: np.ndarray
    threshold: float
    asked: dict[str, Any]  # settings that the user fixed
    found: dict[str, Any]  # those that were tuned


class Detectors:
    """`test` is (samples, dim). A sample is the mean of its views, which for a linear head is the
    same as averaging its logits. Heads still train on single views.
    """

    def __init__(
        self, train: Data, classes: np.ndarray, test: np.ndarray, seed: int, device: str
    ) -> None:
        self.trainer = trainer = Trainer(train, classes, False, device)
        self.test, self.seed, self.y = test, seed, trainer.truth
        self.x = trainer.features[:, 0] if train.store.views == 1 else trainer.features.mean(axis=1)
        self.all = np.arange(len(self.y))
        folds = held_out(train, self.y, seed, "to set a threshold. Add samples")
        self.folds = folds[: 1 + np.searchsorted(np.sum(folds, axis=1).cumsum(), ENOUGH_HELD_OUT)]
        self.expected = np.concatenate([self.y[fold] for fold in self.folds])
        self._logits = cache(self._fit_logits)

    def detect(self, name: str, costs: Sequence[float], ks: Sequence[int]) -> Iterator[Detection]:
        """One for each fixed C or k."""
        log.info("%s: fitting %s.", self.trainer.data.title, name)
        if name == "evidential":
            yield self._evidential()
        elif name == "mahalanobis":
            held, test = self._both(partial(novelty.mahalanobis, self.x, self.y))
            yield _detection(test, np.concatenate([scores for scores, _ in held]), {}, {})
        elif name == "knn":
            yield from self._neighbours(ks)
        else:
            for cost in costs or [self._best_cost]:
                known, logits, temperature = self._logits(cost)
                score = partial(novelty.from_logits, name, temperature=temperature)
                found = {"C": cost} | ({} if name == "max-logit" else {"temperature": temperature})
                verdicts = score(logits), logits.argmax(axis=1)
                yield _detection(verdicts, score(known), {"C": cost} if costs else {}, found)

    def _both(self, apply: Callable[[np.ndarray, np.ndarray], Any]) -> tuple[list[Any], Any]:
        """`apply(training samples, features)` for each held-out fold, and for the test set."""
        held = [apply(np.flatnonzero(~fold), self.x[fold]) for fold in self.folds]
        return held, apply(self.all, self.test)

    def _evidential(self) -> Detection:
        """Its threshold is the paper's, from the samples that the head was trained on."""
        trainer, fold = self.trainer, self.folds[0]
        fit = partial(evidential.fit_evidential, trainer.features, self.y, len(trainer.classes))

        def loss(rate: float) -> float:
            head = fit(np.flatnonzero(~fold), rate, self.seed)
            return evidential.loss_and_slopes(head.scores(self.x[fold]), self.y[fold])[0]

        rate = min(evidential.RATES, key=loss)
        head = fit(self.all, rate, self.seed)
        pieces = np.array_split(self.x, 1 + len(self.x) // 8192)
        known = np.concatenate([evidential.uncertainty(head.scores(piece)) for piece in pieces])
        logits = head.scores(self.test)
        verdicts = evidential.uncertainty(logits), logits.argmax(axis=1)
        return _detection(verdicts, known, {}, {"rate": rate, "threshold_from": "training"})

    @cached_property
    def _best_cost(self) -> float:
        return tuning.best_cost(self.trainer.sweep("lr", self.seed))

    def _fit_logits(self, cost: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Of the held-out samples and of the test set, with their temperature."""
        views = self.trainer.features.shape[1]

        def logits(samples: np.ndarray, features: np.ndarray) -> np.ndarray:
            rows = (samples[:, None] * views + np.arange(views)).ravel()
            return self.trainer.fit("lr", [cost], rows)(features)[0]

        held, test = self._both(logits)
        known = np.concatenate(held)
        return known, test, novelty.best_temperature(known, self.expected)

    def _neighbours(self, fixed: Sequence[int]) -> Iterator[Detection]:
        most = min(int((~fold).sum()) for fold in self.folds)
        if max(fixed, default=0) > most:
            raise OodError(
                f"--k {max(fixed)} is more than the {most} samples that can be searched."
            )
        # Past the size of a class, the k-th neighbour of a known sample is in another class.
        usual = np.median(np.bincount(self.y[~self.folds[0]]))
        ks = list(fixed) or [k for k in novelty.KS if k <= max(usual, 1)]
        search = partial(novelty.kth_neighbour, self.x, self.y, ks=ks, device=self.trainer.device)
        held, test = self._both(search)
        known, votes = ({k: np.concatenate([f[k][i] for f in held]) for k in ks} for i in (0, 1))
        for k in fixed or [max(ks, key=lambda k: np.mean(votes[k] == self.expected))]:
            yield _detection(test[k], known[k], {"k": k} if fixed else {}, {"k": k})


def _detection(
    test: Verdicts, known: np.ndarray, asked: dict[str, Any], found: dict[str, Any]
) -> Detection:
    return Detection(*test, novelty.threshold(known), asked, {"threshold_from": "holdout"} | found)
