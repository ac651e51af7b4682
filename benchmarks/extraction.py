"""Files to a finished store, beside the loop that people write.

Both sides run in this process, from the call to the file on disk, loading the model included.
Name cases to run only those. The first also runs as whole processes.
To stand in for a processor without bfloat16, set ONEDNN_MAX_CPU_ISA=AVX2.
"""

import os
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm

import ood
from benchmarks import large_files
from benchmarks.clock import OOD, header, process, report, timed
from benchmarks.inputs import real_files, sample
from benchmarks.limits import model_operations, product_rate
from benchmarks.peers import decord_loop, timm_loop
from ood.extract.encoders import run
from ood.presets import ALIASES

EUROSAT = partial(real_files, "eurosat/2750/*/*.jpg")
CASES = {  # what the files are, the files, how many, model, precision, target
    "few": ("EuroSAT images", EUROSAT, 50, "resnet50", "auto", None),
    "resnet50": ("EuroSAT images", EUROSAT, 1000, "resnet50", "auto", 3),
    "vit": ("EuroSAT images", EUROSAT, 1000, "dino-small", "auto", 3),
    "vit-base": ("EuroSAT images", EUROSAT, 300, "dino", "auto", 3),
    "fp32": ("EuroSAT images", EUROSAT, 300, "dino-small", "fp32", None),
    "x-rays": ("1024 px PNGs", large_files.x_rays, 300, "resnet50", "auto", None),
    "photos": ("12-megapixel JPEGs", large_files.photos, 100, "resnet50", "auto", None),
    "ucf": ("UCF101 videos", partial(real_files, "ucf101/*/*/*.avi"), 60, "dino-small", "auto", 3),
    "1080p": ("1080p videos", large_files.full_hd, 10, "dino-small", "auto", None),
    "long": ("ten-minute videos", large_files.ten_minutes, 16, "dino-small", "auto", None),
}
WORKERS = min(os.cpu_count(), 32)


@contextmanager
def batches():
    """Yields a list that gets the start, end, lane and size of every batch encoded."""
    spans, forward = [], run.Encoder._forward

    def recorded(encoder, batch):
        start = time.perf_counter()
        features = forward(encoder, batch)
        spans.append((start, time.perf_counter(), threading.get_ident(), len(batch)))
        return features

    with patch.object(run.Encoder, "_forward", recorded):
        yield spans


def measure(case, scratch):
    what, files, count, model, precision, target = CASES[case]
    folder, out = sample(scratch / "data", files(), count), scratch / "peer.npy"
    loop = decord_loop if "videos" in what else timm_loop
    peer_name = loop.__name__.rpartition(".")[2].replace("_", " ")
    timm.create_model(ALIASES[model], pretrained=True)  # so that neither side downloads it
    options = {"device": "cpu", "precision": precision, "workspace": scratch}
    with batches() as spans:
        ours, store = timed(lambda: ood.extract_features(model, folder, **options))
    peer, _ = timed(lambda: loop.extract(ALIASES[model], folder, out, WORKERS, "cpu"))
    starts, ends, lanes, sizes = np.array(spans).T
    busy = (ends - starts).sum() / len(set(lanes)) / (ends.max() - starts.min())
    agreement = run.cosines(*(x.reshape(-1, store.dim) for x in (store.features, np.load(out))))
    title = f"{count:,} {what}, {model}, {store.precision}"
    report(
        title,
        ours,
        peer,
        peer_name,
        None if store.precision == "fp32" else target,
        f"encoder busy {busy:.0%}; cosine {np.median(agreement):.5f}, least {agreement.min():.4f}",
        sizes.sum() * model_operations(ALIASES[model]) / product_rate(store.precision),
    )
    if case == "few":
        job = ["--model", model, "--dataset", folder, "--device", "cpu"]
        ours, _ = process(OOD, "extract", *job, "--workspace", scratch / "again")
        peer, _ = process(sys.executable, loop.__file__, ALIASES[model], folder, out, WORKERS)
        report("the same, whole process", ours, peer, peer_name)


if __name__ == "__main__":
    header()
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as temporary:
            measure(name, Path(temporary))
