"""Places that fsspec reaches, and keeping their credentials out of messages."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from ood.errors import OodError
from ood.store.places import Place, join

_LOGIN = re.compile(r"(?<=://)([^/@:]*:(?!\d+/)[^?]*|[^/@]*)@")  # a secret key may hold a slash
_QUERY = re.compile(r"\?(.*)", re.DOTALL)


def is_url(where: object) -> bool:
    return isinstance(where, str) and "://" in where


def public(where: object) -> str:
    """A path as it is; a URL without its user, password and query."""
    return _QUERY.sub("", _LOGIN.sub("", str(where))) if is_url(where) else str(where)


class Url(Place):
    """An object store cannot rename, so a store is seen once its header, written last, is there."""

    near = False
    builds_in_place = True
    workers = 8

    def __init__(self, url: str) -> None:
        import fsspec

        self.shown = public(url).rstrip("/")
        hidden = [*_LOGIN.findall(url), *_QUERY.findall(url)]
        parts = [part for text in hidden for part in re.split(r"[:&=/]", text) if len(part) > 3]
        secrets = {form for text in hidden + parts for form in (text, unquote(text)) if form}
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._sizes: dict[str, dict[str, int]] = {}
        self._listing = threading.Lock()
        if url.startswith("s3://") and hidden:
            raise OodError(
                f"{self.shown}: S3 takes no credentials in a URL. "
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
        with self.explained():
            self._fs, root = fsspec.url_to_fs(url)
            self._fs.invalidate_cache()
        self._root = root.rstrip("/")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Each back end has errors of its own, and some of them quote the URL."""
        try:
            yield
        except OodError:
            raise
        except Exception as error:
            text = str(error).rstrip(".") or "no reason given"
            for secret in self._secrets:
                text = text.replace(secret, "***")
            if isinstance(error, ImportError) and self.shown.startswith("s3://"):
                raise OodError("S3 needs an extra: pip install 'ood-probes[s3]'.") from None
            raise OodError(
                f"{self.shown}: {text} ({type(error).__name__}). Check the address, the "
                "credentials and the connection; a transfer resumes when it is run again."
            ) from None

    def stores(self) -> list[str]:
        top = self._list("")
        if "zarr.json" in top:
            return [""]
        return [name for name in self._list("stores") if name.endswith(".zarr")]

    def results(self) -> dict[str, int]:
        return {name: size for name, size in self._list("results").items() if name.endswith(".npz")}

    def size(self, name: str) -> int | None:
        """One listing serves all the files of a store; headers alone need none."""
        folder, found, _ = name.partition(".zarr/")
        folder = folder + ".zarr" if found else ""
        with self.explained():
            if name in ("", join(folder, "zarr.json")):
                try:
                    about = self._fs.info(self._path(name))
                except FileNotFoundError:
                    return None
                return about["size"] if about["type"] == "file" else None
            with self._listing:
                if folder not in self._sizes:
                    listed = self._fs.find(self._path(folder), detail=True)
                    self._sizes[folder] = {path: about["size"] for path, about in listed.items()}
            return self._sizes[folder].get(self._path(name))

    def open(self, name: str) -> IO[bytes]:
        with self.explained():
            return self._fs.open(self._path(name), "rb", block_size=1 << 20)

    def read(self, name: str, size: int) -> bytes:
        with self.explained():
            return self._fs.cat_file(self._path(name), start=0, end=size) if size else b""

    def write(self, name: str, data: bytes) -> None:
        with self.explained():
            self._fs.pipe_file(self._ready(name), data)
        self._note(name, len(data))

    def upload(self, file: Path) -> None:
        """Make the URL itself a copy of `file`."""
        with self.explained():
            self._fs.put_file(str(file), self._ready(""))

    def duplicate(self, source: str, name: str) -> bool:
        try:
            with self.explained():
                self._fs.cp_file(self._path(source), self._ready(name))
        except OodError:  # not every back end can copy; the write that follows reports real faults
            return False
        self._note(name, self.size(source) or 0)
        return True

    def _note(self, name: str, size: int) -> None:
        for folder, sizes in list(self._sizes.items()):
            if name.startswith(folder):
                sizes[self._path(name)] = size

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def _ready(self, name: str) -> str:
        path = self._path(name)
        if not self._fs.async_impl:  # the others have no folders, and would make a bucket
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        return path

    def _list(self, folder: str) -> dict[str, int]:
        with self.explained():
            try:
                listed: list[dict[str, Any]] = self._fs.ls(self._path(folder), detail=True)
            except FileNotFoundError:
                return {}
        sizes = {one["name"].rstrip("/").rpartition("/")[2]: one["size"] or 0 for one in listed}
        return {join(folder, name): sizes[name] for name in sorted(sizes) if name[:1] != "."}
