"""The benchmarks' inputs: real files and features, and larger ones made from them."""

import os
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("OOD_BENCH_CACHE", Path(__file__).parent / ".cache"))


def data_folder():
    if not os.environ.get("OOD_TEST_DATA"):
        raise SystemExit("Set OOD_TEST_DATA to the folder of real data (see docs/contributing.md).")
    return Path(os.environ["OOD_TEST_DATA"]).resolve()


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


def widened(features, dim):
    """`dim` columns: the first ones, and beyond those the geometric means of random pairs."""
    pairs = np.random.default_rng(0).integers(features.shape[1], size=(2, dim))
    more = np.sqrt(np.abs(features[:, pairs[0]] * features[:, pairs[1]]))
    return np.ascontiguousarray(np.hstack([features, more])[:, :dim])


def many_classes(classes, rows, dim=768):
    """EuroSAT's ResNet50 features, with each class cut into several along its main direction.

    A row is its class's mean plus a random mix of three real deviations from any class's mean,
    so that the classes overlap.
    """
    features, names = eurosat_features()
    features, fine = widened(features, dim), np.empty(len(names), int)
    cuts = classes // 10
    for code, name in enumerate(np.unique(names)):
        own = np.flatnonzero(names == name)
        along = np.linalg.svd(features[own] - features[own].mean(0), full_matrices=False)[0][:, 0]
        fine[own[np.argsort(along)]] = cuts * code + cuts * np.arange(len(own)) // len(own)
    means = np.stack([features[fine == code].mean(0) for code in range(classes)])
    deviations, rng = features - means[fine], np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    x = means[y]
    for block in np.array_split(x, len(x) // 1000):
        mix = rng.normal(0, 1.2, (3, len(block), 1)).astype(np.float32)
        block += (mix * deviations[rng.integers(len(fine), size=mix.shape[:2])]).sum(0)
    return x, y


def real_files(pattern):
    return sorted(data_folder().glob(pattern))


def sample(folder, files, count):
    """Links to `count` of the files, evenly spaced; where there are fewer, they repeat."""
    for number, place in enumerate(np.linspace(0, len(files) - 1, count).astype(int)):
        link = folder / files[place].parent.name / f"{number:07}{files[place].suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(files[place])
    return folder
