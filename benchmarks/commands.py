"""Whole processes, from the shell's call to its prompt, beside the scripts that people write."""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import ood
from benchmarks.clock import OOD, header, process, report, timed
from benchmarks.inputs import enlarged, eurosat_features, real_files, sample

PEERS = Path(__file__).parent / "peers"


def episodes(scratch, rows, target):
    features, labels = enlarged(*eurosat_features(), rows)
    file, home = scratch / "features.npz", scratch / f"episodes{rows}"
    np.savez(file, features=features, labels=labels)
    ood.import_features(file, model="resnet50", dataset="big", workspace=home)
    job = ["--classifier", "proto", "--episodes", 600, "--workspace", home]
    ours, table = process(OOD, "probe", *job, repeats=5)
    twin, _ = timed(lambda: ood.probe(classifier="proto", episodes=600, workspace=home), 3)
    peer, accuracy = process(sys.executable, PEERS / "easyfsl_proto.py", file, repeats=2)
    shown = re.search(r"([\d.]+) ±", table)[1]
    note = f"Python {twin:.2f} s; accuracy {shown} and {float(accuracy):.2f} on other episodes"
    report(f"`probe` proto, {rows:,} x 2048", ours, peer, "EasyFSL", target, note)


def train_test(scratch):
    features, labels = eurosat_features("dino-small")
    held, home = np.arange(len(labels)) % 5 == 0, scratch / "train-test"
    for split, part, rows in (("train", ~held, 21_600), ("test", held, 5_400)):
        x, y = enlarged(features[part], labels[part], rows)
        np.savez(file := scratch / f"{split}.npz", features=x, labels=y)
        ood.import_features(file, model="m", dataset="d", split=split, workspace=home)
    sets = {"train": "d:train", "test": "d:test", "workspace": home}
    for name in ("svm", "lr", "knn"):
        job = [f"--{key}={value}" for key, value in sets.items()]
        ours, _ = process(OOD, "probe", "--classifier", name, *job, repeats=2)
        twin, result = timed(lambda name=name: ood.probe(classifier=name, **sets))
        peer, accuracy = process(sys.executable, PEERS / "sklearn_probe.py", name, scratch)
        note = f"Python {twin:.2f} s; accuracy {result.value:.2f} and {float(accuracy):.2f}"
        report(f"`probe` {name}, 21,600 + 5,400 x 384", ours, peer, "scikit-learn", None, note)


def start_up(scratch):
    floor, _ = process(sys.executable, "-c", "import numpy", repeats=10)

    def line(title, most, twin, *args):
        ours, _ = process(OOD, *args, repeats=5)
        verdict = "met" if ours <= most * floor else "MISSED"
        note = f"{ours / floor:.1f} times `import numpy`; at most {most}, {verdict}"
        report(title, ours, note=note + (f"; Python {timed(twin, 3)[0]:.3f} s" if twin else ""))

    line("`--help`", 3, None, "--help")
    line("`catalog`", 10, None, "catalog")
    home, many = scratch / "one", scratch / "many"
    data = sample(scratch / "data", real_files("eurosat/2750/*/*.jpg"), 300)
    store = ood.extract_features("resnet18", data, workspace=home)
    line("`ls`", 10, lambda: ood.list_stores(workspace=home), "ls", "--workspace", home)
    line(
        "`extract`, finished store of 300",
        15,
        lambda: ood.extract_features("resnet18", data, workspace=home),
        *("extract", "--model", "resnet18", "--dataset", data, "--workspace", home),
    )
    np.savez(scratch / "small.npz", features=store.features[..., :8], labels=store.labels)
    (many / "stores").mkdir(parents=True)
    for number in range(500):
        names = {"model": f"model{number % 20}", "dataset": f"dataset{number // 20}"}
        made = ood.import_features(scratch / "small.npz", **names, workspace=scratch / "next")
        made.path.rename(many / "stores" / made.path.name)
    line("`ls`, 500 stores", 10, lambda: ood.list_stores(workspace=many), "ls", "--workspace", many)
    one = {"model": "model3", "dataset": "dataset7", "workspace": many}
    job = [f"--{key}={value}" for key, value in one.items()]
    line("`probe` one of 500 stores", 15, lambda: ood.probe(**one), "probe", *job)


def listing(scratch):
    root, made = scratch / "files", 0
    for files in (100_000, 1_000_000):
        for number in range(made, made := files):
            if number % 1000 == 0:
                (folder := root / f"n{number // 1000:08}").mkdir(parents=True)
                (first := folder / "first.jpg").touch()
            else:
                (folder / f"{number * 7919 % 1_000_003}.jpg").hardlink_to(first)
        ours, _ = process(OOD, "extract", "--dry-run", "--dataset", root, repeats=2)
        twin, _ = timed(lambda: ood.check_data(root))
        script = "import sys, torchvision; torchvision.datasets.ImageFolder(sys.argv[1])"
        peer, _ = process(sys.executable, "-c", script, root, repeats=2)
        least, _ = process("find", root, "-name", "none", repeats=2)
        title, note = f"`extract --dry-run`, {files:,} files", f"Python {twin:.2f} s"
        report(title, ours, peer, "ImageFolder", None, note, least)


if __name__ == "__main__":
    header()
    with tempfile.TemporaryDirectory() as folder:
        episodes(Path(folder), 3_000, None)
        episodes(Path(folder), 27_000, 5)
        train_test(Path(folder))
        start_up(Path(folder))
        listing(Path(folder))
