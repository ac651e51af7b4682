"""Perturbations of a picture, at the size of its source. The one module here that needs torch."""

import io
import math
import random
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as vision

from ood.digests import number
from ood.extract.decode.pixels import as_array
from ood.perturbations import strength

_BILINEAR = vision.InterpolationMode.BILINEAR


def corrupt(name: str, seed: int, frame: int, picture: Image.Image) -> Image.Image:
    """One frame of the sample that `seed` stands for.

    The draws ignore the severity, so a higher one is the same fault made worse.
    """
    kind, amount = strength(name)
    rng = random.Random(seed if kind == "translation" else number(seed, frame))
    changed = _KINDS[kind](torch.tensor(as_array(picture)).permute(2, 0, 1), amount, rng)
    if changed.is_floating_point():
        changed = changed.clamp(0, 255).round()
    return Image.fromarray(changed.permute(1, 2, 0).to(torch.uint8).contiguous().numpy())


# Each takes uint8 (3, height, width) and gives values on the same scale, rounded or not.


def _gaussian_noise(x: torch.Tensor, deviation: float, rng: random.Random) -> torch.Tensor:
    return x + 255 * deviation * torch.randn(x.shape, generator=_generator(rng))


def _shot_noise(x: torch.Tensor, photons: int, rng: random.Random) -> torch.Tensor:
    return torch.poisson(x * (photons / 255), _generator(rng)) * (255 / photons)


def _impulse_noise(x: torch.Tensor, share: float, rng: random.Random) -> torch.Tensor:
    draws = torch.rand(x.shape, generator=_generator(rng))
    return x.masked_fill(draws < share / 2, 0).masked_fill(draws >= 1 - share / 2, 255)


def _speckle_noise(x: torch.Tensor, deviation: float, rng: random.Random) -> torch.Tensor:
    return x * (1 + deviation * torch.randn(x.shape, generator=_generator(rng)))


def _defocus_blur(x: torch.Tensor, amount: tuple[int, float], _: random.Random) -> torch.Tensor:
    radius, smoothing = amount
    steps = torch.arange(-radius - 2, radius + 3)
    disc = (steps[:, None] ** 2 + steps**2 <= radius**2).float()
    taps = 3 if radius <= 8 else 5
    return _blur(x, vision.gaussian_blur(disc[None], [taps] * 2, [smoothing] * 2)[0], "reflect")


def _motion_blur(x: torch.Tensor, amount: tuple[int, float], rng: random.Random) -> torch.Tensor:
    """ImageMagick's: half a Gaussian, laid along a line of whole pixels."""
    radius, deviation = amount
    angle, reach = math.radians(90 * rng.random() - 45), 2 * radius
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    for step in range(reach + 1):
        down, right = round(step * math.sin(angle)), round(step * math.cos(angle))
        kernel[reach + down, reach + right] += math.exp(-0.5 * (step / deviation) ** 2)
    return _blur(x, torch.from_numpy(kernel), "edge")


def _zoom_blur(x: torch.Tensor, amount: tuple[int, float], _: random.Random) -> torch.Tensor:
    (count, step), size = amount, list(x.shape[1:])
    total = x.float()
    for zoom in (1 + step * n for n in range(count)):
        high, wide = (math.ceil(side / zoom) for side in size)
        top, left = (size[0] - high) // 2, (size[1] - wide) // 2
        total += vision.resized_crop(x, top, left, high, wide, size)
    return total / (count + 1)


def _static_rotation(x: torch.Tensor, degrees: float, _: random.Random) -> torch.Tensor:
    return vision.rotate(x, degrees, _BILINEAR)


def _random_rotation(x: torch.Tensor, most: int, rng: random.Random) -> torch.Tensor:
    return vision.rotate(x, int(rng.random() * (2 * most + 1)) - most, _BILINEAR)


def _translation(x: torch.Tensor, limit: int, rng: random.Random) -> torch.Tensor:
    top, left = int(rng.random() * limit), int(rng.random() * limit)
    return vision.pad(x, [0, 0, left, top])[:, top:, left:]


def _jpeg(x: torch.Tensor, quality: int, _: random.Random) -> torch.Tensor:
    """Through Pillow, since torchvision has deprecated its codecs."""
    vision.to_pil_image(x).save(file := io.BytesIO(), "jpeg", quality=quality)
    return vision.pil_to_tensor(Image.open(file))


def _resolution(x: torch.Tensor, side: int, _: random.Random) -> torch.Tensor:
    return x if min(x.shape[1:]) <= side else vision.resize(x, [side], antialias=True)


def _generator(rng: random.Random) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.random() * 2**32))


def _blur(
    x: torch.Tensor, kernel: torch.Tensor, border: Literal["reflect", "edge"]
) -> torch.Tensor:
    """The weighted mean around each pixel, as a product of spectra: the kernels are large."""
    reach = len(kernel) // 2
    padded = np.pad(x.numpy(), [(0, 0), (reach, reach), (reach, reach)], border)
    size = [32 * math.ceil(side / 32) for side in padded.shape[1:]]  # lengths that are fast
    spectrum = torch.fft.rfft2(torch.from_numpy(padded).float(), size)
    spectrum *= torch.fft.rfft2(kernel / kernel.sum(), size).conj()
    return torch.fft.irfft2(spectrum, size)[:, : x.shape[1], : x.shape[2]]


_KINDS: dict[str, Callable[[torch.Tensor, Any, random.Random], torch.Tensor]] = {
    "gaussian_noise": _gaussian_noise,
    "shot_noise": _shot_noise,
    "impulse_noise": _impulse_noise,
    "speckle_noise": _speckle_noise,
    "defocus_blur": _defocus_blur,
    "motion_blur": _motion_blur,
    "zoom_blur": _zoom_blur,
    "static_rotation": _static_rotation,
    "random_rotation": _random_rotation,
    "translation": _translation,
    "jpeg": _jpeg,
    "resolution": _resolution,
}
