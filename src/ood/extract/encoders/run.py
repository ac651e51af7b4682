"""Running a model on a device, in a precision. Needs only torch, timm, Pillow and NumPy."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from ood.errors import OodError
from ood.extract.decode.pixels import Geometry
from ood.extract.decode.prepare import Input
from ood.extract.encoders.devices import BATCH_PIXELS, Lanes, compute
from ood.extract.encoders.load import Model, input_shape
from ood.extract.encoders.packing import pack
from ood.extract.encoders.shortcuts import streamlined
from ood.extract.encoders.sizing import Staged

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MEDIAN_COSINE, LOWEST_COSINE = 0.9995, 0.99


def reduced_precision(device: torch.device) -> str | None:
    """The 16-bit format that this hardware runs faster than float32, if there is one."""
    if device.type == "cuda":
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else None
    if device.type == "mps":
        return "fp16"
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16" if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else None


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return torch.cosine_similarity(
        torch.from_numpy(a).double(), torch.from_numpy(b).double()
    ).numpy()


class Encoder:
    """Maps uint8 pictures (height, width, 3), or clips of them, to float32 (n, dim)."""

    def __init__(self, model: Model, device: torch.device, batch_size: int | None = None) -> None:
        description = model.description
        shape = input_shape(description.encoder, description.pixels)
        self.device, self.precision = device, "fp32"
        self.batch_size = batch_size or max(1, BATCH_PIXELS[device.type] // math.prod(shape[2:]))
        self._module = streamlined(model.module, shape).to(device)
        for weight in self._module.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        mean, std = (
            torch.tensor(description.pixels[key], device=device) for key in ("mean", "std")
        )
        self._geometry = Geometry.of(description.pixels)
        self._scale, self._shift = 1 / (255 * std), -mean / std

    def at(self, precision: str) -> "Encoder":
        """A copy of this plain float32 encoder, in a precision and tuned to its device."""
        other = copy.copy(self)
        other.precision, other._module = precision, copy.deepcopy(self._module)
        reduced = precision != "fp32"
        for layer in other._module.modules() if reduced else ():
            if not isinstance(layer, nn.modules.batchnorm._BatchNorm):
                for weight in layer.parameters(recurse=False):
                    if weight.is_floating_point():
                        weight.data = weight.data.to(DTYPES[precision])
        if self.device.type == "cpu" and precision in ("fp32", reduced_precision(self.device)):
            pack(other._module, reduced)
        return other

    def __call__(self, batch: Sequence[Input]) -> np.ndarray:
        if len(batch) > self.batch_size:
            size = self.batch_size
            return np.concatenate([self(batch[i : i + size]) for i in range(0, len(batch), size)])
        try:
            return self._forward(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise OodError(f"The model does not fit in the memory of {self.device}.") from None
            self.batch_size = min(self.batch_size, len(batch) // 2)
        except RuntimeError as error:
            if self.precision == "fp32":
                raise
            reason = str(error).strip().splitlines()[-1]
            raise OodError(
                f"The model cannot run in {self.precision} ({reason}); use --precision fp32."
            ) from error
        return self(batch)  # outside the handler, whose traceback holds the failed batch's memory

    def _forward(self, batch: Sequence[Input]) -> np.ndarray:
        staged = Staged(batch, self.device)
        return compute(lambda: self._features(staged), self.device)[staged.places]

    @torch.inference_mode()
    def _features(self, staged: Staged) -> torch.Tensor:
        dtype: Any = DTYPES[self.precision]
        reduced = self.precision != "fp32"
        x = staged.pixels(self._geometry).mul_(self._scale).add_(self._shift)
        x = x.to(dtype).movedim(-1, 1)  # channels last
        with torch.autocast(self.device.type, dtype if reduced else None, enabled=reduced):
            return self._module(x).float().contiguous()


def calibrate(plain: Encoder, lanes: Lanes, inputs: Sequence[Input]) -> Encoder:
    """The reduced-precision encoder if it agrees with `plain` on `inputs`, and else float32's."""
    if (precision := reduced_precision(plain.device)) and inputs:
        reduced = plain.at(precision)
        halves = [half for half in (inputs[::2], inputs[1::2]) if half]
        futures = [[lanes.submit(one, half) for half in halves] for one in (plain, reduced)]
        expected = np.concatenate([future.result() for future in futures[0]])
        with suppress(OodError):  # an operation that has no 16-bit form
            found = np.concatenate([future.result() for future in futures[1]])
            agreement = cosines(expected, found)
            if np.median(agreement) >= MEDIAN_COSINE and agreement.min() >= LOWEST_COSINE:
                return reduced
    return plain.at("fp32")
