"""A mapping from class-name vectors into the space of frozen features, for zero-shot probes.

An MLP with one hidden layer turns a name vector into a direction. A sample's logit for a class is
the cosine between that direction and its centred feature, over a temperature. Training minimises
the cross-entropy over the seen classes.
"""

from collections.abc import Callable

import numpy as np

from ood.probes.adam import Adam, one_view
from ood.probes.neighbours import unit_rows

HIDDEN = 1024
BATCH = 1024
RATE, DECAY = 1e-3, 0.05
TEMPERATURES = (0.05, 0.2)
MOST_STEPS, CHECK_EVERY, PATIENCE = 600, 10, 100
MOST_HELD_OUT = 4096  # samples that each check scores
FEWEST_CLASSES = 4


class TextMap:
    """Learns from `x[samples]`, of (samples, views, dim), whose codes `y` are rows of `names`."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        names: np.ndarray,
        samples: np.ndarray,
        temperature: float,
        seed: int,
    ) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._x, self._samples, self.temperature = x, samples, temperature
        classes, self._y = np.unique(y[samples], return_inverse=True)
        self._centre = one_view(x, rng.permutation(samples)[:16_384], rng).mean(axis=0)
        self._name_centre = unit_rows(names[classes]).mean(axis=0)
        self._names = self._texts(names[classes])
        # A small last layer leaves little of the random start in the directions of unseen names.
        self.parameters = [
            rng.standard_normal((names.shape[1], HIDDEN), np.float32) / names.shape[1] ** 0.5,
            np.zeros(HIDDEN, np.float32),
            rng.standard_normal((HIDDEN, x.shape[2]), np.float32) * 1e-3,
        ]
        self._adam = Adam(self.parameters, DECAY)

    def train(self, steps: int) -> None:
        for _ in range(steps):
            batch = self._rng.choice(len(self._y), min(BATCH, len(self._y)), replace=False)
            rows = one_view(self._x, self._samples[batch], self._rng)
            self._adam.step(self.gradients(rows, self._y[batch]), RATE)

    def gradients(self, rows: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        """Of the mean cross-entropy of `rows` (rows, dim), by each of `parameters`."""
        rows = unit_rows(rows - self._centre)
        hidden, directions, lengths = self._forward(self._names)
        slopes = self._softmax(rows, directions)
        slopes[np.arange(len(y)), y] -= 1
        by_output = slopes.T @ rows / (self.temperature * len(y))
        by_output -= directions * np.vecdot(by_output, directions)[:, None]
        by_output /= lengths
        by_hidden = by_output @ self.parameters[2].T * (hidden > 0)
        return [self._names.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_output]

    def scores(self, x: np.ndarray, names: np.ndarray) -> np.ndarray:
        """(samples, names): the softmax over `names` alone, averaged over the views of `x`."""
        directions = self._forward(self._texts(names))[1]
        views = (
            self._softmax(unit_rows(view - self._centre), directions) for view in x.swapaxes(0, 1)
        )
        return sum(views, start=np.zeros((len(x), len(names)), np.float32)) / x.shape[1]

    def _texts(self, names: np.ndarray) -> np.ndarray:
        return unit_rows(unit_rows(names) - self._name_centre)

    def _forward(self, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, bias, last = self.parameters
        hidden = np.maximum(texts @ first + bias, 0)
        output = hidden @ last
        lengths = np.maximum(np.linalg.norm(output, axis=1, keepdims=True), 1e-12)
        return hidden, output / lengths, lengths

    def _softmax(self, rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
        odds = np.exp(rows @ (directions / self.temperature).T)  # cosines are bounded
        return odds / odds.sum(axis=1, keepdims=True)


def fit_text_map(
    x: np.ndarray, y: np.ndarray, names: np.ndarray, seed: int
) -> tuple[TextMap, int, float]:
    """The map, its steps of training, and the accuracy on held-out classes that chose them.

    A fifth of the classes, and at least two, play the unseen ones. The temperature and the step at
    which they are told apart best are then used to train on all classes.
    """
    rng = np.random.default_rng(seed)
    held = np.sort(rng.permutation(len(names))[: max(2, len(names) // 5)])
    kept = np.flatnonzero(~np.isin(y, held))
    checked = rng.permutation(np.flatnonzero(np.isin(y, held)))[:MOST_HELD_OUT]
    features, truth = x[checked].mean(axis=1, keepdims=True), np.searchsorted(held, y[checked])

    def accuracy(model: TextMap) -> float:
        return 100 * float(np.mean(model.scores(features, names[held]).argmax(axis=1) == truth))

    best, steps, temperature = max(
        (*_best_step(TextMap(x, y, names, kept, t, seed), accuracy), t) for t in TEMPERATURES
    )
    model = TextMap(x, y, names, np.arange(len(y)), temperature, seed)
    model.train(steps)
    return model, steps, best


def _best_step(model: TextMap, accuracy: Callable[[TextMap], float]) -> tuple[float, int]:
    """The best accuracy and the last step that had it. Training ends once it has stopped rising."""
    best, risen = (-1.0, 0), 0
    for step in range(CHECK_EVERY, MOST_STEPS + 1, CHECK_EVERY):
        model.train(CHECK_EVERY)
        if (value := accuracy(model)) > best[0]:
            risen = step
        best = max(best, (value, step))
        if step - risen >= PATIENCE:
            break
    return best
