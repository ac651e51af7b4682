"""Every command and its Python twin, at a usual size and at ten times that size."""

import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

import ood
from benchmarks.clock import OOD, brief, header, process, row, timed
from benchmarks.inputs import enlarged, eurosat_features, real_files, sample

USUAL = 20_000  # training rows of 384 features, with a quarter as many test rows; or image files
TINY = f"{Path(__file__).parents[1] / 'tests/tiny.py'}:image"  # too small to matter
TRAIN = {"model": "a", "dataset": "d", "split": "train"}
SETS = {"train": "d:train", "test": "d:test"}
ONE = {"model": "a", **SETS}
STUDY = """encoders = [{ model = "a", stored = true }, { model = "b", stored = true }]
probes = [{ train = "d:train", test = "d:test", classifier = "proto" }]"""
IMAGES = {"model": TINY, "dataset": "../images", "workspace": "extracted"}

# Title; the command's words before its options; the twin, given those words; and the options.
JOBS = [
    ("`extract`", ["extract"], ood.extract_features, IMAGES),
    ("`extract`, finished", ["extract"], ood.extract_features, IMAGES),
    ("`import`", ["import", "../a-train.npz"], ood.import_features, TRAIN),
    ("`info`", ["info"], lambda **chosen: ood.open_store(**chosen).details(), TRAIN),
    ("`probe` episodes, lr", ["probe"], ood.probe, {**TRAIN, "classifier": "lr"}),
    ("`probe` proto, two encoders", ["probe"], ood.probe, {**SETS, "classifier": "proto"}),
    ("`probe` svm", ["probe"], ood.probe, {**ONE, "classifier": "svm"}),
    ("`probe` lr", ["probe"], ood.probe, {**ONE, "classifier": "lr"}),
    ("`probe` knn", ["probe"], ood.probe, {**ONE, "classifier": "knn"}),
    ("`probe` kmeans", ["probe"], ood.probe, {**TRAIN, "classifier": "kmeans"}),
    ("`probe --open-set`", ["probe"], ood.probe, {**ONE, "open_set": True, "unknown": "River"}),
    ("`compare`", ["compare"], ood.compare, {}),
    ("`compare` cka", ["compare", "--statistic=cka"], lambda _: ood.cka(), {}),
    ("`plot`", ["plot"], ood.plot, {**TRAIN, "out": "map.png"}),
    ("`report`", ["report"], ood.write_report, {"out": "report"}),
    ("`run`, finished but for its report", ["run", "study.toml"], ood.run_study, {}),
    ("`verify`", ["verify"], ood.verify, {}),
    ("`export` npz", ["export", "x.npz"], ood.export_features, TRAIN),
    ("`export` Parquet", ["export", "x.parquet"], ood.export_features, TRAIN),
    ("`push` to a zip", ["push", "x.zip"], ood.push, {}),
    ("`pull` from it", ["pull", "x.zip"], ood.pull, {"workspace": "theirs"}),
    ("`rm`", ["rm"], ood.remove_stores, {"model": "a", "yes": True}),
]


def prepare(folder, rows):
    """Two encoders' stores, but for the one that `import` adds, in `cli/` and in `python/`."""
    sample(folder / "images", real_files("eurosat/2750/*/*.jpg"), rows)
    for model, name in (("a", "dino-small"), ("b", "resnet50")):
        features, labels = eurosat_features(name)
        held = np.arange(len(labels)) % 5 == 0
        for split, part, count in (("train", ~held, rows), ("test", held, rows // 4)):
            x, y = enlarged(features[part, :384], labels[part], count)
            ids = [f"{split}{number}" for number in range(count)]
            np.savez(file := folder / f"{model}-{split}.npz", features=x, labels=y, ids=ids)
            if (chosen := {"model": model, "dataset": "d", "split": split}) != TRAIN:
                ood.import_features(file, **chosen, workspace=folder / "cli/ood-workspace")
    (folder / "cli/study.toml").write_text(STUDY)
    shutil.copytree(folder / "cli", folder / "python")


def flags(options):
    for key, value in options.items():
        yield f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")


def main():
    header(["Command", "CLI, s", "Peak, MB", "Python, s", "Ten times: CLI, s", "Peak, MB"])
    with tempfile.TemporaryDirectory() as name:
        usual, large = Path(name) / "usual", Path(name) / "large"
        prepare(usual, USUAL)
        prepare(large, 10 * USUAL)
        for title, words, twin, options in JOBS:
            costs = []
            for folder in (usual, large):
                with chdir(folder / "cli"):
                    seconds, _ = process(OOD, *words, *flags(options))
                costs.append([brief(seconds), seconds.peak])
            with chdir(usual / "python"):
                seconds, _ = timed(partial(twin, *words[1:], **options))
            row(title, *costs[0], brief(seconds), *costs[1])


if __name__ == "__main__":
    main()
