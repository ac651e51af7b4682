"""Two results' predictions for the same samples, side by side."""

import numpy as np

from ood.errors import some
from ood.report.contests import Unmatched
from ood.results.record import Record

Decisions = tuple[np.ndarray, np.ndarray, np.ndarray]  # of one model, of the other, and the truth


def require_same_episodes(a: Record, b: Record) -> None:
    _require_ids(a, b)
    ours, theirs = a.arrays, b.arrays
    same = _alike("ids", a, b) or np.array_equal(np.sort(ours["ids"]), np.sort(theirs["ids"]))
    places = positions(b, ours["ids"]) if same else None
    for key in ("support", "query"):
        if places is None or not np.array_equal(places[ours[key]], theirs[key]):
            raise Unmatched("they met different episodes. Probe both in one command.")


def by_episode(a: Record, b: Record) -> Decisions:
    """Decisions are ways within an episode, so that kappa's chance level is the episode's."""
    require_same_episodes(a, b)
    ours, theirs = a.arrays, b.arrays

    def ways(arrays: dict[str, np.ndarray], key: str) -> np.ndarray:
        return (arrays[key][:, :, None] == arrays["episode_classes"][:, None]).argmax(2).ravel()

    return ways(ours, "predictions"), ways(theirs, "predictions"), ways(ours, "truth")


def shared_samples(a: Record, b: Record, first: Record) -> tuple[np.ndarray, Record]:
    """The ids in both, and the record that has their truth: `first`, if both are imported."""
    _require_ids(a, b)
    judge = next((record for record in (a, b, first) if "truth" in record.arrays), a)
    if _alike("ids", a, b, judge):
        return a.arrays["ids"], judge
    ids = np.intersect1d(np.intersect1d(a.arrays["ids"], b.arrays["ids"]), judge.arrays["ids"])
    if not len(ids):
        examples = [f"{record.arrays['ids'][0].item()!r}" for record in (a, b)]
        raise Unmatched(f"they share no sample ids; theirs look like {' and '.join(examples)}.")
    return ids, judge


def by_sample(a: Record, b: Record, ids: np.ndarray, judge: Record) -> Decisions:
    probed = "imported" not in (a.protocol, b.protocol) and a.arrays["predictions"].ndim == 1
    if probed and all(_alike(key, a, b) for key in ("ids", "classes", "truth")):
        return a.arrays["predictions"], b.arrays["predictions"], a.arrays["truth"]
    ours, theirs = (_named(record, "predictions", ids, judge) for record in (a, b))
    truth = _named(judge, "truth", ids, judge) if "truth" in judge.arrays else ours
    if "truth" in b.arrays and not np.array_equal(truth, _named(b, "truth", ids, judge)):
        raise Unmatched("their stores give the same samples different labels.")
    codes = np.unique([ours, theirs, truth], return_inverse=True)[1].reshape(3, -1)
    return codes[0], codes[1], codes[2]


def positions(record: Record, ids: np.ndarray) -> np.ndarray:
    if np.array_equal(record.arrays["ids"], ids):
        return np.arange(len(ids))
    order = np.argsort(record.arrays["ids"], kind="stable")
    return order[np.searchsorted(record.arrays["ids"], ids, sorter=order)]


def _alike(key: str, first: Record, *others: Record) -> bool:
    """As is usual, and spares the sorting of names."""
    return all(np.array_equal(first.arrays[key], other.arrays[key]) for other in others)


def _require_ids(*records: Record) -> None:
    if any(record.stores["test"].get("generated_ids") for record in records):
        raise Unmatched("their rows cannot be matched, as one was imported without `ids`.")


def _named(record: Record, key: str, ids: np.ndarray, judge: Record) -> np.ndarray:
    """For each id, the name of its class; for multi-label results, all its names in one text."""
    arrays = record.arrays
    values = arrays[key][positions(record, ids)]
    classes = arrays["classes"]
    if values.ndim == 2:
        return np.array(["|".join(classes[row]) for row in values])
    if record.protocol == "imported" and judge.protocol != "imported":
        known = set(judge.arrays["classes"].tolist())
        mapping = judge.stores["test"]["selection"].get("classes") or {}
        used = set(classes[np.unique(values)].tolist())
        if not used <= known and used <= mapping.keys():  # the dataset's own names
            return np.array([mapping.get(name, name) for name in classes.tolist()])[values]
        named = ["|".join(sorted(map(str.strip, name.split("|")))) for name in classes.tolist()]
        strangers = {part.strip() for name in used for part in name.split("|")} - known
        if strangers and not used <= known:
            raise Unmatched(
                f"the imported predictions {some(sorted(strangers), 4)} are not among the classes "
                f"({some(sorted(known), 4)}). Predictions are class names."
            )
        classes = classes if used <= known else np.array(named)
    return classes[values]
