"""Large pictures and videos, made once from real small ones."""

from itertools import cycle, islice

import numpy as np
from PIL import Image

from benchmarks.inputs import CACHE, real_files


def x_rays():
    return [_image("x-rays", n, "png", (1024, 1024), "L") for n in range(8)]


def photos():
    return [_image("photos", n, "jpg", (4000, 3000), "RGB") for n in range(4)]


def full_hd():
    return [_video("1080p", n, (1920, 1080), 5, 2) for n in range(2)]


def ten_minutes():
    return [_video("ten-minutes", n, (454, 256), 10, 60) for n in range(2)]


def _place(kind, name):
    (CACHE / kind).mkdir(parents=True, exist_ok=True)
    return CACHE / kind / name


def _video(kind, number, size, seconds, copies):
    """H.264 with B-frames and a key frame every 5 s: `seconds` of footage, `copies` times over."""
    import av

    piece, path = _place(kind, "piece.mp4"), _place(kind, f"{number}.mp4")
    source = real_files("kinetics400/*/*.mp4")[number]
    if path.exists():
        return path
    with av.open(str(source)) as original, av.open(str(piece), "w") as out:
        stream = out.add_stream("libx264", rate=30, options={"preset": "veryfast", "g": "150"})
        stream.codec_context.width, stream.codec_context.height = size
        for place, frame in enumerate(islice(cycle(original.decode(video=0)), 30 * seconds)):
            scaled = av.VideoFrame.from_ndarray(frame.reformat(*size).to_ndarray(), "yuv420p")
            scaled.pts = place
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


def _image(kind, number, suffix, size, mode):
    """A real picture, enlarged, with a sensor's grain so that it costs a real one's decoding."""
    if not (path := _place(kind, f"{number}.{suffix}")).exists():
        source = real_files("cropdiseases/*/*.JPG")[10 * number]
        values = np.asarray(Image.open(source).convert(mode).resize(size))
        grain = np.random.default_rng(0).integers(-4, 5, values.shape, np.int16)
        Image.fromarray((values + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return path
