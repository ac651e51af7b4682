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

from benchmarks.common import enlarged, eurosat_features, report, timed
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
    """The loop's time for all episodes, its predictions for those it ran, and its threads."""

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
    each, predictions = run(threads, int(np.clip(seconds / trials[threads], 2, EPISODES)))
    return each * EPISODES, predictions, threads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="time given to each loop")
    seconds = parser.parse_args().seconds

    features, labels = enlarged(*eurosat_features(), ROWS)
    ids = np.arange(ROWS).astype(str)
    for name in GRID + OTHERS:  # so that no trial pays for a first call's imports
        predict_in_a_loop(features, draw_episodes(ids, labels, None, episodes=1), name)
    print(f"{EPISODES} 5-way episodes on {ROWS:,} x {features.shape[1]} features")

    grid = loops = 0
    for shots in SHOTS:
        episodes = draw_episodes(ids, labels, None, shots=shots, episodes=EPISODES)
        took, together = timed(partial(predict_episodes, features, episodes, GRID))
        grid += took
        for name in GRID + OTHERS:
            alone = partial(predict_episodes, features, episodes, [name])
            ours, (predictions,) = timed(alone, repeats=3 if shots == 5 else 1)
            loop, expected, threads = time_loop(features, episodes, name, seconds)
            if name in GRID:
                np.testing.assert_array_equal(predictions, together[GRID.index(name)])
                loops += loop
            ran = len(expected)
            note = f"agree {np.mean(predictions[:ran] == expected):.2%}; loop: {threads} thread(s)"
            note += f", scaled from {ran} episodes" if ran < EPISODES else ""
            report(f"{name}, {shots}-shot", ours, loop, "loop", TARGETS.get((name, shots)), note)
    report("the first six at 5, 20 and 50 shots", grid, loops, "loops above", GRID_TARGET)


if __name__ == "__main__":
    main()
