"""Which frames make up each clip of a video."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ood.errors import OodError
from ood.extract.decode.pixels import Unreadable

MOST_FRAMES = 4096  # of one sample, over all of its clips


@dataclass(frozen=True)
class Timeline:
    """When each frame appears, in seconds from the first."""

    times: np.ndarray
    duration: float
    slack: float = 1e-9  # how far the container may have rounded a time

    def frames_at(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.times, times + self.slack, side="right") - 1


STILL = Timeline(np.zeros(1), 1e-6)


@dataclass(frozen=True)
class Views:
    """`clips` clips of `frames` frames at `fps`: evenly spaced, or random and augmented."""

    fps: float
    frames: int
    clips: int
    augment: bool = False

    def __post_init__(self) -> None:
        if self.frames < 1 or not 1 <= self.clips <= 1000 or not 0 < self.fps <= 1000:
            raise OodError("--frames must be positive; --fps and --clips too, and at most 1000.")
        if self.frames * self.clips > MOST_FRAMES:
            raise OodError(f"--frames times --clips can be at most {MOST_FRAMES}.")

    def frame_numbers(
        self,
        timeline: Timeline,
        start: float | None = None,
        end: float | None = None,
        draws: np.ndarray | None = None,
        reorder: Callable[[int], np.ndarray] | None = None,
    ) -> np.ndarray:
        """(clips, frames) source frames. `draws` in [0, 1) place each clip at random.

        `reorder` turns the segment's count of frames into the frames to show in their places.
        """
        start, end = start or 0.0, min(math.inf if end is None else end, timeline.duration)
        if start >= end:
            raise Unreadable(f"the segment starts at {start:g} s and the video ends at {end:.2f} s")
        if reorder:
            first = int(timeline.frames_at(np.array(start)))
            count = max(1, int(np.searchsorted(timeline.times, end - timeline.slack)) - first)
            shown = first + reorder(count)
            end = timeline.times[first + len(shown)] if len(shown) < count else end
            places = self.frame_numbers(timeline, start, end, draws) - first
            return shown.take(places, mode="clip")
        ticks = max(1, math.ceil((end - start - timeline.slack) * self.fps))
        steps = np.arange(self.frames) % ticks  # a short video loops
        if draws is None:
            firsts = np.linspace(0, max(ticks - self.frames, 0), self.clips).astype(int)
        else:
            firsts = draws * max((end - start) * self.fps - self.frames, 0)
        return timeline.frames_at(start + (firsts[:, None] + steps) / self.fps)
