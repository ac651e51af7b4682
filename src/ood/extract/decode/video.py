"""Video files: decoded in order, since seeking gives other frames in some common files."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from ood.extract.decode.pixels import Unreadable
from ood.extract.decode.skipping import Packet, can_skip, restarts, skips
from ood.extract.decode.views import Timeline

Use = Callable[[int, Image.Image], None]

_TURNS: dict[tuple[int, ...], Image.Transpose] = {  # by the signs in a display matrix
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
_SMALL = 2**18  # pixels
_SCALER = VideoReformatter()  # kept, because setting one up costs more than converting a frame


class Video:
    """A file's `timeline` comes from its packets, as headers miscount frames or give no count."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._packets: list[Packet] = []
        with self._open() as (container, stream):
            codec, count = stream.codec_context, 0
            self._tick = float(stream.time_base)
            self._period = 1 / float(stream.average_rate or stream.guessed_rate or 25)
            for packet in _packets(container, stream):
                if packet.is_corrupt:
                    raise Unreadable(f"the video is damaged or cut short at frame {count}")
                shown = not packet.is_discard
                self._packets.append(Packet(packet.pts, shown, restarts(packet, codec)))
                # One byte stands in for a frame that an MPEG-4 encoder delayed (all of HMDB51).
                count += shown and packet.size > 1
            self._set_timeline([packet.stamp for packet in self._packets if packet.shown], count)
            self._check_whole(container, stream)
            self._skips = can_skip(self._packets, codec)

    def decode(self, wanted: Collection[int], use: Use) -> bool:
        """Pass each wanted frame to `use`. False if the timeline proved wrong and was corrected."""
        if self._skips:
            with suppress(Unreadable, av.FFmpegError):  # then decoding everything has the last word
                if self._decode_needed(wanted, use):
                    return True
        stamps = []
        with self._open() as (container, stream):
            for number, (stamp, show) in enumerate(_frames(container.decode(stream))):
                if number in wanted:
                    use(number, show())
                stamps.append(stamp)
        self._skips = False
        if len(stamps) == len(self.timeline.times):
            return True
        self._set_timeline(stamps, len(stamps))
        return False

    def _decode_needed(self, wanted: Collection[int], use: Use) -> bool:
        """False unless frames come out in the order of their stamps, the wanted ones among them."""
        stamps = sorted(packet.stamp for packet in self._packets if packet.shown)
        numbers = {stamps[number]: number for number in wanted}
        with self._open() as (container, stream):
            plan = skips(self._packets, numbers, stream.codec_context.name)
            last = -np.inf
            for stamp, show in _frames(_follow(plan, container, stream)):
                if stamp is None or stamp <= last:
                    return False
                if (last := stamp) in numbers:
                    use(numbers.pop(stamp), show())
        return not numbers

    def _set_timeline(self, stamps: Sequence[int | None], count: int) -> None:
        if not count:
            raise Unreadable("the video has no frames")
        if None in stamps or len(set(stamps)) < max(count, 2):
            self.timeline = Timeline(np.arange(count) * self._period, count * self._period)
            return
        ticks = np.sort(np.array(stamps))[:count]  # packets come in decoding order
        gap = np.median(np.diff(ticks)) if count > 1 else self._period / self._tick
        times = (ticks - ticks[0]) * self._tick
        slack = 0.99 * self._tick if gap > 10 else 1e-9
        self.timeline = Timeline(times, float(times[-1] + gap * self._tick), slack)

    def _check_whole(self, container: Any, stream: Any) -> None:
        """Edit lists lower the count of packets and a held frame adds time; a cut loses both."""
        ticks = stream.frames if container.format.name == "avi" else stream.duration or 0
        promised, found = ticks * self._tick, self.timeline.duration
        if len(self._packets) < 0.9 * stream.frames and found < 0.9 * promised:
            raise Unreadable(f"the video is cut short, at {found:.1f} s of {promised:.1f} s")

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        # A playlist saved under a video's name must not make FFmpeg fetch what it lists.
        options = {"protocol_whitelist": "file"}
        with av.open(f"file:{self.path}", options=options) as container:
            if (stream := container.streams.best("video")) is None:
                raise Unreadable("the file has no video stream")
            if stream.codec_context is None:
                raise Unreadable("FFmpeg has no decoder for this video")
            stream.codec_context.thread_count = 1
            yield container, stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size)


def _follow(plan: list[str], container: Any, stream: Any) -> Iterator[av.VideoFrame]:
    codec = stream.codec_context
    for skip, packet in zip(plan, _packets(container, stream), strict=False):
        codec.skip_frame = skip
        yield from codec.decode(packet)
    yield from codec.decode(None)


def _frames(frames: Iterable[Any]) -> Iterator[tuple[int | None, Callable[[], Image.Image]]]:
    """Each frame's stamp, and a call that gives its picture, turned as the first frame says."""
    for number, frame in enumerate(frames):
        if frame.is_corrupt:
            raise Unreadable(f"the video is damaged at frame {number}")
        if number == 0:
            turn = _turn(frame)
        yield frame.pts, partial(_picture, frame, turn)


def _turn(frame: Any) -> Image.Transpose | None:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    a, b, _, c, d = (int(value) for value in np.frombuffer(matrix, np.int32)[:5])
    nearest = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    return _TURNS.get(tuple(np.sign(nearest)))


def _picture(frame: av.VideoFrame, turn: Image.Transpose | None) -> Image.Image:
    """A large frame stays in FFmpeg's buffer. A small one repays a copy: RGB resizes faster."""
    plane = _SCALER.reformat(frame, format="rgb0", threads=1).planes[0]
    size, layout = (frame.width, frame.height), (plane, "raw", "RGBX", plane.line_size, 1)
    if frame.width * frame.height > _SMALL:
        picture = Image.frombuffer("RGBX", size, *layout)  # type: ignore[arg-type]
    else:
        picture = Image.frombytes("RGB", size, *layout)  # type: ignore[arg-type]
    return picture if turn is None else picture.transpose(turn)
