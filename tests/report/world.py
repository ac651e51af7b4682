"""A workspace with a little of every kind of result, from synthetic features."""

import numpy as np

import ood
from ood.workspace import Workspace
from tests.support import blobs, imported

AWKWARD = ["<b>&_%$x$", "=1+1", "_under"]


def stores(folder, models, classes, each=12, dim=16):
    """Later models are noisier, and `far` is noisier than `d`."""
    for place, model in enumerate(models):
        for n, (dataset, split) in enumerate((("d", "train"), ("d", "test"), ("far", "all"))):
            spread = (0.7 + 0.1 * place) * (1.7 if dataset == "far" else 1)
            features, _ = blobs(len(classes), each, dim, seed=10 * place + n, spread=spread)
            ids = np.array([f"{dataset}{split}{row}" for row in range(len(features))])
            imported(folder, features, np.repeat(classes, each), model, dataset, split, ids=ids)


def shift(**options):
    return ood.probe(train="d:train", test=["d:test", "far"], **{"classifier": "proto"} | options)


def episodes(**options):
    usual = {"classifier": ["proto", "nn"], "shots": [1, 5], "ways": 3, "episodes": 40}
    return ood.probe(dataset="far", **usual | options)


def perturbed(records, perturbations):
    """Save copies of `records` as if their test stores were perturbed, and each level cost 3%."""
    for perturbation in perturbations:
        kind, level = perturbation.split(":")
        share = 1 - 0.03 * (112 / int(level) if kind == "resolution" else int(level))
        for record in records:
            copy = type(record).load(record.path)
            _ = copy.arrays
            test = copy.stores["test"]
            test["recipe"]["perturbation"] = perturbation
            test["revision"] = ood.digests.fingerprint([test["revision"], perturbation])
            role = {"role": "ood"} if "role" in copy.settings else {}
            copy.settings |= role
            copy.rows = [
                row | role | {"perturbation": perturbation, "value": row["value"] * share}
                for row in copy.rows
            ]
            copy.save(Workspace.at())


def open_set(unknown, classifier="mahalanobis"):
    options = {"open_set": True, "unknown": unknown, "classifier": classifier}
    return ood.probe(train="d:train", test="d:test", **options)
