"""A t-SNE of one store, or of two in one map, kept as a result."""

from collections.abc import Sequence

import numpy as np

from ood.digests import number
from ood.errors import OodError
from ood.probes.episodes import whole_number
from ood.protocols.data import Data
from ood.protocols.pairing import space
from ood.results.record import Record
from ood.store.variants import differences

MOST_SAMPLES = 50_000
_COMPONENTS = 50
_THREADS_FROM = 5000


def unfitted(sets: Sequence[Data], *, samples: int, perplexity: float, seed: int) -> Record:
    """The record that `evaluate` fills. Its key finds a saved one."""
    if whole_number("samples", samples, 10) > MOST_SAMPLES:
        raise OodError(f"--samples is at most {MOST_SAMPLES:,}, not {samples:,}.")
    if not 1 <= perplexity <= 1000:
        raise OodError(f"--perplexity is between 1 and 1000, not {perplexity}.")
    first, last = sets[0].store.header, sets[-1].store.header
    if space(first) != space(last):
        raise OodError(
            f"{first.title} and {last.title} are in different feature spaces "
            f"({differences(first, last)}), so one map cannot hold both. Plot each alone."
        )
    settings = {
        "classifier": "tsne",
        "samples": int(samples),
        "perplexity": float(perplexity),
        "seed": whole_number("seed", seed, 0),
    }
    stores = {role: data.provenance() for role, data in zip(("test", "other"), sets, strict=False)}
    return Record("tsne", settings, stores, [])


def evaluate(sets: Sequence[Data], record: Record) -> Record:
    """Views are averaged, rows scaled to unit length, and reduced to 50 principal components."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import normalize
    from threadpoolctl import threadpool_limits

    seed, share = record.settings["seed"], record.settings["samples"] // len(sets)
    drawn = [_drawn(data, share, seed) for data in sets]
    features = normalize(np.concatenate([data.read(average=True) for data in drawn]))
    if len(features) < 5 or features.shape[1] < 2 or np.ptp(features, axis=0).max() < 1e-6:
        raise OodError(
            f"{sets[0].title} cannot be mapped: t-SNE needs five or more samples, of two or more "
            "dimensions, that are not all alike."
        )
    state = seed % (1 << 32)
    if min(features.shape) > _COMPONENTS:
        features = PCA(_COMPONENTS, random_state=state).fit_transform(features)
    perplexity = min(record.settings["perplexity"], (len(features) - 1) / 3)
    mapper = TSNE(perplexity=perplexity, max_iter=750, random_state=state)
    # Threads meet at every step, which on a busy machine costs a small map more than they save.
    with threadpool_limits(1 if len(features) < _THREADS_FROM else None):
        points = mapper.fit_transform(features)
    classes, truth = np.unique(np.concatenate([_labels(d) for d in drawn]), return_inverse=True)
    arrays = {
        "ids": np.concatenate([data.ids for data in drawn]),
        "classes": classes,
        "truth": truth.astype(np.int32),
        "domain": np.repeat(np.arange(len(drawn)), [len(data.ids) for data in drawn]),
        "points": points.astype(np.float32),
    }
    return Record("tsne", record.settings, record.stores, [], _arrays=arrays)


def _drawn(data: Data, count: int, seed: int) -> Data:
    """The draw follows from the ids, so every encoder's map shows the same samples."""
    lots = np.array([number(seed, id) for id in data.ids.tolist()], np.uint64)
    return data.without(lots.argsort().argsort() >= count, "not drawn")


def _labels(data: Data) -> np.ndarray:
    if not data.multi_label:
        return data.labels
    counts = (data.labels != "").sum(axis=1)
    return np.select([counts == 1, counts == 0], [data.labels[:, 0], "(no label)"], "(several)")
