"""From what a user calls a place to the `Place`."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ood.errors import OodError
from ood.store.places import Folder, Place, staging
from ood.store.urls import Url, is_url, public
from ood.store.zips import Zip
from ood.workspace import PathLike


@contextmanager
def reach(where: PathLike, writing: bool = False) -> Iterator[Place]:
    """A folder, a `.zip` or a URL. What is written to a zip lands when the block ends well."""
    if not str(where).strip():
        raise OodError("Name a folder, a .zip file or a URL.")
    zipped = public(where).lower().endswith(".zip")
    if is_url(where) and not str(where).startswith("file://"):
        if zipped:
            yield from _remote_zip(Url(str(where)), writing)
        else:
            yield Url(str(where))
        return
    path = Path(str(where).removeprefix("file://")).expanduser().absolute()
    if not (writing or path.exists()):
        raise OodError(f"{path} does not exist.")
    if zipped and not path.is_dir():
        yield from _local_zip(path, writing)
    elif path.is_file():
        raise OodError(f"{path} is a file; name a folder, a .zip file or a URL.")
    else:
        yield Folder(path, loose=not writing)


def _local_zip(path: Path, writing: bool) -> Iterator[Place]:
    with ExitStack() as stack:
        real = path.resolve()
        scratch = stack.enter_context(staging(real)) / "zip" if writing else None
        if scratch:
            stack.callback(scratch.unlink, missing_ok=True)
        old = stack.enter_context(path.open("rb")) if path.exists() else None
        with closing(Zip(str(path), old, scratch)) as place:
            yield place
            changed = place.finish()
        if changed and scratch:
            if old:
                old.close()
                shutil.copymode(real, scratch)
            scratch.replace(real)


def _remote_zip(url: Url, writing: bool) -> Iterator[Place]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "zip"
        exists = url.size("") is not None
        if not (writing or exists):
            raise OodError(f"{url.shown} does not exist, or cannot be reached.")
        old = stack.enter_context(url.open("")) if exists else None
        with closing(Zip(url.shown, old, scratch, url.explained)) as place:
            yield place
            changed = place.finish()
        if changed:
            url.upload(scratch)
