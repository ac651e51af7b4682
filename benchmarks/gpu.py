"""Extraction on a GPU, beside timm + DataLoader + autocast with as many workers: `make bench-gpu`.

It needs neither Zarr, PyAV, Polars, a network nor real data: the weights are random, the JPEGs are
made here, and features end in memory on both sides. `--device cpu` runs the same code anywhere.
The last rows decode the files with torchvision on the device, which `ood` does not do.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.io import ImageReadMode, decode_jpeg, read_file

from benchmarks.clock import header, report, timed
from benchmarks.inputs import sample
from benchmarks.limits import model_operations, product_rate
from benchmarks.peers import timm_loop
from ood.extract.encoders import devices, run
from tests.gpu.loop import encode, random_weights

MODELS = ("resnet50.tv_in1k", "vit_small_patch16_224.dino", "vit_base_patch16_224.dino")
SIZES = {"64 px": [(64, 64)], "mixed 500 px": [(500, 375), (500, 333), (375, 500), (500, None)]}


def jpegs(folder, sizes):
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(256):
        width, height = sizes[number % len(sizes)]
        scene = Image.fromarray(rng.integers(0, 240, (12, 16, 3), np.uint8))
        values = np.asarray(scene.resize((width, height or 250 + number)))
        grainy = np.minimum(values, 240) + rng.integers(0, 16, values.shape, np.uint8)
        Image.fromarray(grainy).save(folder / f"{number}.jpg", quality=92)
    return sorted(folder.iterdir())


def extraction(title, name, folder, asked):
    spec, _ = random_weights(name, folder.parent)
    precision = run.reduced_precision(torch.device(asked.device)) or "fp32"

    def peer():
        model = timm.create_model(name, num_classes=0, checkpoint_path=spec.checkpoint.path)
        return timm_loop.encode(model, folder, asked.workers, asked.device)

    ours = partial(encode, spec, folder, precision, device=asked.device, workers=asked.workers)
    (took, found), (theirs, expected) = timed(ours, 2), timed(peer, 2)  # the first starts CUDA
    agreement = run.cosines(found, expected)
    note = f"{len(found) / took:,.0f} a second; cosine at least {agreement.min():.4f}"
    least = len(found) * model_operations(name) / product_rate(precision, asked.device)
    report(f"{title}, {name}, {precision}", took, theirs, "timm loop", 2, note, least)


def decoding(title, files, asked):
    data = [read_file(str(file)) for file in files]
    decode = partial(decode_jpeg, data, ImageReadMode.RGB, asked.device)
    took, _ = timed(lambda: decode()[-1].sum().item(), 3)
    one_core, expected = timed(lambda: [np.asarray(Image.open(file)) for file in files], 3)
    pairs = zip(decode(), expected, strict=True)
    gap = max(np.abs(a.movedim(0, -1).int().cpu().numpy() - b).max() for a, b in pairs)
    peer, note = f"Pillow / {asked.workers} workers", f"pixels differ by up to {gap}"
    report(f"{title}, 256 decoded on the device", took, one_core / asked.workers, peer, note=note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=min(os.cpu_count(), 32))
    asked = parser.parse_args()
    if asked.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; try --device cpu --images 64")
    header()
    with tempfile.TemporaryDirectory() as name, patch.object(devices, "RESIZING", {asked.device}):
        made = {title: jpegs(Path(name) / title, sizes) for title, sizes in SIZES.items()}
        for title, files in made.items():
            folder = sample(Path(name) / f"{title} links", files, asked.images)
            for model in MODELS:
                extraction(title, model, folder, asked)
        for title, files in made.items():
            decoding(title, files, asked)


if __name__ == "__main__":
    main()
