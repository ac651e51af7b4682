"""The input side alone, as a GPU needs it, beside a DataLoader with as many workers.

Neither side runs a model. Ours reads, hashes, decodes and stages uint8 batches, and leaves what
suits a device unsized; the DataLoader makes the float32 batches that a timm script would copy.
"""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import timm
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

from benchmarks.clock import header, report, timed
from benchmarks.inputs import real_files, sample
from ood.extract.encoders import devices, run
from tests.gpu.loop import encode, random_weights

WORKERS = min(os.cpu_count(), 32)


def measure(title, folder, count):
    spec, model = random_weights("resnet18.a1_in1k", folder.parent)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def peer():
        loader = torch.utils.data.DataLoader(
            ImageFolder(folder, transform), 256, num_workers=WORKERS
        )
        return sum(len(batch) for batch, _ in loader)

    with (
        patch.object(devices, "RESIZING", {"cpu"}),
        patch.object(run.Encoder, "_features", lambda _, x: torch.zeros(len(x.places), 512)),
    ):
        ours, _ = timed(lambda: encode(spec, folder, "fp32", device="cpu", batch_size=256))
    report(
        f"{count:,} {title}", ours, timed(peer)[0], "DataLoader", 2, f"{count / ours:,.0f} a second"
    )


def main():
    header()
    leaves = real_files("cropdiseases/*/*.JPG")
    with tempfile.TemporaryDirectory() as name:
        usual = [Path(name) / f"{number}.jpg" for number in range(len(leaves))]
        for number, (leaf, file) in enumerate(zip(leaves, usual, strict=True)):
            size = (500, 300 + number % 100)
            Image.open(leaf).resize(size if number % 4 else size[::-1]).save(file, quality=92)
        for title, files, count in (
            ("64 px JPEGs", real_files("eurosat/2750/*/*.jpg"), 30_000),
            ("256 px JPEGs", leaves, 10_000),
            ("JPEGs of mixed sizes near 500 px", usual, 10_000),
        ):
            measure(title, sample(Path(name) / title / "data", files, count), count)


if __name__ == "__main__":
    main()
