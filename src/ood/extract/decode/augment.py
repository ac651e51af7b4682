"""The video paper's training augmentation: one draw for all the frames of a clip."""

import math
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance

from ood.extract.decode.pixels import as_array

_AREA = (0.2, 0.766)
_ASPECT = (3 / 4, 4 / 3)
_STRENGTH = 0.4  # of brightness, contrast and saturation
_HUE = 0.2
_GREY = 0.2
_ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)


@dataclass(frozen=True)
class Augment:
    """A resized crop, a flip, colour jitter in random order, and sometimes grey.

    Only `Random.random` is used: it is the one stream that Python keeps the same in every version.
    """

    seed: int
    size: tuple[int, int]

    def __call__(self, picture: Image.Image) -> np.ndarray:
        rng = random.Random(self.seed)
        flip, grey = rng.random() < 0.5, rng.random() < _GREY
        order = sorted(range(4), key=lambda _: rng.random())
        amounts = [2 * rng.random() - 1 for _ in range(4)]
        crop = picture.crop(_crop_box(rng, *picture.size))
        picture = crop.resize(self.size[::-1], Image.Resampling.BILINEAR).convert("RGB")
        if flip:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        for step in order:
            if step < len(_ENHANCERS):
                picture = _ENHANCERS[step](picture).enhance(1 + _STRENGTH * amounts[step])
            else:
                picture = _turn_hue(picture, _HUE * amounts[step])
        return as_array(picture.convert("L").convert("RGB") if grey else picture)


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


def _turn_hue(picture: Image.Image, turns: float) -> Image.Image:
    hue = [(value + int(turns * 255)) % 256 for value in range(256)]
    return picture.convert("HSV").point([*hue, *range(256), *range(256)]).convert("RGB")
