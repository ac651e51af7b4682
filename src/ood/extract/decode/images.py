"""Image files, as a person would see them."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ood.extract.decode.pixels import Unreadable

_DEPTHS = (8, 10, 12, 14, 16, 32)
_PACKED = (3, 96, 96)  # STL10: channel, column, row


def read_image(path: Path) -> Image.Image:
    """The first picture of a file: upright, 8-bit, and on white where it is transparent.

    It is RGB, or grey where the file is: one channel is resized in a third of the time.
    """
    with Image.open(path) as file:
        file.load()
        ImageOps.exif_transpose(file, in_place=True)
        picture: Image.Image = file
    if picture.mode[0] in "IF":
        picture = _to_8_bits(np.asarray(picture), picture.info.get("transparency"))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode in ("RGB", "L") else picture.convert("RGB")


def read_packed(path: Path, position: int) -> Image.Image:
    """One picture of an STL10 `*_X.bin` file, counting from 0."""
    size = math.prod(_PACKED)
    values = np.fromfile(path, np.uint8, size, offset=position * size)
    if len(values) < size:
        raise Unreadable(f"the file ends before picture {position}")
    return Image.fromarray(values.reshape(_PACKED).T)


def _to_8_bits(grey: np.ndarray, transparent: int | None) -> Image.Image:
    """Cameras and scanners put 10 or 12 bits in a 16-bit file, so use the least depth that fits."""
    values = np.nan_to_num(grey.astype(np.float32), posinf=0).clip(min=0)
    most = float(values.max())
    whites = [1] * (grey.dtype.kind == "f") + [2**depth - 1 for depth in _DEPTHS]
    white = next((white for white in whites if most <= white), most)
    if transparent is not None:
        values[grey == transparent] = white
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
