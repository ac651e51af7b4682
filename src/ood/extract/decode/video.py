"""Video files: decoded in order, since seeking gives other frames in some common files."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from ood.extract.decode.pixels import Unreadable
from ood.extract.decode.views import Timeline

_TURNS = {
    1: Image.Transpose.ROTATE_90,
    2: Image.Transpose.ROTATE_180,
    3: Image.Transpose.ROTATE_270,
}
_SCALER = VideoReformatter()  # kept, because setting one up costs more than converting a frame


class Video:
    """A file's `timeline` comes from its packets, as headers miscount frames or give no count."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            self._tick = float(stream.time_base)
            self._period = 1 / float(stream.average_rate or stream.guessed_rate or 25)
            packets = [
                (p.pts, p.size) for p in container.demux(stream) if p.size and not p.is_discard
            ]
        # A one-byte packet stands in for a frame that an MPEG-4 encoder delayed (all of HMDB51).
        count = sum(size > 1 for _, size in packets)
        self.timeline = self._timeline([stamp for stamp, _ in packets], count)

    def decode(
        self, wanted: Collection[int], use: Callable[[int, Image.Image], None], to_end: bool
    ) -> bool:
        """Pass each wanted frame to `use`. False if the timeline proved wrong and was corrected."""
        last, stamps = max(wanted, default=0), []
        with self._open() as (container, stream):
            stream.codec_context.thread_count = 1
            for number, frame in enumerate(container.decode(stream)):
                if frame.is_corrupt:
                    raise Unreadable(f"the video is damaged at frame {number}")
                if number in wanted:
                    use(number, _picture(frame))
                if number == last and not to_end:
                    return True
                stamps.append(frame.pts)
        if len(stamps) == len(self.timeline.times):
            return True
        self.timeline = self._timeline(stamps, len(stamps))
        return False

    def _timeline(self, stamps: Sequence[int | None], count: int) -> Timeline:
        if not count:
            raise Unreadable("the video has no frames")
        if None in stamps or len(set(stamps)) < max(count, 2):
            return Timeline(np.arange(count) * self._period, count * self._period)
        ticks = np.sort(np.array(stamps))[:count]  # packets come in decoding order
        gap = np.median(np.diff(ticks)) if count > 1 else self._period / self._tick
        times = (ticks - ticks[0]) * self._tick
        slack = 0.99 * self._tick if gap > 10 else 1e-9
        return Timeline(times, float(times[-1] + gap * self._tick), slack)

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        # A playlist saved under a video's name must not make FFmpeg fetch what it lists.
        options = {"protocol_whitelist": "file"}
        with av.open(f"file:{self.path}", metadata_errors="ignore", options=options) as container:
            if (stream := container.streams.best("video")) is None:
                raise Unreadable("the file has no video stream")
            yield container, stream


def _picture(frame: av.VideoFrame) -> Image.Image:
    """The frame, upright. With a fourth byte a pixel, Pillow uses FFmpeg's buffer as it is."""
    plane = _SCALER.reformat(frame, format="rgb0", threads=1).planes[0]
    size = (frame.width, frame.height)
    picture = Image.frombuffer("RGBX", size, plane, "raw", "RGBX", plane.line_size, 1)  # type: ignore[arg-type]
    turn = _TURNS.get(round(frame.rotation / 90) % 4)
    return picture if turn is None else picture.transpose(turn)
