"""Few-shot classifiers against per-episode loops: `python -m benchmarks.fewshot`.

Each loop runs with one thread or all of them, whichever is faster in a short trial, and for about
`--seconds`. Its time is then scaled to all episodes, and agreement is counted on those it ran.
"""

import argparse
import os
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.clock import Seconds, header, report, timed
from benchmarks.inputs import enlarged, eurosat_features, many_classes, widened
from benchmarks.limits import episode_limit
from ood.probes.episodes import draw_episodes
from ood.probes.fewshot import predict_episodes
from tests.references.fewshot import predict_in_a_loop

EPISODES, ROWS, SHOTS = 600, 27_000, (5, 20, 50)
GRID, OTHERS = ("proto", "nn", "cc", "lr", "svm-ovo", "lc"), ("ridge", "svm-ovr")
GRID_TARGET = 50
TARGETS = {
    ("lr", 5): 20,
    ("svm-ovo", 5): 8,
    ("lc", 5): 100,
    ("lr", 50): 6,
    ("svm-ovo", 50): 6,
    ("lc", 50): 50,
}


def time_loop(features, episodes, name, seconds):
    """The loop's time for all episodes, and its predictions for those it ran."""

    def run(threads, first):
        default = torch.get_num_threads()
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            took, predictions = timed(
                partial(predict_in_a_loop, features, episodes, name, first=first)
            )
        torch.set_num_threads(default)
        return took / first, predictions

    trials = {n: run(n, 1 if name in ("lc", "svm-ovr") else 10)[0] for n in {1, os.cpu_count()}}
    threads = min(trials, key=trials.get)
    each, predictions = run(
        threads, int(np.clip(seconds / trials[threads], 2, len(episodes.query)))
    )
    return each * len(episodes.query), predictions


def compare(title, features, episodes, name, seconds, target=None):
    """One row. Gives the loop's time and our predictions."""
    alone = partial(predict_episodes, features, episodes, [name])
    ours, (predictions,) = timed(alone)
    if ours < 2:
        ours, _ = timed(alone, 3)
    loop, expected = time_loop(features, episodes, name, seconds)
    note = f"{np.mean(predictions[: len(expected)] == expected):.2%} equal in {len(expected):,}"
    least = episode_limit(episodes, features.shape[1], name)
    report(f"{name}, {title}", ours, loop, "loop", target, f"{note} episodes", least)
    return loop, predictions


def drawn(labels, **shape):
    ids = np.arange(len(labels)).astype(str)
    return draw_episodes(ids, labels, None, **{"episodes": EPISODES, **shape})


def grid(seconds):
    features, labels = enlarged(*eurosat_features(), ROWS)
    total = loops = 0
    for shots in SHOTS:
        episodes = drawn(labels, shots=shots)
        took, together = timed(partial(predict_episodes, features, episodes, GRID))
        total += took
        for name in GRID + OTHERS:
            target = TARGETS.get((name, shots))
            loop, predictions = compare(f"{shots}-shot", features, episodes, name, seconds, target)
            if name in GRID:
                np.testing.assert_array_equal(predictions, together[GRID.index(name)])
                loops += loop
    total = Seconds(total, took.peak)
    report("the first six at 5, 20 and 50 shots", total, loops, "loops above", GRID_TARGET)


def shapes(seconds):
    """Each departs from 600 five-way five-shot episodes on the 3,000 real rows in one way."""
    features, labels = eurosat_features()
    for title, (x, y), shape in (
        ("1-shot", (features, labels), {"shots": 1}),
        ("20-way of 400 classes", many_classes(400, 24_000, 2048), {"ways": 20}),
        ("10,000 episodes", (features, labels), {"episodes": 10_000}),
        ("384 dimensions", eurosat_features("dino-small"), {}),
        ("4096 dimensions", (widened(features, 4096), labels), {}),
    ):
        episodes = drawn(y, **shape)
        for name in GRID:
            compare(title, x, episodes, name, seconds / 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="time given to each loop")
    parser.add_argument("--only", choices=["grid", "shapes"])
    asked = parser.parse_args()
    features, labels = eurosat_features()
    for name in GRID + OTHERS:  # so that no trial pays for a first call's imports
        predict_in_a_loop(features, drawn(labels, episodes=1), name)
    header()
    for part in (grid, shapes):
        if asked.only in (None, part.__name__):
            part(asked.seconds)


if __name__ == "__main__":
    main()
