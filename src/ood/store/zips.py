"""A workspace's stores and results in one `.zip` file. Nothing is ever unpacked by its own name."""

import re
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ood.errors import DamagedError, OodError
from ood.store.places import Place, free_bytes

_FAULTS = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError)
_UNSAFE = re.compile(r"^/|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
_TOP = r"(?:(?!__MACOSX/)[^./][^/]*/)?"  # a workspace that was zipped by hand has a top folder
_STORE = re.compile(rf"({_TOP}(?:stores/)?[^./][^/]*\.zarr)/.+")
_RESULT = re.compile(rf"{_TOP}results/[^./][^/]*\.npz")


class Zip(Place):
    """Writes go to a new zip at `scratch`; `finish` adds to it all else that the old one holds."""

    def __init__(
        self,
        shown: str,
        old: IO[bytes] | None,
        scratch: Path | None,
        guard: Callable[[], AbstractContextManager[None]] | None = None,  # explains remote faults
    ) -> None:
        self.shown, self._scratch, self._guard = shown, scratch, guard
        self.near = guard is None
        self._new: ZipFile | None = None
        self._closing, self._writing = ExitStack(), threading.Lock()
        self._members: dict[str, ZipInfo] = {}
        if old is None:
            return
        with self._explained(""):
            self._old = self._closing.enter_context(ZipFile(old))
        for member in self._old.infolist():
            name = member.filename
            if _UNSAFE.search(name) or stat.S_ISLNK(member.external_attr >> 16):
                raise OodError(f"{shown} holds {name!r}, a link or a path that leaves the zip.")
            if name in self._members:
                raise OodError(f"{shown} holds {name!r} twice; ask for a new zip.")
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # no bound on their output
                raise OodError(f"{shown}: {name!r} is neither stored nor deflated; zip it again.")
            self._members[name] = member

    def close(self) -> None:
        self._closing.close()

    def stores(self) -> list[str]:
        if "zarr.json" in self._members:
            return [""]
        return sorted({found[1] for name in self._members if (found := _STORE.fullmatch(name))})

    def results(self) -> dict[str, int]:
        return {n: one.file_size for n, one in self._members.items() if _RESULT.fullmatch(n)}

    def size(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def open(self, name: str) -> IO[bytes]:
        with self._explained(name):
            return self._old.open(name)

    def read(self, name: str, size: int) -> bytes:
        with self._explained(name):
            return super().read(name, size)

    def write(self, name: str, data: bytes) -> None:
        assert self._scratch is not None
        with self._writing:
            if self._new is None:
                self._new = self._closing.enter_context(ZipFile(self._scratch, "w"))
            member = ZipInfo(name)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            self._new.writestr(member, data)

    @contextmanager
    def building(self, folder: str) -> Iterator[str]:
        """The files of a store that is given up half-way are left out of the zip's directory."""
        try:
            yield folder
        except BaseException:
            if new := self._new:
                for name in [name for name in new.namelist() if name.startswith(f"{folder}/")]:
                    new.filelist.remove(new.NameToInfo.pop(name))
            raise

    def room(self) -> int | None:
        return free_bytes(self._scratch) if self._scratch else None

    def finish(self) -> bool:
        """Complete the new zip; False if nothing was written, so that the old one should stay."""
        if self._new is None or not self._new.filelist:
            return False
        self._new.comment = self._old.comment if self._members else b""
        for name in sorted(self._members.keys() - set(self._new.namelist())):
            old = self._members[name]
            member = ZipInfo(name, old.date_time)
            member.external_attr, member.compress_type = old.external_attr, old.compress_type
            member.file_size = old.file_size
            with self.open(name) as source, self._new.open(member, "w") as copy:
                while block := self._block(name, source):
                    copy.write(block)
        self._new.close()
        return True

    def _block(self, name: str, stream: IO[bytes]) -> bytes:
        with self._explained(name):
            return stream.read(1 << 20)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        with self._guard() if self._guard else nullcontext():
            try:
                yield
            except _FAULTS as error:
                if isinstance(error, OodError) or (self._guard and isinstance(error, OSError)):
                    raise
                raise DamagedError(
                    f"{self.show(name)} is damaged, or not a plain zip ({error}). "
                    "Get it again, or push to a new zip."
                ) from None
