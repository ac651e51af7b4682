"""Decoding processes. A file that hangs or kills one costs that file, not the run.

They are plain subprocesses, so a user's script needs no `__main__` guard and nothing is forked
from a process that has threads.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ood.errors import OodError
from ood.extract.decode.prepare import Inputs, Request, prepare

_TICK = 0.25  # seconds; counting ticks, not reading a clock, forgives a suspended job
_SECONDS_PER_MB = 10
_SECONDS_PER_REQUEST = 10  # for each further segment, encoder or perturbation
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# glibc would return each picture's memory to the system, and fault it in again for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}

File = tuple[str, Sequence[Request]]  # a path, and what is wanted of it
Answer = list[Inputs | str]


class _Worker:
    def __init__(self) -> None:
        self.patience = float("inf")
        self.ready = False
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **os.environ,
                **_ONE_THREAD,
                **_KEEP_MEMORY,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            },
            start_new_session=True,  # Ctrl-C is the parent's business
        )

    def ask(self, files: Sequence[File], seconds: float) -> list[Answer]:
        assert self.process.stdin
        assert self.process.stdout
        if not self.ready:
            self.ready = bool(self.process.stdout.read(1))
        self.patience = seconds
        pickle.dump(files, self.process.stdin)
        self.process.stdin.flush()
        answer = pickle.load(self.process.stdout)
        self.patience = float("inf")
        if isinstance(answer, ImportError):
            raise OodError(f"Decoding needs a library that cannot be imported: {answer}")
        return answer

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # closes the pipes and reaps it
            pass


class Decoders:
    """Up to `count` processes, each started when first needed. `prepare` is thread-safe."""

    def __init__(self, count: int, timeout: float) -> None:
        self._timeout = timeout
        self._idle: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(None)
        self._alive: set[_Worker] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def prepare(self, files: Sequence[File]) -> list[Answer]:
        """Several files cost one exchange with a process. If that fails, each goes alone."""
        if len(files) > 1:
            together = self._ask(files, self._seconds(files))
            if not isinstance(together, _Worker):
                return together
        return [self._alone(*file) for file in files]

    def _seconds(self, files: Sequence[File]) -> float:
        size = 0
        for path, _ in files:
            with suppress(OSError):
                size += os.stat(path).st_size  # noqa: PTH116
        further = sum(len(requests) - 1 for _, requests in files)
        return self._timeout + _SECONDS_PER_MB * (size >> 20) + _SECONDS_PER_REQUEST * further

    def _alone(self, path: str, requests: Sequence[Request]) -> Answer:
        seconds = self._seconds([(path, requests)])
        for _ in range(2):  # the first death may not be this file's fault
            outcome = self._ask([(path, requests)], seconds)
            if not isinstance(outcome, _Worker):
                return outcome[0]
            if (dead := outcome).patience <= 0:
                return [f"decoding did not finish in {seconds:g} s"] * len(requests)
        if not dead.ready or self._closed.is_set():
            raise OodError("A decoding process failed to start; its message is above.")
        return [f"the decoder crashed (status {dead.process.returncode})"] * len(requests)

    def _ask(self, files: Sequence[File], seconds: float) -> list[Answer] | _Worker:
        """The answers, or the worker that died of the question."""
        worker = self._idle.get()
        try:
            if self._closed.is_set():
                raise OodError("Decoding was stopped.")
            worker = worker or _Worker()
            self._alive.add(worker)
            try:
                return worker.ask(files, seconds)
            except (EOFError, OSError, pickle.UnpicklingError):
                dead, worker = worker, None
                self._alive.discard(dead)
                dead.stop()
                return dead
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self._closed.set()
        for worker in list(self._alive):
            worker.process.kill()
        while not self._idle.empty():
            if idle := self._idle.get():
                idle.stop()
        self._idle.put(None)  # so that a thread still waiting learns of the close

    def _watch(self) -> None:
        while not self._closed.wait(_TICK):
            for worker in list(self._alive):
                worker.patience -= _TICK
                if worker.patience <= 0:
                    worker.process.kill()


def _die_with(parent: int) -> None:
    """A decoder that hangs would never notice that its questions have stopped."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _serve() -> None:
    threading.Thread(target=_die_with, args=(os.getppid(),), daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    with suppress(EOFError, BrokenPipeError):
        answers.write(b"!")
        while True:
            answers.flush()
            files = pickle.load(sys.stdin.buffer)
            try:
                pickle.dump([prepare(Path(path), wanted) for path, wanted in files], answers, 5)
            except ImportError as error:
                pickle.dump(error, answers)
    os._exit(0)


if __name__ == "__main__":
    _serve()
