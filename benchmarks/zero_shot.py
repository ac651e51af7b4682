"""Time and memory of `ood probe --zero-shot` at Kinetics400's size, on made-up features.

Features are noisy linear images of their classes' word vectors. The whole command is timed in a
process of its own.
"""

import json

import numpy as np

import ood
from benchmarks.clock import OOD, header, process, report
from benchmarks.inputs import CACHE

SEEN, UNSEEN, DIM, WORD_DIM = 400, 31, 768, 300
SETS = {("seen", "train"): 240_000, ("seen", "val"): 20_000, ("unseen", "all"): 4_000}
HOME = CACHE / "zero-shot"


def prepare():
    rng = np.random.default_rng(0)
    words = rng.normal(size=(SEEN + UNSEEN, 40)) @ rng.normal(size=(40, WORD_DIM))
    words /= np.linalg.norm(words, axis=1, keepdims=True)
    centres = (words @ rng.normal(size=(WORD_DIM, DIM))).astype(np.float32)
    names = np.array([f"word{code}" for code in range(len(words))])
    HOME.mkdir(parents=True, exist_ok=True)
    for (dataset, split), rows in SETS.items():
        codes = np.arange(rows) % SEEN if dataset == "seen" else SEEN + np.arange(rows) % UNSEEN
        features = 8 * rng.standard_normal((rows, DIM), np.float32) + centres[codes]
        np.savez(file := HOME / "features.npz", features=features, labels=names[codes])
        ood.import_features(file, model="made-up", dataset=dataset, split=split, workspace=HOME)
        file.unlink()
    lines = [" ".join([name, *map(str, word)]) for name, word in zip(names, words, strict=True)]
    (HOME / "words.txt").write_text("\n".join([f"{len(words)} {WORD_DIM}", *lines, ""]))


def main():
    if not (HOME / "words.txt").exists():
        prepare()
    sets = ["--train", "seen:train", "--test", "seen:val", "--test", "unseen"]
    options = ["--text-encoder", HOME / "words.txt", "--json", "--workspace", HOME]
    seconds, rows = process(OOD, "probe", "--zero-shot", *sets, *options)
    seen, unseen = (row for row in json.loads(rows) if row["metric"] == "accuracy")
    note = f"seen {seen['value']:.1f}%, unseen {unseen['value']:.1f}% (chance {100 / UNSEEN:.1f}%)"
    header()
    report(f"zero-shot, {seen['train_samples']:,} x {DIM}, {SEEN} classes", seconds, note=note)


if __name__ == "__main__":
    main()
