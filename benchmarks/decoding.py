"""Files to encoder inputs on one core, beside decord, Pillow and decoding alone.

`python -m benchmarks.decoding [GROUP ...]`; the groups are clips, augmented, large and images.
The large files are made from real ones, once.
"""

import sys
from functools import partial
from itertools import cycle, islice

import av
import decord
import numpy as np
import torch
from PIL import Image
from threadpoolctl import threadpool_limits
from torchvision.transforms import v2

from benchmarks.common import CACHE, data_folder, report, timed
from ood.datasets.samples import Sample
from ood.extract.decode.pixels import Geometry
from ood.extract.decode.prepare import Feed, Inputs, prepare
from ood.extract.decode.views import Views

PAPER = Geometry("short", (128, 128), (112, 112), "bilinear")
CLIPS = Feed(PAPER, Views(8, 16, 5), takes_clips=True)
AUGMENTED = Feed(PAPER, Views(8, 16, 10, augment=True), takes_clips=True)
IMAGE = Feed(Geometry("short", (256, 256), (224, 224), "bicubic"), Views(1, 1, 1), False)


def ours(feed, path):
    [inputs] = prepare(path, [(Sample(path.name, path.name, ()), feed)])
    assert isinstance(inputs, Inputs), inputs


def decord_clips(path, clips=5, **size):
    """One reader, and a read for each clip."""
    reader = decord.VideoReader(str(path), num_threads=1, **size)
    step = reader.get_avg_fps() / 8
    ticks = int(np.ceil(len(reader) / step))
    for first in np.linspace(0, max(ticks - 16, 0), clips).astype(int):
        yield reader.get_batch(((first + np.arange(16) % ticks) * step).astype(int)).asnumpy()


def decord_plain(path):
    """The paper's pixels: its Pillow resize and centre crop, on decord's frames."""
    transform = v2.Compose([v2.Resize(128), v2.CenterCrop(112)])
    return [np.stack([transform(Image.fromarray(f)) for f in clip]) for clip in decord_clips(path)]


def decord_scaling(path):
    """decord at its fastest: FFmpeg squashes each frame, which gives other pixels."""
    return list(decord_clips(path, width=112, height=112))


def decord_augmented(path):
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(112, (0.2, 0.766)),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.4, 0.4, 0.4, 0.2),
            v2.RandomGrayscale(0.2),
        ]
    )
    return [transform(torch.from_numpy(c).permute(0, 3, 1, 2)) for c in decord_clips(path, 10)]


def decode_alone(path):
    with av.open(str(path)) as container:
        stream = container.streams.best("video")
        stream.codec_context.thread_count = 1
        return sum(1 for _ in container.decode(stream))


def torchvision_image(path):
    transform = v2.Compose([v2.Resize(256, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224)])
    return np.asarray(transform(Image.open(path).convert("RGB")))


def image_alone(path):
    with Image.open(path) as picture:
        picture.load()


def compare(title, files, feed, peers, repeats=3):
    """`peers` holds (name, function, target)."""
    calls = [partial(ours, feed), *(peer for _, peer, _ in peers)]
    # The best time of each file, with the sides taking turns, resists a busy machine.
    seconds = [[timed(partial(call, file), repeats)[0] for call in calls] for file in files]
    own, *others = np.sum(seconds, axis=0)
    for (name, _, target), other in zip(peers, others, strict=True):
        report(title, own, other, name, target, f"{len(files) / own:.1f} files/s")


def made_video(name, source, size, seconds, copies):
    """H.264 with B-frames and a key frame every 5 s: `seconds` of footage, `copies` times over."""
    piece, path = CACHE / f"piece-{name}", CACHE / name
    if path.exists():
        return path
    with av.open(str(source)) as original, av.open(str(piece), "w") as out:
        stream = out.add_stream("libx264", rate=30, options={"preset": "veryfast", "g": "150"})
        stream.width, stream.height = size
        for number, frame in enumerate(islice(cycle(original.decode(video=0)), 30 * seconds)):
            scaled = av.VideoFrame.from_ndarray(frame.reformat(*size).to_ndarray(), "yuv420p")
            scaled.pts = number
            out.mux(stream.encode(scaled))
        out.mux(stream.encode())
    with av.open(str(path), "w") as out:
        for copy in range(copies):
            with av.open(str(piece)) as part:
                stream = stream if copy else out.add_stream_from_template(part.streams.video[0])
                for packet in filter(lambda packet: packet.size, part.demux()):
                    shift = round(copy * seconds / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    out.mux(packet)
    piece.unlink()
    return path


def made_image(name, source, size, mode):
    """A real picture, enlarged, with a sensor's grain so that it costs a real one's decoding."""
    if not (path := CACHE / name).exists():
        values = np.asarray(Image.open(source).convert(mode).resize(size))
        grain = np.random.default_rng(0).integers(-4, 5, values.shape, np.int16)
        Image.fromarray((values + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return path


def main(groups=("clips", "augmented", "large", "images")):
    data = data_folder()
    CACHE.mkdir(parents=True, exist_ok=True)
    ucf = sorted(data.glob("ucf101/UCF-101/*/*.avi"))[::9]
    kinetics = sorted(data.glob("kinetics400/*/*.mp4"))
    plain, scaling = ("decord+Pillow", decord_plain), ("decord scaling", decord_scaling, None)
    alone = ("decoding alone", decode_alone)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        if "clips" in groups:
            compare("5 clips, UCF101", ucf, CLIPS, [(*plain, 3), scaling, (*alone, None)])
            compare("5 clips, Kinetics", kinetics, CLIPS, [(*plain, None), scaling, (*alone, 0.83)])
        if "augmented" in groups:
            peers = [("decord+torch", decord_augmented, None)]
            compare("10 augmented clips, UCF101", ucf[::2], AUGMENTED, peers, 1)
            compare("10 augmented clips, Kinetics", kinetics, AUGMENTED, peers, 1)
        if "large" in groups:
            peers = [(*plain, None), scaling, (*alone, None)]
            full_hd = made_video("1080p.mp4", kinetics[0], (1920, 1080), 5, 2)
            compare("5 clips, 10 s of 1080p", [full_hd], CLIPS, peers, 1)
            long = made_video("ten-minutes.mp4", kinetics[0], (454, 256), 10, 60)
            compare("5 clips, ten minutes of 256p", [long], CLIPS, peers, 1)
        if "images" in groups:
            peers = [("torchvision", torchvision_image, None), (alone[0], image_alone, None)]
            leaves = sorted(data.glob("cropdiseases/*/*.JPG"))[::6]
            compare("256 px JPEGs", leaves, IMAGE, peers)
            grey = made_image("grey-1024.png", leaves[0], (1024, 1024), "L")
            compare("1024 px grey PNGs, as X-rays are", [grey] * 10, IMAGE, peers)
            photo = made_image("12-megapixels.jpg", leaves[0], (4000, 3000), "RGB")
            compare("12-megapixel JPEGs", [photo] * 2, IMAGE, peers)


if __name__ == "__main__":
    main(*filter(None, [sys.argv[1:]]))
