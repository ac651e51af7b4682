"""Devices, and the threads and copies that keep one busy. Needs only torch and NumPy."""

import platform
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch

from ood.errors import OodError

BATCH_PIXELS = {"cpu": 8 * 224 * 224, "mps": 64 * 224 * 224, "cuda": 256 * 224 * 224}
RESIZING = {"cuda"}  # devices that outrun the decoders, and so take over resizing and cropping
_MOST_CPU_LANES = 8
_LAUNCHING = threading.Lock()


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((kind for kind in found if found[kind]), "cpu"))
    try:
        device = torch.device(name)
        if device.type not in BATCH_PIXELS:
            raise RuntimeError("use auto, cpu, cuda, cuda:N or mps")
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise OodError(f"The device {name!r} cannot be used here: {reason}.") from None
    return device


class Lanes:
    """The threads that run batches.

    On a processor, independent batches on a core each beat one batch over all cores: nothing waits
    at a barrier while a decoder has the core. On a GPU two lanes copy while one computes.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self._threads = device, torch.get_num_threads()
        count = 3 if device.type == "cuda" else 1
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

    def submit(self, encoder: Callable[[Any], np.ndarray], batch: Any) -> Future[np.ndarray]:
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
        if self.device.type == "cuda" and self.device.index is not None:
            torch.cuda.set_device(self.device)
        torch.get_num_threads()  # a thread's first call resets its count, so make that call now
        torch.set_num_threads(max(1, self._threads // count))


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> torch.Tensor:
    """uint8 arrays end to end on the device. A GPU's copy runs beside its computing."""
    cuda = device.type == "cuda"
    staged = torch.empty(sum(array.size for array in arrays), dtype=torch.uint8, pin_memory=cuda)
    np.concatenate([array.reshape(-1) for array in arrays], out=staged.numpy())
    if not cuda:
        return staged.to(device)
    with torch.cuda.stream(_copying_stream(device)):
        moved = staged.to(device)  # waits for this stream alone
    moved.record_stream(torch.cuda.current_stream(device))
    return moved


def compute(work: Callable[[], torch.Tensor], device: torch.device) -> np.ndarray:
    """The result of `work`. A GPU gets one batch's kernels at a time, queued behind the last's."""
    if device.type != "cuda":
        return work().cpu().numpy()
    with _LAUNCHING:
        result = work().to("cpu", non_blocking=True)
        done = torch.cuda.current_stream(device).record_event()
    done.synchronize()
    return result.numpy()


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
