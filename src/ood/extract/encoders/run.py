"""Running a model on a device, in a precision. Needs only torch, timm and NumPy."""

import copy
import math
import platform
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import nn

from ood.errors import OodError
from ood.extract.encoders.load import Model, input_shape
from ood.extract.encoders.shortcuts import streamlined

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MEDIAN_COSINE, LOWEST_COSINE = 0.9995, 0.99
_BATCH_PIXELS = {"cpu": 8 * 224 * 224, "mps": 64 * 224 * 224, "cuda": 256 * 224 * 224}
_MOST_CPU_LANES = 8


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((kind for kind in found if found[kind]), "cpu"))
    try:
        device = torch.device(name)
        if device.type not in _BATCH_PIXELS:
            raise RuntimeError("use auto, cpu, cuda, cuda:N or mps")
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise OodError(f"The device {name!r} cannot be used here: {reason}.") from None
    return device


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


class Lanes:
    """The threads that run batches.

    On a processor, independent batches on a core each beat one batch over all cores: nothing waits
    at a barrier while a decoder has the core. On a GPU one lane stages while the other computes.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self._threads = device, torch.get_num_threads()
        count = 2 if device.type == "cuda" else 1
        if device.type == "cpu":
            count = max(n for n in range(1, _MOST_CPU_LANES + 1) if self._threads % n == 0)
        self._room = threading.Semaphore(2 * count)
        self._pool = ThreadPoolExecutor(count, initializer=self._enter, initargs=(count,))
        self._tf32 = torch.backends.cudnn.allow_tf32
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{self.device.type} ({platform.machine()})"

    def submit(self, encoder: "Encoder", batch: Sequence[np.ndarray]) -> Future[np.ndarray]:
        """Queue a batch, waiting while the lanes have enough to do."""
        self._room.acquire()
        future = self._pool.submit(encoder, batch)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads)
        torch.backends.cudnn.allow_tf32 = self._tf32

    def _enter(self, count: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count, so make that call now
        torch.set_num_threads(max(1, self._threads // count))


class Encoder:
    """Maps uint8 pictures (height, width, 3), or clips of them, to float32 (n, dim)."""

    def __init__(self, model: Model, device: torch.device, batch_size: int | None = None) -> None:
        description = model.description
        shape = input_shape(description.encoder, description.pixels)
        self.device, self.precision = device, "fp32"
        self.batch_size = batch_size or max(1, _BATCH_PIXELS[device.type] // math.prod(shape[2:]))
        self._module = streamlined(model.module, shape).to(device)
        for weight in self._module.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        mean, std = (
            torch.tensor(description.pixels[key], device=device) for key in ("mean", "std")
        )
        self._scale, self._shift = 1 / (255 * std), -mean / std

    def at(self, precision: str) -> "Encoder":
        """This float32 encoder in another precision."""
        if precision == self.precision:
            return self
        other = copy.copy(self)
        other.precision, other._module = precision, copy.deepcopy(self._module)
        for layer in other._module.modules():
            if not isinstance(layer, nn.modules.batchnorm._BatchNorm):
                for weight in layer.parameters(recurse=False):
                    if weight.is_floating_point():
                        weight.data = weight.data.to(DTYPES[precision])
        return other

    def __call__(self, batch: Sequence[np.ndarray]) -> np.ndarray:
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

    def _forward(self, batch: Sequence[np.ndarray]) -> np.ndarray:
        pinned = self.device.type == "cuda"
        staged = torch.empty((len(batch), *batch[0].shape), dtype=torch.uint8, pin_memory=pinned)
        np.stack(batch, out=staged.numpy())
        dtype: Any = DTYPES[self.precision]
        reduced = self.precision != "fp32"
        with torch.inference_mode():
            x = staged.to(self.device, non_blocking=pinned).float()
            x = x.mul_(self._scale).add_(self._shift).to(dtype).movedim(-1, 1)  # channels last
            with torch.autocast(self.device.type, dtype if reduced else None, enabled=reduced):
                return self._module(x).float().cpu().contiguous().numpy()


def calibrate(exact: Encoder, lanes: Lanes, inputs: Sequence[np.ndarray]) -> Encoder:
    """The reduced-precision encoder if it agrees with `exact` on `inputs`, and else `exact`."""
    precision = reduced_precision(exact.device)
    if precision is None or not inputs:
        return exact
    reduced = exact.at(precision)
    halves = [half for half in (inputs[::2], inputs[1::2]) if half]
    futures = [[lanes.submit(one, half) for half in halves] for one in (exact, reduced)]
    expected = np.concatenate([future.result() for future in futures[0]])
    try:
        agreement = cosines(expected, np.concatenate([future.result() for future in futures[1]]))
    except OodError:  # an operation that has no 16-bit form
        return exact
    close = np.median(agreement) >= MEDIAN_COSINE and agreement.min() >= LOWEST_COSINE
    return reduced if close else exact
