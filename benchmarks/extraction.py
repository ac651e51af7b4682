"""Files to a finished store, beside the loop that people write.

Both sides are timed in this process from the call to the file on disk, loading the model included.
Name cases to run only those: resnet50, vit, fp32, video, gpu. `--images N` sets the size.
To stand in for a processor without bfloat16, set ONEDNN_MAX_CPU_ISA=AVX2.
"""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import torch

import ood
from benchmarks.common import report, sample, timed
from benchmarks.peers import decord_loop, timm_loop
from ood.extract.encoders import run
from ood.presets import ALIASES

CASES = {  # model, media, options, target
    "resnet50": ("resnet50", "image", {"device": "cpu"}, 3),
    "vit": ("dino-small", "image", {"device": "cpu"}, 3),
    "fp32": ("dino-small", "image", {"device": "cpu", "precision": "fp32"}, 1),
    "video": ("dino-small", "video", {"device": "cpu"}, 3),
    "gpu": ("dino-small", "image", {"device": "cuda"}, 2),
}


def busy_share(extract):
    """Run `extract`; also give the share of time, first batch to last, that the lanes computed."""
    spans, forward = [], run.Encoder._forward

    def recorded(encoder, batch):
        start = time.perf_counter()
        features = forward(encoder, batch)
        spans.append((start, time.perf_counter(), threading.get_ident()))
        return features

    run.Encoder._forward = recorded
    try:
        store = extract()
    finally:
        run.Encoder._forward = forward
    starts, ends, lanes = np.array(spans).T
    return store, (ends - starts).sum() / len(set(lanes)) / (ends.max() - starts.min())


def measure(case, images, scratch):
    model, media, options, target = CASES[case]
    count = images if media == "image" else images // 15
    pattern = "eurosat/2750/*/*.jpg" if media == "image" else "ucf101/UCF-101/*/*.avi"
    folder, out = sample(scratch / "data", pattern, count), scratch / "peer.npy"
    workers = min(os.cpu_count(), 32)
    loop = timm_loop if media == "image" else decord_loop
    ours, (store, busy) = timed(
        lambda: busy_share(
            lambda: ood.extract_features(model, folder, workspace=scratch, **options)
        )
    )
    peer, _ = timed(lambda: loop.extract(ALIASES[model], folder, out, workers, options["device"]))
    expected = np.load(out).reshape(-1, store.dim)
    agreement = run.cosines(store.features.reshape(-1, store.dim), expected)
    report(
        f"extract {count} {media}s, {model}, {store.precision}",
        ours,
        peer,
        loop.__name__.rpartition(".")[2],
        1 if store.precision == "fp32" else target,
        f"encoder busy {busy:.0%}; "
        f"cosine median {np.median(agreement):.5f}, lowest {agreement.min():.5f}",
    )


def main(args=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--images", type=int, default=600)
    asked = parser.parse_args(args)
    for case in asked.cases or [one for one in CASES if one != "gpu" or torch.cuda.is_available()]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, asked.images, Path(scratch))


if __name__ == "__main__":
    main(None)
