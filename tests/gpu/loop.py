"""Extraction's own loop, from files to an array, for a machine without Zarr or a network."""

import numpy as np
import timm
import torch

from ood.datasets.load import load_dataset
from ood.extract.decode.prepare import Feed
from ood.extract.encoders.spec import Checkpoint, ModelSpec
from ood.extract.engine import Engine
from ood.extract.fill import Filler
from ood.extract.options import Running, Sampling
from ood.extract.plan import CHUNK_ROWS
from ood.extract.reading import Order
from ood.store.donors import Donors
from ood.store.header import Header
from ood.workspace import Workspace


class InMemory:
    """Stands for a `Target`, and for its draft."""

    open, path = True, None

    def __init__(self, engine, spec, samples, precision):
        self.spec, self.description, self.draft = spec, engine.describe(spec), self
        recipe = Sampling().recipe(self.description, samples.media)
        self.feed, self.donors = Feed.of(recipe), Donors(engine.workspace, [])
        shape = {"rows": len(samples.rows), "views": 1, "dim": self.description.dim}
        self.header = Header(
            **dict.fromkeys(["model", "model_id", "dataset", "split", "source"], "memory"),
            **{"made_with": {}, "absent": 0, "columns": [], **shape},
            recipe=recipe,
            precision=precision,
            chunk_rows=CHUNK_ROWS[samples.media],
        )
        self.features = np.empty(list(shape.values()), np.float32)

    def has(self, chunk):
        return False

    def write(self, chunk, features, digests, reasons):
        self.features[self.header.span(chunk)] = features


def random_weights(name, folder):
    """A checkpoint of a timm architecture, and the model that it holds."""
    torch.manual_seed(0)
    options = {"zero_init_last": False} if "resnet" in name else {}
    model = timm.create_model(name, num_classes=0, **options)
    with torch.no_grad():
        for _ in range(30 * ("resnet" in name)):  # BatchNorm's statistics keep float16 in range
            model(torch.randn(4, 3, 64, 64))
    torch.save(model.state_dict(), folder / "weights.pt")
    return ModelSpec(name, checkpoint=Checkpoint.at(folder / "weights.pt")), model.eval()


def encode(spec, folder, precision, **running):
    """(images, dim) for a folder of class folders, in the order of their paths."""
    [samples] = load_dataset(folder)
    with Engine(Workspace.at(folder.parent / "workspace"), Running(**running)) as engine:
        target = InMemory(engine, spec, samples, precision)
        chunks, stamps = range(target.header.chunks), np.zeros(len(samples.rows), np.uint64)
        order = Order({}, chunks, samples.root, samples.rows, stamps)
        Filler(engine, order, [target]).fill(lambda rows: None, lambda chunk: None)
    return target.features[:, 0]
