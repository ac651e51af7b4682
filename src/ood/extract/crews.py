"""Who fills the chunks: this process, a process for each local GPU, or a Dask cluster.

Each of them runs an `Engine`, and all write to the same drafts on a shared file system.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partialmethod
from itertools import islice
from pathlib import Path
from typing import Any

from ood.errors import OodError
from ood.extract.engine import Engine
from ood.extract.fill import Tally
from ood.extract.options import Running
from ood.extract.reading import Order
from ood.store.header import Header
from ood.workspace import Workspace

_MOST_CHUNKS_AN_ORDER = 8  # enough that the wait for the first decode is a small part
_IDLE_SECONDS = 600  # then a GPU's process ends, as it must if its parent was killed

_resident: list[Engine] = []  # in a worker: the engine, with its models, kept between calls
_turn = threading.Lock()


def _call(workspace: Workspace, running: Running, method: str, *args: Any) -> Any:
    if not workspace.local.is_dir():
        raise OodError(
            f"A worker cannot see {workspace.path}; the cluster must share a file system."
        )
    with _turn:
        if _resident and (_resident[0].workspace, _resident[0].running) != (workspace, running):
            _resident.pop().close()
        if not _resident:
            _resident.append(Engine(workspace, running))
        return getattr(_resident[0], method)(*args)


class Cluster(ExitStack):
    """An `Engine`'s methods, run by Dask's workers. The scheduler redoes a lost worker's calls."""

    def __init__(self, workspace: Workspace, running: Running) -> None:
        super().__init__()
        try:
            from distributed import Client
        except ImportError:
            raise OodError(
                "--scheduler needs Dask: install ood-probes with its `dask` extra."
            ) from None
        self.workspace, self.running = workspace, running
        workspace.local.mkdir(parents=True, exist_ok=True)
        try:
            self._client = self.enter_context(Client(running.scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise OodError(f"No Dask scheduler at {running.scheduler}: {error}") from None
        self._executor = self._client.get_executor(pure=False)
        # Workers keep their models for one run only: the weights may change before the next.
        self._run = replace(running, scheduler=self._client.id)

    @property
    def size(self) -> int:
        return max(1, len(self._client.nthreads()))

    def submit(self, method: str, *args: Any) -> Future[Any]:
        return self._executor.submit(_call, self.workspace, self._run, method, *args)

    def _ask(self, method: str, *args: Any) -> Any:
        return _result(self.submit(method, *args))

    describe = partialmethod(_ask, "describe")
    ready = partialmethod(_ask, "ready")
    choose_precision = partialmethod(_ask, "choose_precision")
    made_with = partialmethod(_ask, "made_with")


class Devices(ExitStack):
    """A process for each of several local devices; a call goes to the first that is free."""

    def __init__(self, workspace: Workspace, running: Running, names: list[str]) -> None:
        super().__init__()
        from loky import ProcessPoolExecutor

        self.workspace, self.size = workspace, len(names)
        self._threads = self.enter_context(ThreadPoolExecutor(self.size))
        self._free: queue.SimpleQueue[tuple[Any, Running]] = queue.SimpleQueue()
        for name in names:
            process = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)
            self.callback(process.shutdown, kill_workers=True)
            share = max(1, running.decoders // self.size)
            self._free.put((process, replace(running, device=name, workers=share)))

    def submit(self, method: str, *args: Any) -> Future[Any]:
        def run() -> Any:
            process, running = free = self._free.get()
            try:
                return process.submit(_call, self.workspace, running, method, *args).result()
            finally:
                self._free.put(free)

        return self._threads.submit(run)


Crew = Engine | Cluster


def hire(workspace: Workspace, running: Running) -> Crew:
    return Cluster(workspace, running) if running.scheduler else Engine(workspace, running)


def spread(
    crew: Crew,
    order: Order,
    header: Header,
    advance: Callable[[int], None],
    wrote: Callable[..., None],
) -> Tally:
    """Carry out an order, on as many workers as there are."""
    if isinstance(crew, Cluster):
        return _deal(crew, order, header, advance, wrote)
    names = _device_names(crew.running.device) if len(order.chunks) > 1 else []
    if len(names) < 2:
        return crew.fill(order, advance, wrote)
    with Devices(crew.workspace, crew.running, names) as devices:
        return _deal(devices, order, header, advance, wrote)


def _device_names(device: str) -> list[str]:
    # Counting device files first spares a run that only reuses rows the import of torch.
    if device == "auto" and len(list(Path("/dev").glob("nvidia[0-9]*"))) > 1:
        import torch

        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [name.strip() for name in device.split(",")]


def _deal(
    workers: Cluster | Devices,
    order: Order,
    header: Header,
    advance: Callable[[int], None],
    wrote: Callable[..., None],
) -> Tally:
    def parts() -> Iterator[Order]:
        left = list(order.chunks)
        while left:  # smaller towards the end, so that all finish together
            size = min(_MOST_CHUNKS_AN_ORDER, max(1, len(left) // (4 * workers.size)))
            chunks, left = left[:size], left[size:]
            rows = [row for chunk in chunks for row in range(header.rows)[header.span(chunk)]]
            yield order._replace(
                chunks=chunks,
                rows={row: order.rows[row] for row in rows},
                stamps={row: int(order.stamps[row]) for row in rows},
            )

    tally, waiting = Tally(), parts()
    running: dict[Future[Tally], Order] = {}
    try:
        while True:
            for part in islice(waiting, max(0, 2 * workers.size - len(running))):
                running[workers.submit("fill", part)] = part
            if not running:
                return tally
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                part = running.pop(future)
                tally += _result(future)
                advance(len(part.rows))
                wrote(*part.chunks)
    finally:
        for future in running:
            future.cancel()


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("distributed", "loky", "concurrent"):
            raise
        raise OodError(
            f"Lost the workers ({type(error).__name__}: {str(error)[:200]}). "
            "Finished chunks are kept; run the command again."
        ) from None
