"""k-means on a store's samples, with clusters matched to classes one to one."""

from typing import Any

import numpy as np

from ood.probes import metrics
from ood.probes.kmeans import kmeans, match_clusters
from ood.protocols.data import Data, Unsuited
from ood.results.record import Record


def evaluate(
    data: Data, context: dict[str, Any], *, restarts: int, seed: int, device: str
) -> Record:
    classes, truth = np.unique(data.single_labels("clustering"), return_inverse=True)
    if len(classes) < 2:
        raise Unsuited(f"{data.title}: it has one class, and clustering needs two or more.")
    features = data.read(average=True)
    clusters, inertia = kmeans(features, len(classes), restarts=restarts, seed=seed, device=device)
    settings = {"restarts": int(restarts), "seed": int(seed), **context}
    found = {"clusters": len(classes), "inertia": float(inertia)}
    figures = metrics.clustering(clusters, truth, data.group_codes(), seed=seed)
    arrays = {
        "ids": data.ids,
        "groups": data.groups,
        "classes": classes,
        "truth": truth.astype(np.int32),
        "clusters": clusters.astype(np.int32),
        "predictions": match_clusters(clusters, truth).astype(np.int32),
    }
    return Record(
        "clustering",
        {"classifier": "kmeans", **settings},
        {"test": data.provenance()},
        [data.row("kmeans", name, figure, **settings, **found) for name, figure in figures.items()],
        _arrays=arrays,
    )
