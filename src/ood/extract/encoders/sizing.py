"""A batch of pictures to the encoder's size, on the encoder's device."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch.nn.functional import interpolate

from ood.extract.decode.pixels import Geometry
from ood.extract.decode.prepare import Input
from ood.extract.encoders.devices import upload

_MOST_VALUES = 1 << 26  # resized at once, which bounds the device memory that it takes


class Staged:
    """A batch on its device, as uint8. Inputs of one kind lie together, to be sized together."""

    def __init__(self, batch: Sequence[Input], device: torch.device) -> None:
        kinds = [(one.whole, one.pixels.shape) for one in batch]
        order = sorted(range(len(batch)), key=kinds.__getitem__)
        self.places = np.argsort(order)  # where each input's features will be
        self._kinds = [kinds[place] for place in order]
        self._bytes = upload([batch[place].pixels for place in order], device)

    def pixels(self, geometry: Geometry) -> torch.Tensor:
        """float32 (inputs, [frames,] height, width, 3), from 0 to 255."""
        parts, start = [], 0
        for (whole, shape), same in groupby(self._kinds):
            size = math.prod(shape)
            pictures = self._bytes[start : (start := start + size * len(list(same)))]
            for some in pictures.view(-1, *shape).split(max(1, _MOST_VALUES // size)):
                parts.append(sized(some, geometry) if whole else some.float())
        return torch.cat(parts) if len(parts) > 1 else parts[0]


def sized(pictures: torch.Tensor, geometry: Geometry) -> torch.Tensor:
    """`geometry` of uint8 (..., height, width, 3): across and then down, rounded as Pillow does."""
    *many, height, width, _ = pictures.shape
    (kept_high, kept_wide), (high, wide, top, left) = geometry.size, geometry.place(height, width)
    x = pictures.reshape(-1, height, width, 3).movedim(-1, 1).float()
    x = _resampled(x, (height, wide), geometry.interpolation).narrow(3, left, kept_wide)
    x = _resampled(x, (high, kept_wide), geometry.interpolation).narrow(2, top, kept_high)
    return x.movedim(1, -1).contiguous().view(*many, kept_high, kept_wide, 3)


def _resampled(x: torch.Tensor, size: tuple[int, int], mode: str) -> torch.Tensor:
    if x.shape[2:] == size:
        return x
    return interpolate(x, size, mode=mode, antialias=True).add_(0.5).floor_().clamp_(0, 255)
