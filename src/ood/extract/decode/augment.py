"""The video paper's training augmentation: one draw for all the frames of a clip."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

_AREA = (0.2, 0.766)
_ASPECT = (3 / 4, 4 / 3)
_STRENGTH = 0.4  # of brightness, contrast and saturation
_HUE = 0.2
_GREY = 0.2
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_PRIMARIES = np.array([[0], [1 / 3], [2 / 3]], np.float32)  # their hues, in turns


class Draw(NamedTuple):
    box: tuple[int, int, int, int]  # left, top, right, bottom
    flip: bool
    jitter: list[tuple[str, float]]  # in order; a factor, or turns of hue
    grey: bool


@dataclass(frozen=True)
class Augment:
    """A resized crop, a flip, colour jitter in random order, and sometimes grey."""

    seed: int
    size: tuple[int, int]

    def draw(self, width: int, height: int) -> Draw:
        """Uses only `Random.random`: the one stream that Python keeps the same in every version."""
        rng = random.Random(self.seed)
        flip, grey = rng.random() < 0.5, rng.random() < _GREY
        steps = ("brightness", "contrast", "saturation")
        jitter = [(step, 1 + _STRENGTH * (2 * rng.random() - 1)) for step in steps]
        jitter.append(("hue", _HUE * (2 * rng.random() - 1)))
        jitter.sort(key=lambda _: rng.random())
        return Draw(_crop_box(rng, width, height), flip, jitter, grey)

    def __call__(self, picture: Image.Image) -> np.ndarray:
        draw = self.draw(*picture.size)
        crop = picture.crop(draw.box).resize(self.size[::-1], Image.Resampling.BILINEAR)
        if draw.flip:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        # A row of floats for each colour: several times faster than Pillow's colour operations.
        pixels = np.asarray(crop).reshape(math.prod(self.size), -1)
        colours = np.empty((3, len(pixels)), np.float32)
        colours[:] = pixels.T[:3]
        for step, amount in draw.jitter:
            colours = _jitter(colours, step, amount)
        if draw.grey:
            colours[:] = _LUMA @ colours
        return np.stack(list(np.rint(colours).astype(np.uint8)), axis=1).reshape(*self.size, 3)


def _crop_box(rng: random.Random, width: int, height: int) -> tuple[int, int, int, int]:
    for _ in range(10):
        area = width * height * (_AREA[0] + (_AREA[1] - _AREA[0]) * rng.random())
        aspect = _ASPECT[0] * (_ASPECT[1] / _ASPECT[0]) ** rng.random()
        wide, high = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < wide <= width and 0 < high <= height:
            left = int(rng.random() * (width - wide + 1))
            top = int(rng.random() * (height - high + 1))
            break
    else:  # a picture too narrow for those crops: its centre, at the nearest allowed aspect
        wide, high = min(width, round(height * _ASPECT[1])), min(height, round(width / _ASPECT[0]))
        left, top = (width - wide) // 2, (height - high) // 2
    return left, top, left + wide, top + high


def _jitter(colours: np.ndarray, step: str, amount: float) -> np.ndarray:
    if step == "hue":
        return _turn_hue(colours, amount)
    changed = colours * amount
    if step != "brightness":  # the others move towards grey: each pixel's, or the picture's
        grey = _LUMA @ colours
        changed += (1 - amount) * (grey.mean() if step == "contrast" else grey)
    return changed.clip(0, 255, out=changed)


def _turn_hue(colours: np.ndarray, turns: float) -> np.ndarray:
    """A channel is at the top within 1/6 turn of its primary, and at the bottom beyond 1/3."""
    red, green, blue = colours
    top, bottom = colours.max(axis=0), colours.min(axis=0)
    chroma = top - bottom
    # From red to cyan, green rises, red falls and blue rises; the other way, blue rises first.
    climbed = (green - bottom) + (top - red) + (blue - bottom)
    hue = np.copysign(climbed, green - blue) / (6 * chroma + 1e-6)
    away = hue + (turns - _PRIMARIES)
    away -= np.rint(away)
    level = 2 - 6 * np.abs(away, out=away)
    return bottom + chroma * level.clip(0, 1, out=level)
