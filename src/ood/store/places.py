"""Where shared stores lie: what a folder, a zip and a URL have in common, and the folder.

Each is laid out as a workspace is, with `stores/NAME.zarr/` and `results/NAME.npz`, or is itself
one store. Files are named relative to the place, with `/` between the parts.
"""

import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ood.errors import OodError
from ood.workspace import replacing


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


class Place(ABC):
    shown: str  # for messages: it holds no credentials
    near = True  # whether files can be read back at little cost
    builds_in_place = False  # whether a store without its header may just be on its way
    workers = 4

    def show(self, name: str) -> str:
        return join(self.shown, name)

    @abstractmethod
    def stores(self) -> list[str]:
        """The folders that look like stores; `[""]` if the place is one."""

    @abstractmethod
    def results(self) -> dict[str, int]:
        """The size of each result file."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    def read(self, name: str, size: int) -> bytes:
        """No more than `size` bytes."""
        with self.open(name) as stream:
            return stream.read(size)

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Add or replace a file, whole or not at all."""

    def duplicate(self, source: str, name: str) -> bool:
        """Give a file a second name, if that is cheaper than writing it."""
        return False

    def room(self) -> int | None:
        """Free bytes, where that is known."""
        return None

    @contextmanager
    def building(self, folder: str) -> Iterator[str]:
        """Yield where to write a new store, header last. It is `folder` once the block ends."""
        yield folder


class Folder(Place):
    """No link inside a store is followed, and none is written through."""

    def __init__(self, path: Path, loose: bool = False) -> None:
        """With `loose`, stores may also lie directly in the folder, as they do in `stores/`."""
        self.path, self.shown, self._loose = path, str(path), loose

    def stores(self) -> list[str]:
        if (self.path / "zarr.json").exists() or (self.path / "features/zarr.json").exists():
            return [""]
        loose = self._loose and not (self.path / "stores").is_dir()
        found = self.path.glob("[!.]*.zarr" if loose else "stores/[!.]*.zarr")
        return sorted(path.relative_to(self.path).as_posix() for path in found)

    def results(self) -> dict[str, int]:
        names = sorted(f"results/{path.name}" for path in self.path.glob("results/[!.]*.npz"))
        return {name: self.size(name) or 0 for name in names}

    def size(self, name: str) -> int | None:
        path = self.path / name
        return path.stat().st_size if not self._link(name) and path.is_file() else None

    def open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def write(self, name: str, data: bytes) -> None:
        with self._replacing(name) as scratch:
            scratch.write_bytes(data)

    def duplicate(self, source: str, name: str) -> bool:
        try:
            with self._replacing(name) as scratch:
                os.link(self.path / source, scratch)
        except OSError:  # such as a file system without hard links
            return False
        return True

    def room(self) -> int:
        return free_bytes(self.path)

    @contextmanager
    def building(self, folder: str) -> Iterator[str]:
        path = self.path / folder
        with staging(path) as stage:
            yield (stage / "store").relative_to(self.path).as_posix()
            if (stage / "store/zarr.json").exists():  # or another process has just built it
                for leftover in stage.rglob("*.partial"):
                    leftover.unlink()
                if os.path.lexists(path):
                    discard(path)
                (stage / "store").rename(path)

    def _link(self, name: str) -> Path | None:
        """The first symbolic link on the way to a file, below its store's folder."""
        parts = name.split("/")
        first = {"stores": 2, "results": 1}.get(parts[0], int(parts[0].endswith(".zarr")))
        steps = (self.path.joinpath(*parts[: n + 1]) for n in range(first, len(parts)))
        return next((step for step in steps if step.is_symlink()), None)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        if link := self._link(name):
            link.unlink(missing_ok=True)
        with replacing(self.path / name) as scratch:
            yield scratch


def discard(path: Path) -> None:
    """Remove a store; it vanishes at once, however long its files take to delete."""
    doomed = path.with_name(f".{uuid.uuid4().hex}.partial")
    path.rename(doomed)
    if doomed.is_symlink():
        doomed.unlink()
    else:
        shutil.rmtree(doomed)


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(one for one in (path, *path.parents) if one.exists())).free


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, for one process at a time. It stays if the block fails."""
    from filelock import FileLock

    stage = target.with_name(f".{target.name}.incoming")
    links = (stage, stage / "lock", stage / "store", stage / "zip")
    if stage.is_file() or any(path.is_symlink() for path in links):
        raise OodError(f"{stage} should be a plain folder, without links; remove it.")
    lock = FileLock(stage / "lock", mode=0o666)
    while not lock.is_locked:
        stage.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, FileExistsError):  # its last user has just removed it
            stage.mkdir(exist_ok=True)
            lock.acquire()
    done = False
    try:
        yield stage
        done = True
    finally:
        with suppress(OSError):
            if done or all(path.name == "lock" for path in stage.iterdir()):
                discard(stage)
        lock.release()
