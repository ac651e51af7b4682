"""Whole processes, from the shell's call to its prompt."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ood
from benchmarks.common import enlarged, eurosat_features, report, sample, timed

OOD = Path(sys.executable).with_name("ood")


def process(*command, repeats=5):
    """The best time of a command, and its output."""
    arguments = [str(part) for part in command]
    return timed(
        lambda: subprocess.run(arguments, check=True, capture_output=True, text=True).stdout,
        repeats,
    )


def start_up(name, most, floor, *args):
    seconds, _ = process(OOD, *args)
    verdict = "met" if seconds <= most * floor else "MISSED"
    print(
        f"{name:<46} ood {seconds:7.2f} s  "
        f"{seconds / floor:.1f}x import numpy; at most {most}x {verdict}"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        features, labels = enlarged(*eurosat_features(), 27_000)
        np.savez(scratch / "big.npz", features=features, labels=labels)
        home = ["--workspace", scratch / "one"]
        ood.import_features(scratch / "big.npz", model="resnet50", dataset="big", workspace=home[1])
        ours, rows = process(OOD, "probe", "--classifier", "proto", "--episodes", 600, *home)
        script = Path(__file__).parent / "peers" / "easyfsl_proto.py"
        peer, accuracy = process(sys.executable, script, scratch / "big.npz", repeats=2)
        shown = re.search(r"([\d.]+) ±", rows)[1]
        note = f"accuracy {shown} and {float(accuracy):.2f}, on different episodes"
        report("ood probe proto, 27,000 x 2048, whole process", ours, peer, "EasyFSL", 5, note)

        floor, _ = process(sys.executable, "-c", "import numpy", repeats=10)
        start_up("ood --help", 3, floor, "--help")
        start_up("ood ls", 10, floor, "ls", *home)
        data = sample(scratch / "data", "eurosat/2750/*/*.jpg", 300)
        ood.extract_features("resnet18", data, workspace=home[1])
        again = ["extract", "--model", "resnet18", "--dataset", data, *home]
        start_up("ood extract, finished store of 300", 15, floor, *again)

        np.savez(scratch / "small.npz", features=features[::1000, :8], labels=labels[::1000])
        (scratch / "many/stores").mkdir(parents=True)
        for number in range(500):
            names = {"model": f"model{number % 20}", "dataset": f"dataset{number // 20}"}
            made = ood.import_features(scratch / "small.npz", **names, workspace=scratch / "next")
            made.path.rename(scratch / "many/stores" / made.path.name)
        start_up("ood ls, 500 stores", 10, floor, "ls", "--workspace", scratch / "many")


if __name__ == "__main__":
    main()
