"""Plain ways to make, read and prepare files, for the tests in this folder."""

from fractions import Fraction

import av
import numpy as np

from ood.datasets.samples import Sample
from ood.extract.decode.pixels import Geometry
from ood.extract.decode.prepare import Feed, Inputs, prepare
from ood.extract.decode.views import Views
from tests.support import picture


def feed(size=(32, 48), views=(8, 16, 5), **more):
    """With the file's own (height, width), inputs are its frames unchanged."""
    return Feed(Geometry("squash", size, size, "bilinear"), Views(*views), True, **more)


def sample(id="a", **more):
    return Sample(id, "a", (), **more)


def clips(path, feed, **more):
    """(clips, frames, height, width, 3)."""
    [inputs] = prepare(path, [(sample(**more), feed)])
    assert isinstance(inputs, Inputs), inputs
    return inputs.pixels[inputs.take[:, 0]]


def plain_frames(path):
    """Every frame in order, upright, and the average rate."""
    with av.open(str(path)) as container:
        stream = container.streams.best("video")
        stream.codec_context.thread_count = 1
        frames = [
            np.rot90(frame.to_ndarray(format="rgb24", threads=1), frame.rotation // 90)
            for frame in container.decode(stream)
        ]
        return frames, stream.average_rate


def numbers(clips, frames):
    """Which of the distinct `frames` each picture is."""
    known = {frame.tobytes(): number for number, frame in enumerate(frames)}
    assert len(known) == len(frames)
    return [[known[picture.tobytes()] for picture in clip] for clip in clips]


def encode(path, codec="libx264", options=None, stamps=range(90), muxing=None, turn=None):
    """A drifting 64 x 48 picture, so that frames depend on each other; `stamps` are in 1/30 s."""
    scene = np.asarray(picture(0, (64 + len(stamps), 48))) + np.random.default_rng(0).integers(
        0, 2, (48, 64 + len(stamps), 1), np.uint8
    )
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, rate=30, options=options)
        stream.codec_context.width, stream.codec_context.height = 64, 48
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for number, stamp in enumerate(stamps):
            pixels = np.ascontiguousarray(scene[:, number : number + 64])
            pixels[:8, :8] = number * 37 % 256
            frame = av.VideoFrame.from_ndarray(pixels).reformat(format="yuv420p", threads=1)
            frame.pts, frame.time_base = stamp, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
