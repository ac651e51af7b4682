"""Resizing and cropping, as an encoder's weights expect it."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from PIL import Image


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
        (height, width), (high, wide) = self.size, self._scaled(picture.height, picture.width)
        top, left = self._margin(high, height), self._margin(wide, width)
        if top < 0 or left < 0:
            canvas = Image.new("RGB", (width, height), self.fill or 0)
            canvas.paste(picture.resize((wide, high), method).convert("RGB"), (-left, -top))
            return as_array(canvas)
        # Resampling just the crop's part of the source gives the crop of the resampled whole.
        x, y = picture.width / wide, picture.height / high
        box = (left * x, top * y, (left + width) * x, (top + height) * y)
        return as_array(picture.resize((width, height), method, box))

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


def as_array(picture: Image.Image) -> np.ndarray:
    """(height, width, 3) uint8, from RGB, RGBX or grey."""
    if picture.mode == "L":
        picture = picture.convert("RGB")
    data = np.frombuffer(picture.tobytes("raw", "RGB"), np.uint8)
    return data.reshape(picture.height, picture.width, 3)
