"""Small real files, and the command line, for tests."""

import json
from contextlib import redirect_stderr, redirect_stdout
from fractions import Fraction
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

import ood
from ood.cli import main

# Named here as well as in `tiny`, so that tests without an encoder do not import torch.
IMAGE, VIDEO = (f"{Path(__file__).with_name('tiny.py')}:{name}" for name in ("image", "video"))


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def cli(*args):
    """Run `ood` in this process. An exception that a user would see as a traceback propagates."""
    out, err = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(arg) for arg in args])
        except SystemExit as exit:
            return Run(exit.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def picture(seed, size=(40, 32), tint=0):
    """Smooth noise; pictures with the same `tint` share a colour."""
    noise = np.random.default_rng(seed).integers(0, 120, (4, 5, 3))
    colour = np.random.default_rng(tint).integers(0, 135, 3)
    return Image.fromarray((noise + colour).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def write_image(path, seed=0, size=(40, 32), tint=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(seed, size, tint).save(path)
    return path


def write_video(path, seed=0, frames=30, fps=10, size=(48, 32), tint=0):
    """A real video whose every frame differs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=Fraction(fps), options={"qmax": "2"})
        stream.codec_context.width, stream.codec_context.height = size
        for number in range(frames):
            frame = av.VideoFrame.from_image(picture([seed, number], size, tint))
            container.mux(stream.encode(frame.reformat(format="yuv420p", threads=1)))
        container.mux(stream.encode())
    return path


def class_folders(root, classes=3, each=4, seed=0, suffix=".png"):
    write = write_image if suffix in (".png", ".jpg") else write_video
    for code in range(classes):
        for number in range(each):
            unique = (seed * 1000 + code) * 10_000 + number
            write(root / f"class{code}" / f"{number:03}{suffix}", unique, tint=code)
    return root


def blobs(classes=6, each=30, dim=16, seed=0, spread=1.5, views=1):
    """Features (samples, views, dim) around centres that do not depend on `seed`, and labels."""
    centres = np.random.default_rng(99).normal(size=(classes, dim))
    codes = np.repeat(np.arange(classes), each)
    noise = np.random.default_rng(seed).normal(size=(len(codes), views, dim))
    features = (centres[codes, None] + spread * noise).astype(np.float32)
    return features, np.array([f"class{code}" for code in codes])


def imported(folder, features, labels, model="m", dataset="d", split="all", **columns):
    """A store in the test's workspace, made through an .npz file in `folder`."""
    file = folder / f"{model}-{dataset}-{split}.npz"
    np.savez(file, features=features, labels=labels, **columns)
    return ood.import_features(file, model=model, dataset=dataset, split=split)


def extract_job(data, workspace, shard=None):
    """The work of a child process, in chunks of four."""
    from ood.extract import plan

    plan.CHUNK_ROWS["image"] = 4
    ood.extract_features(IMAGE, data, precision="fp32", workspace=workspace, workers=1, shard=shard)
