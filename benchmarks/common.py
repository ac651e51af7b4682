"""What the benchmarks share: the clock, the report line and their input features."""

import os
import time
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("OOD_BENCH_CACHE", Path(__file__).parent / ".cache"))


def data_folder():
    if not os.environ.get("OOD_TEST_DATA"):
        raise SystemExit("Set OOD_TEST_DATA to the folder of real data (see docs/contributing.md).")
    return Path(os.environ["OOD_TEST_DATA"]).resolve()


def timed(call, repeats=1):
    """The best wall time of `repeats` calls, and the last call's value."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        value = call()
        best = min(best, time.perf_counter() - start)
    return best, value


def report(path, ours, peer, peer_name, target=None, note=""):
    """Print one row: both times in seconds, and their ratio beside its target."""
    ratio = peer / ours
    verdict = f"target {target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
    print(
        f"{path:<46} ood {ours:7.2f} s  {peer_name:>14} {peer:7.2f} s  {ratio:6.1f}x  "
        f"{verdict:<20}{note}",
        flush=True,
    )


def eurosat_features(model="resnet50"):
    """Real features and labels of the EuroSAT sample: resnet50 (2048-d) or dino-small (384-d)."""
    file = CACHE / f"eurosat-{model}.npz"
    if not file.exists():
        import ood

        store = ood.extract_features(
            model,
            "eurosat",
            root=data_folder() / "eurosat",
            transform="cdfsl" if model == "resnet50" else None,
            precision="fp32",
            workspace=CACHE / "workspace",
        )
        np.savez(file, features=store.features[:, 0], labels=store.labels)
    with np.load(file) as saved:
        return saved["features"], saved["labels"]


def enlarged(features, labels, rows, seed=0):
    """`rows` distinct rows, each a real one moved up to 30% of the way to another of its class."""
    rng = np.random.default_rng(seed)
    base = np.arange(rows) % len(features)
    other = np.empty_like(base)
    for name in np.unique(labels):
        wanted = labels[base] == name
        other[wanted] = rng.choice(np.flatnonzero(labels == name), wanted.sum())
    share = rng.uniform(0, 0.3, (rows, 1)).astype(np.float32)
    return features[base] * (1 - share) + features[other] * share, labels[base]


def sample(folder, pattern, count):
    """Links to `count` real files, evenly spaced; where there are fewer, they repeat."""
    files = sorted(data_folder().glob(pattern))
    for number, place in enumerate(np.linspace(0, len(files) - 1, count).astype(int)):
        link = folder / files[place].parent.name / f"{number:07}{files[place].suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(files[place])
    return folder
