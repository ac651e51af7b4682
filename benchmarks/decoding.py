"""Files to encoder inputs on one core, beside decord, Pillow and decoding alone.

`python -m benchmarks.decoding [GROUP ...]`; the groups are clips, augmented, large and images.
"""

import sys
from functools import partial

import av
import decord
import numpy as np
import torch
from PIL import Image
from threadpoolctl import threadpool_limits
from torchvision.transforms import v2

from benchmarks import large_files
from benchmarks.clock import Seconds, header, report, timed
from benchmarks.inputs import real_files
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
    """`peers` holds (name, function, target). The limit is decoding all of a file and no more."""
    alone = image_alone if feed is IMAGE else decode_alone
    calls = [partial(ours, feed), alone, *(peer for _, peer, _ in peers)]
    # The best time of each file, with the sides taking turns, resists a busy machine.
    seconds = [[timed(partial(call, file), repeats)[0] for call in calls] for file in files]
    own, least, *others = np.sum(seconds, axis=0)
    least = least if least < 2 * own else None  # a long video is mostly skipped
    own = Seconds(own, max((times[0].peak for times in seconds), key=float))
    for (name, _, target), other in zip(peers, others, strict=True):
        report(title, own, other, name, target, f"{len(files) / own:.1f} files a second", least)


def main(groups=("clips", "augmented", "large", "images")):
    ucf, kinetics = real_files("ucf101/UCF-101/*/*.avi")[::9], real_files("kinetics400/*/*.mp4")
    plain, scaling = ("decord+Pillow", decord_plain), ("decord scaling", decord_scaling, None)
    torch.set_num_threads(1)
    header()
    with threadpool_limits(1):
        if "clips" in groups:
            compare("5 clips, UCF101", ucf, CLIPS, [(*plain, 3), scaling])
            compare("5 clips, Kinetics", kinetics, CLIPS, [(*plain, None), scaling])
        if "augmented" in groups:
            peers = [("decord+torch", decord_augmented, None)]
            compare("10 augmented clips, UCF101", ucf[::2], AUGMENTED, peers, 1)
            compare("10 augmented clips, Kinetics", kinetics, AUGMENTED, peers, 1)
        if "large" in groups:
            peers = [(*plain, None), scaling]
            compare("5 clips, 10 s of 1080p", large_files.full_hd(), CLIPS, peers, 1)
            compare("5 clips, ten minutes of 256p", large_files.ten_minutes(), CLIPS, peers, 1)
        if "images" in groups:
            peers = [("torchvision", torchvision_image, None)]
            compare("256 px JPEGs", real_files("cropdiseases/*/*.JPG")[::6], IMAGE, peers)
            compare("1024 px grey PNGs", large_files.x_rays(), IMAGE, peers)
            compare("12-megapixel JPEGs", large_files.photos(), IMAGE, peers)


if __name__ == "__main__":
    main(*filter(None, [sys.argv[1:]]))
