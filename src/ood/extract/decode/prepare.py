"""One file in, every encoder's inputs for each of its samples out, from a single decode."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from ood.datasets.samples import Sample
from ood.datasets.tree import media_of
from ood.digests import number
from ood.extract.decode.augment import Augment
from ood.extract.decode.images import read_image, read_packed
from ood.extract.decode.pixels import Geometry, Unreadable, as_array
from ood.extract.decode.temporal import reorder
from ood.extract.decode.views import STILL, Timeline, Views
from ood.perturbations import TEMPORAL

Render = Callable[[Image.Image], "np.ndarray | Input"]
Fault = tuple[str, int] | None  # a spatial perturbation, and the sample's seed for it
Shot = tuple[int, Fault, Render]  # a source frame, and how it becomes an input; each is made once

_MOST_WHOLE_BYTES = 64 << 20  # of one sample's pictures that go to the device unsized


@dataclass(frozen=True)
class Feed:
    """What one encoder needs of every sample."""

    geometry: Geometry
    views: Views
    takes_clips: bool
    seed: int = 0
    perturbation: str | None = None
    whole: bool = False  # the encoder's device can resize and crop

    @classmethod
    def of(cls, recipe: dict[str, Any]) -> Self:
        frames = recipe["encoder"].get("frames")
        views = Views(**{"fps": 1, "frames": frames or 1, "clips": 1, **recipe.get("views", {})})
        geometry, seed = Geometry.of(recipe["pixels"]), recipe.get("seed", 0)
        return cls(geometry, views, frames is not None, seed, recipe.get("perturbation"))


class Input(NamedTuple):
    """One picture or clip for an encoder. If it is `whole`, it is yet to be resized and cropped."""

    pixels: np.ndarray
    whole: bool = False


class Inputs(NamedTuple):
    """A sample's features are `encoder(each())[take].mean(axis=1)`."""

    pixels: np.ndarray  # uint8 (inputs, height, width, 3), or (inputs, frames, height, width, 3)
    take: np.ndarray  # (views, inputs averaged into each)
    whole: bool = False

    def each(self) -> list[Input]:
        return [Input(pixels, self.whole) for pixels in self.pixels]


Request = tuple[Sample, Feed]


@dataclass(frozen=True)
class _WholeIfSmall:
    """Leaves to the device the pictures that suit it, of a sample that has `count` of them."""

    geometry: Geometry
    count: int

    def __call__(self, picture: Image.Image) -> Input:
        few = 3 * picture.height * picture.width * self.count <= _MOST_WHOLE_BYTES
        if few and self.geometry.suits_a_device(picture.height, picture.width):
            return Input(as_array(picture), whole=True)
        return Input(self.geometry(picture))


def prepare(path: Path, requests: Sequence[Request]) -> list[Inputs | str]:
    """The inputs for each request, or the reason that there are none."""
    try:
        return _prepare(path, requests)
    except ImportError:
        raise
    except Exception as error:  # decoders raise nearly anything on a damaged file
        text = getattr(error, "strerror", None) or str(error)
        reason = text if isinstance(error, Unreadable) else f"{type(error).__name__}: {text}"
        return [reason.replace(str(path), path.name)[:300]] * len(requests)


def _prepare(path: Path, requests: Sequence[Request]) -> list[Inputs | str]:
    if requests[0][0].position is not None:
        return [_packed(path, request) for request in requests]
    if media_of(path.name) != "video":
        sheet = _Sheet(STILL, [(s._replace(start=None, end=None), feed) for s, feed in requests])
        sheet.expose(0, read_image(path))
        return sheet.develop()

    from ood.extract.decode.video import Video

    video = Video(path)
    for _ in range(2):
        sheet = _Sheet(video.timeline, requests)
        if not sheet.wanted or video.decode(sheet.wanted, sheet.expose):
            return sheet.develop()
    raise Unreadable("the video gives different frames each time it is read")


def _packed(path: Path, request: Request) -> Inputs | str:
    sheet = _Sheet(STILL, [request])
    try:
        sheet.expose(0, read_packed(path, request[0].position or 0))
    except Unreadable as error:
        return str(error)
    return sheet.develop()[0]


class _Sheet:
    """The shots that some requests need of one file, filled in as its frames go by."""

    def __init__(self, timeline: Timeline, requests: Sequence[Request]) -> None:
        self.wanted: dict[int, dict[Fault, set[Render]]] = defaultdict(lambda: defaultdict(set))
        self._made: dict[Shot, Input] = {}
        self._plans: list[tuple[Feed, list[tuple[Shot, ...]]] | str] = []
        for sample, feed in requests:
            try:
                clips = _clips(timeline, sample, feed)
            except Unreadable as error:
                self._plans.append(str(error))
                continue
            self._plans.append((feed, clips))
            for clip in clips:
                for frame, fault, render in clip:
                    self.wanted[frame][fault].add(render)

    def expose(self, frame: int, picture: Image.Image) -> None:
        for fault, renders in self.wanted[frame].items():
            seen = picture
            if fault:
                from ood.extract.decode.spatial import corrupt

                seen = corrupt(*fault, frame, picture)
            for render in renders:
                made = render(seen)
                self._made[frame, fault, render] = made if isinstance(made, Input) else Input(made)

    def develop(self) -> list[Inputs | str]:
        return [plan if isinstance(plan, str) else self._inputs(*plan) for plan in self._plans]

    def _inputs(self, feed: Feed, clips: list[tuple[Shot, ...]]) -> Inputs:
        views = [[clip] if feed.takes_clips else [(shot,) for shot in clip] for clip in clips]
        places: dict[tuple[Shot, ...], int] = {}
        take = [[places.setdefault(unit, len(places)) for unit in view] for view in views]
        made = [self._made[shot] for unit in places for shot in unit]
        if len({(one.pixels.shape, one.whole) for one in made}) > 1:  # the video changes size
            made = [
                Input(feed.geometry(Image.fromarray(one.pixels))) if one.whole else one
                for one in made
            ]
        pixels = np.stack([one.pixels for one in made])
        if feed.takes_clips:
            pixels = pixels.reshape(len(places), -1, *pixels.shape[1:])
        return Inputs(pixels, np.array(take), made[0].whole)


def _clips(timeline: Timeline, sample: Sample, feed: Feed) -> list[tuple[Shot, ...]]:
    views = feed.views
    renders: list[Render] = [feed.geometry] * views.clips
    if feed.whole and sample.start is None and sample.end is None:  # segments come in hundreds
        renders = [_WholeIfSmall(feed.geometry, views.clips * views.frames)] * views.clips
    draws = None
    if views.augment:
        seeds = [number(feed.seed, sample.id, view) for view in range(views.clips)]
        renders = [Augment(seed, feed.geometry.size) for seed in seeds]
        draws = np.array([number(seed, "start") >> 11 for seed in seeds]) / 2**53
    fault, order = None, None
    if name := feed.perturbation:
        kind = name.partition(":")[0]
        seed = number(feed.seed, sample.id, kind)
        if kind in TEMPORAL:
            order = partial(reorder, name, seed)
        else:
            fault = (name, seed)
    frames = [[0] * views.frames] * views.clips
    if timeline is not STILL:
        frames = views.frame_numbers(timeline, sample.start, sample.end, draws, order).tolist()
    return [
        tuple((frame, fault, render) for frame in clip)
        for clip, render in zip(frames, renders, strict=True)
    ]
