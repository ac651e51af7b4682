"""Resizing and cropping, as an encoder's weights expect it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from PIL import Image

_MOST_SPARE = 8  # a whole picture's pixels for each that is kept; more costs too much to send


class Unreadable(Exception):
    """A sample that cannot be made into pictures. The message is the reason kept in the store."""


@dataclass(frozen=True)
class Geometry:
    """Scale a picture to `resize`, then take the centre `size`; both are (height, width).

    `short` keeps the aspect ratio and covers `resize`, `border` keeps it and fits inside, and
    `squash` ignores it. Sizes are rounded as timm and torchvision round them. They also round
    an odd `margin` around the crop to even; transformers takes the `floor`.
    """

    mode: Literal["short", "squash", "border"]
    resize: tuple[int, int]
    size: tuple[int, int]
    interpolation: str
    fill: tuple[int, ...] | None = None
    margin: Literal["round", "floor"] = "round"

    @classmethod
    def of(cls, pixels: dict[str, Any]) -> Self:
        """From the `pixels` of a recipe."""
        fill = tuple(round(255 * v) for v in pixels["mean"]) if pixels["mode"] == "border" else None
        resize, size = tuple(pixels["resize"]), tuple(pixels["size"])
        margin = pixels.get("margin", "round")
        return cls(pixels["mode"], resize, size, pixels["interpolation"], fill, margin)

    def __call__(self, picture: Image.Image) -> np.ndarray:
        method = Image.Resampling[self.interpolation.upper()]
        (height, width), (high, wide, top, left) = self.size, self.place(*picture.size[::-1])
        (x0, x1), (y0, y1) = (0, wide), (0, high)
        covers = high >= height and wide >= width
        # Part of a shrunken picture has the whole's very pixels if its corners are exact and
        # Pillow still resamples across first, which it does while the width loses the most.
        if covers and self.interpolation in ("bilinear", "bicubic"):
            across = _exact_span(left, width, wide, picture.width)
            down = _exact_span(top, height, high, picture.height)
            if 0 < picture.height - high <= picture.height - len(down) <= picture.width - wide:
                (x0, x1), (y0, y1) = (across.start, across.stop), (down.start, down.stop)
        xs, ys = picture.width, picture.height
        box = (x0 * xs / wide, y0 * ys / high, x1 * xs / wide, y1 * ys / high)
        part = picture.resize((x1 - x0, y1 - y0), method, box)
        if not covers:
            canvas = Image.new("RGB", (width, height), self.fill or 0)
            canvas.paste(part.convert("RGB"), (-left, -top))
            return as_array(canvas)
        return as_array(part.crop((left - x0, top - y0, left - x0 + width, top - y0 + height)))

    def place(self, height: int, width: int) -> tuple[int, int, int, int]:
        """The scaled picture's height and width, and the top and left of the crop in it."""
        high, wide = self._scaled(height, width)
        return high, wide, self._margin(high, self.size[0]), self._margin(wide, self.size[1])

    def suits_a_device(self, height: int, width: int) -> bool:
        """Whether a picture is small enough to send whole, and torch can size it as Pillow does."""
        high, wide = self._scaled(height, width)
        return (
            self.interpolation in ("bilinear", "bicubic")
            and min(high - self.size[0], wide - self.size[1]) >= 0
            and max(height, high) * max(width, wide) <= _MOST_SPARE * math.prod(self.size)
            and height - high <= max(0, 2 * (width - wide))  # else Pillow may go down first
        )

    def _scaled(self, height: int, width: int) -> tuple[int, int]:
        high, wide = self.resize
        if self.mode == "squash":
            return high, wide
        if self.mode == "short" and high == wide:
            short = min(height, width)
            return int(high * height / short), int(wide * width / short)
        ratio = (max if self.mode == "border" else min)(height / high, width / wide)
        return max(1, round(height / ratio)), max(1, round(width / ratio))

    def _margin(self, scaled: int, kept: int) -> int:
        if self.margin == "floor":
            return (scaled - kept) // 2
        return round((scaled - kept) / 2) if scaled >= kept else -((kept - scaled) // 2)


def _exact_span(first: int, count: int, scaled: int, source: int) -> range:
    """The least span around a crop whose ends in the source are exact in Pillow's float32."""
    step = scaled // math.gcd(scaled, source * 256)  # 8 bits of fraction leave 16 for the rest
    if source >= 2**16:
        return range(scaled)
    return range(first // step * step, math.ceil((first + count) / step) * step)


def as_array(picture: Image.Image) -> np.ndarray:
    """(height, width, 3) uint8, from RGB, RGBX or grey."""
    if picture.mode == "L":
        picture = picture.convert("RGB")
    data = np.frombuffer(picture.tobytes("raw", "RGB"), np.uint8)
    return data.reshape(picture.height, picture.width, 3)
