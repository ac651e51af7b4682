"""Few-shot episodes on one store."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ood.errors import OodError
from ood.probes.episodes import Episodes, concentration, draw_episodes
from ood.probes.fewshot import CLASSIFIERS, is_transductive, predict_episodes
from ood.probes.overlap import Overlap
from ood.protocols.classifiers import Classifier, identity, resolve, weights_by_class
from ood.protocols.data import Arrays, Data, Unsuited
from ood.results.record import Record


def evaluate(
    data: Data,
    classifiers: Sequence[Classifier],
    context: dict[str, Any],
    *,
    ways: int,
    shots: Sequence[int],
    queries: int | None,
    episodes: int,
    seed: int,
    ignore_groups: bool,
    imbalance: float | None = None,
) -> list[Record]:
    """A record for each number of shots and each classifier, all on the same episodes."""
    classifiers = [resolve(one, CLASSIFIERS, "svm-ovo", "episodes") for one in classifiers]
    labels, groups = data.single_labels("an episode"), None if ignore_groups else data.groups
    if any(map(weights_by_class, classifiers)):
        raise OodError("Classes change from episode to episode, so class_weight cannot name them.")
    copies = _ungrouped_copies(data)
    uneven = {} if imbalance is None else {"imbalance": concentration(imbalance)}
    request = {"ways": ways, "queries": queries, "episodes": episodes, "seed": seed, **uneven}
    try:
        draws = [draw_episodes(data.ids, labels, groups, shots=count, **request) for count in shots]  # type: ignore[arg-type]
    except OodError as error:
        raise Unsuited(f"{data.title}: {error}") from None
    features = data.read(average=True)
    records = []
    for drawn in draws:
        settings = {
            "ways": int(ways),
            "shots": drawn.support.shape[2],
            "queries": int(drawn.queries),
            "episodes": int(episodes),
            "seed": int(seed),
            "ignore_groups": ignore_groups,
            **uneven,
            **context,
        }
        found = {"classes": len(drawn.class_names), "left_out": list(drawn.left_out)}
        found |= {"redrawn": drawn.redrawn, "copies": copies}
        if uneven:
            found["capped"] = drawn.capped
        shared = _episode_arrays(data, drawn)
        overlap, started = Overlap(shared), perf_counter()
        answers = predict_episodes(features, drawn, classifiers, seed=seed)
        speed = episodes / (perf_counter() - started)
        identities = [identity(classifier) for classifier in classifiers]
        for classifier, named, answer in zip(classifiers, identities, answers, strict=True):
            right = answer == drawn.truth
            accuracies = 100 * right.mean(axis=1)
            ci95 = 1.96 * accuracies.std() / np.sqrt(episodes) if episodes > 1 else np.nan
            figure = (accuracies.mean(), ci95)
            row = data.row(named["classifier"], "accuracy", figure, **settings, **found)
            width = 100 * overlap.mean(right).half_width
            row["ci95_data"] = width if np.isfinite(width) else None
            row["transductive"] = is_transductive(classifier)
            # Classifiers share their work, so the time is that of all of them together.
            row["episodes_per_second"] = speed
            row["timed_with"] = [other["classifier"] for other in identities if other != named]
            predictions = np.take_along_axis(drawn.classes, answer.astype(np.intp), axis=1)
            records.append(
                Record(
                    "episodes",
                    named | settings,
                    {"test": data.provenance()},
                    [row],
                    _arrays={**shared, "predictions": predictions},
                )
            )
    return records


def _ungrouped_copies(data: Data) -> int:
    """Samples that repeat or overlap another, and that no group keeps on its side."""
    if isinstance(data.store, Arrays):  # hashing every row would take longer than the probe
        return 0
    files, groups, (starts, ends) = data.files(), data.group_codes(), data.segments.T
    order = np.lexsort((groups, starts, files))
    a, b = order[:-1], order[1:]
    return int(np.sum((files[a] == files[b]) & (starts[b] < ends[a]) & (groups[a] != groups[b])))


def _episode_arrays(data: Data, drawn: Episodes) -> dict[str, np.ndarray]:
    """The samples that the episodes use, and the episodes as indices into them."""
    used = np.zeros(len(data.ids), bool)
    used[drawn.support], used[drawn.query] = True, True
    place = (np.cumsum(used) - 1).astype(np.int32)
    return {
        "ids": data.ids[used],
        "groups": data.groups[used],
        "classes": drawn.class_names,
        "episode_classes": drawn.classes,
        "support": place[drawn.support],
        "query": place[drawn.query],
        "truth": np.take_along_axis(drawn.classes, drawn.truth.astype(np.intp), axis=1),
    }
