"""SimpleShot and the transductive classifiers against EasyFSL: `python -m benchmarks.transductive`.

Both get the same episodes, settings and preprocessing. EasyFSL is called in a bare loop over a
tensor of features, which is quicker than its sampler and `DataLoader`, with the number of threads
that is fastest in a short trial. It runs for about `--seconds`; its time is then scaled to all
episodes, and both accuracies are those of the episodes that it ran.
"""

import argparse
import os
from functools import partial

import numpy as np
import torch
from easyfsl import methods
from torch.nn.functional import normalize

from benchmarks.clock import header, report, timed
from benchmarks.inputs import eurosat_features
from benchmarks.limits import episode_limit
from ood.probes.episodes import draw_episodes
from ood.probes.fewshot import information, laplacian, predict_episodes, transport

EPISODES, TARGET, MOST_GAP = 600, 5, 0.5


class PreparedPTMAP(methods.PTMAP):
    """EasyFSL's transform clips negative values and leaves out the paper's normalisation."""

    def compute_features(self, images):
        roots = normalize(images if images.min() < 0 else images.sqrt())
        return normalize(roots - roots.mean(0))


PEERS = {
    "simpleshot": methods.SimpleShot(feature_normalization=2),
    "bd-cspn": methods.BDCSPN(feature_normalization=2),
    "laplacianshot": methods.LaplacianShot(
        feature_normalization=2,
        inference_steps=laplacian.STEPS,
        knn=laplacian.NEIGHBOURS + 1,
        lambda_regularization=laplacian.STRENGTH,
    ),
    "pt-map": PreparedPTMAP(
        fine_tuning_steps=transport.STEPS,
        fine_tuning_lr=transport.RATE,
        lambda_regularization=transport.SHARPNESS,
    ),
    "tim": methods.TIM(
        feature_normalization=2,
        fine_tuning_steps=information.STEPS,
        fine_tuning_lr=information.RATE,
        cross_entropy_weight=information.SUPPORT_WEIGHT,
        conditional_entropy_weight=information.CONFIDENCE_WEIGHT,
        temperature=information.TEMPERATURE,
    ),
}


@torch.no_grad()
def easyfsl_predictions(features, episodes, name, first):
    _, ways, shots = episodes.support.shape
    model, labels = PEERS[name], torch.arange(ways).repeat_interleave(shots)
    features, predictions = torch.from_numpy(features), []
    for rows in zip(episodes.support[:first], episodes.query, strict=False):
        support, query = (features.index_select(0, torch.from_numpy(r.ravel())) for r in rows)
        if name == "laplacianshot":
            support, query = normalize(support), normalize(query)
            model.feature_centering = torch.cat([support, query]).mean(0)
        model.process_support_set(support, labels)
        predictions.append(model(query).argmax(dim=1).numpy())
    return np.array(predictions)


def time_easyfsl(features, episodes, name, seconds):
    """Its time for all episodes, and its predictions for those it ran."""

    def run(threads, first, repeats=1):
        torch.set_num_threads(threads)
        took, found = timed(partial(easyfsl_predictions, features, episodes, name, first), repeats)
        return took / first, found

    trial = int(np.clip(0.1 / run(1, 1, repeats=2)[0], 2, 100))
    trials = {n: run(n, trial, repeats=2)[0] for n in {1, 2, os.cpu_count()}}
    threads = min(trials, key=trials.get)
    fits = seconds / trials[threads]
    each, found = run(threads, int(np.clip(fits, 2, EPISODES)), 3 if fits > 3 * EPISODES else 1)
    return each * EPISODES, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="time given to each EasyFSL loop")
    parser.add_argument("--model", nargs="+", default=["resnet50", "dino-small"])
    parser.add_argument("--shots", nargs="+", type=int, default=[1, 5])
    parser.add_argument("--classifier", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--imbalance", type=float)
    args = parser.parse_args()

    header()
    for model in args.model:
        features, labels = eurosat_features(model)
        ids = np.arange(len(labels)).astype(str)
        for shots in args.shots:
            episodes = draw_episodes(
                ids, labels, None, shots=shots, episodes=EPISODES, imbalance=args.imbalance
            )
            for name in args.classifier:
                ours = partial(predict_episodes, features, episodes, [name])
                took, (found,) = timed(ours, repeats=1 if name == "tim" else 3)
                peer, expected = time_easyfsl(features, episodes, name, args.seconds)
                ran = len(expected)
                a, b = (100 * np.mean(p[:ran] == episodes.truth[:ran]) for p in (found, expected))
                note = f"accuracy {a:.2f} / {b:.2f}{'' if abs(a - b) <= MOST_GAP else ' APART'}, "
                note += f"agree {np.mean(found[:ran] == expected):.2%} on {ran} episodes"
                title = f"{name}, {shots}-shot, {features.shape[1]} dimensions"
                least = episode_limit(episodes, features.shape[1], name)
                report(title, took, peer, "EasyFSL", TARGET, note, least)


if __name__ == "__main__":
    main()
