"""Runs classifiers over episodes: in blocks that bound the memory, one block per thread."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ood.errors import OodError, unknown
from ood.probes.episodes import Episodes, whole_number
from ood.probes.episodes.randomness import mix
from ood.probes.fewshot.batch import Batch, Classifier
from ood.probes.fewshot.cosine import BD_CSPN, SIMPLESHOT
from ood.probes.fewshot.estimator import predict_with_estimator
from ood.probes.fewshot.information import TIM
from ood.probes.fewshot.laplacian import LAPLACIANSHOT
from ood.probes.fewshot.logistic import LR
from ood.probes.fewshot.nearest import CC, NN, PROTO
from ood.probes.fewshot.ovr import OVR
from ood.probes.fewshot.ridge import RIDGE
from ood.probes.fewshot.sgd import LC
from ood.probes.fewshot.svm import SVM
from ood.probes.fewshot.transport import PT_MAP

CLASSIFIERS: Mapping[str, Classifier] = {
    "proto": PROTO,
    "nn": NN,
    "cc": CC,
    "lr": LR,
    "svm-ovo": SVM,
    "svm-ovr": OVR,
    "lc": LC,
    "simpleshot": SIMPLESHOT,
    "ridge": RIDGE,
    "bd-cspn": BD_CSPN,
    "laplacianshot": LAPLACIANSHOT,
    "pt-map": PT_MAP,
    "tim": TIM,
}
MOST_TRANSDUCTIVE = 5_000  # queries in an episode

BATCH_BYTES = 6 << 20  # of gathered features, so that they stay in cache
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
        if is_transductive(name) and episodes.query.shape[1] > MOST_TRANSDUCTIVE:
            raise OodError(
                f"ways x queries is {episodes.query.shape[1]:,}, and the limit for {name} is "
                f"{MOST_TRANSDUCTIVE:,}. Ask for less."
            )

    # Queries are listed way by way. Classifiers get them in an order that says nothing of that.
    order = _blind_order(episodes.query)
    episodes = replace(episodes, query=np.take_along_axis(episodes.query, order, axis=1))
    built_in = _predict_built_in(features, episodes, names, seed) if names else {}
    answers = []
    for each in classifiers:
        answers.append(np.empty(order.shape, np.int32))
        if isinstance(each, str):
            shuffled = built_in[each]
        else:
            shuffled = predict_with_estimator(features, episodes, each, seed)
        np.put_along_axis(answers[-1], order, shuffled, axis=1)
    return answers


def is_transductive(classifier: Any) -> bool:
    """Whether a name in `CLASSIFIERS`, or an estimator, learns from the queries too."""
    return isinstance(classifier, str) and CLASSIFIERS[classifier].transductive


def _blind_order(query: np.ndarray) -> np.ndarray:
    """For each episode, a shuffle that depends only on which rows its queries are."""
    order = np.empty(query.shape, np.int32)
    for part in _pieces(range(len(query)), BATCH_BYTES // (8 * query.shape[1])):
        rows = query[part].astype(np.uint64)
        order[part] = np.argsort(mix(mix(rows.sum(axis=1, keepdims=True), 0), rows), axis=1)
    return order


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
    columns = n_rows if any(map(is_transductive, names)) else ways * shots
    feature_bytes, kernel_bytes = 4 * n_rows * features.shape[1], 4 * n_rows * columns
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
    room = BLOCK_BYTES
    if "lc" in names:  # its thousands of small steps cost the same for few episodes as for many
        room = max(room, min(5 * room, TOTAL_BYTES // threads // len(names)))
    block_size = max(1, room // (kernel_bytes + 400 * n_rows))  # with the solvers' arrays
    threads = max(1, min(threads, TOTAL_BYTES // (block_size * kernel_bytes + feature_bytes)))
    rounds = ceil(count / (block_size * threads))
    blocks = _pieces(range(count), ceil(count / (rounds * threads)))
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(predict_block, blocks))
    return predictions


def _pieces(numbers: range, size: int) -> list[range]:
    size = max(1, size)
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
