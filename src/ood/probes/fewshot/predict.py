"""Runs classifiers over episodes: in blocks that bound the memory, one block per thread."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ood.errors import OodError, unknown
from ood.probes.episodes import Episodes, whole_number
from ood.probes.fewshot.batch import Batch, Classifier
from ood.probes.fewshot.estimator import predict_with_estimator
from ood.probes.fewshot.logistic import LR
from ood.probes.fewshot.nearest import CC, NN, PROTO
from ood.probes.fewshot.sgd import LC
from ood.probes.fewshot.svm import SVM

CLASSIFIERS: Mapping[str, Classifier] = {
    "proto": PROTO,
    "nn": NN,
    "cc": CC,
    "lr": LR,
    "svm-ovo": SVM,
    "lc": LC,
}

BATCH_BYTES = 3 << 20  # of gathered features, so that they stay in cache
BLOCK_BYTES = 32 << 20  # of dot products that one thread solves together
TOTAL_BYTES = 1 << 30  # of dot products and gathered features in all threads


def predict_episodes(
    features: np.ndarray, episodes: Episodes, classifiers: Sequence[Any], *, seed: int = 10
) -> list[np.ndarray]:
    """For each classifier, the way that it gives each query: (episodes, ways * queries) int32.

    `features` holds raw rows, (samples, dim); only those that the episodes name are read.
    A classifier is a name in `CLASSIFIERS` or a scikit-learn classifier. `seed` decides the
    initial weights and batch order of `lc`, and any `random_state` that an estimator leaves unset.
    """
    features, seed = np.asarray(features), whole_number("seed", seed, 0)
    _check(features, episodes)
    if isinstance(classifiers, str):
        raise OodError(f"classifiers must be a list, such as [{classifiers!r}].")
    names = list(dict.fromkeys(name for name in classifiers if isinstance(name, str)))
    for name in names:
        if name not in CLASSIFIERS:
            raise unknown("few-shot classifier", name, CLASSIFIERS)

    built_in = _predict_built_in(features, episodes, names, seed) if names else {}
    return [
        built_in[each]
        if isinstance(each, str)
        else predict_with_estimator(features, episodes, each, seed)
        for each in classifiers
    ]


def _check(features: np.ndarray, episodes: Episodes) -> None:
    if features.ndim != 2 or not features.size or features.dtype.kind not in "fiub":
        raise OodError(
            f"Features must be numbers of shape (samples, dim), not {features.dtype} "
            f"of shape {features.shape}."
        )
    for rows in (episodes.support, episodes.query):
        if rows.min() < 0 or rows.max() >= len(features):
            raise OodError(
                f"The episodes name rows {rows.min()} to {rows.max()}, but the features have "
                f"{len(features)} rows. Draw the episodes from the same samples."
            )


def _predict_built_in(
    features: np.ndarray, episodes: Episodes, names: list[str], seed: int
) -> dict[str, np.ndarray]:
    count, ways, shots = episodes.support.shape
    n_rows = ways * shots + episodes.query.shape[1]
    feature_bytes, kernel_bytes = 4 * n_rows * features.shape[1], 4 * n_rows * ways * shots
    predictions = {name: np.empty(episodes.query.shape, np.int32) for name in names}

    def predict_block(block: range) -> None:
        batch = Batch(features, episodes, seed)
        measured: dict[str, list[tuple[np.ndarray, ...]]] = {name: [] for name in names}
        for numbers in _pieces(block, BATCH_BYTES // feature_bytes):
            batch.move_to(numbers)
            for name in names:
                measured[name].append(CLASSIFIERS[name].measure(batch))
        for name in names:
            arrays = [np.concatenate(parts) for parts in zip(*measured.pop(name), strict=True)]
            predictions[name][block.start : block.stop] = CLASSIFIERS[name].solve(ways, *arrays)

    # The matrices are too small for BLAS to share out, so its threads go to whole blocks instead.
    blas = ThreadpoolController().select(user_api="blas")
    threads = min((each["num_threads"] for each in blas.info()), default=os.cpu_count() or 1)
    block_size = max(1, BLOCK_BYTES // (kernel_bytes + 400 * n_rows))  # with the solvers' arrays
    threads = max(1, min(threads, TOTAL_BYTES // (block_size * kernel_bytes + feature_bytes)))
    rounds = ceil(count / (block_size * threads))
    blocks = _pieces(range(count), ceil(count / (rounds * threads)))
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(predict_block, blocks))
    return predictions


def _pieces(numbers: range, size: int) -> list[range]:
    size = max(1, size)
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
