"""The files under a dataset's root."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ood.datasets.samples import Media
from ood.errors import OodError, some

_IMAGES = "avif bmp gif jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tif tiff webp"
_VIDEOS = "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv ts webm wmv"
_MEDIA: dict[str, Media] = dict.fromkeys(_IMAGES.split(), "image")
_MEDIA |= dict.fromkeys(_VIDEOS.split(), "video")
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"}


class LayoutError(OodError):
    """A dataset's folder lacks something. The catalogue adds the layout and the download page."""


def media_of(path: str) -> Media | None:
    return _MEDIA.get(path.rpartition(".")[2].lower())


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def as_text(name: str) -> str:
    """A file name as the same valid Unicode on every system (macOS decomposes accents)."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


class Tree:
    """Every file under `root` but hidden ones, as sorted relative paths. Links are followed."""

    def __init__(self, root: Path, files: list[str] | None = None) -> None:
        self.root = root
        self.files = sorted(_walk(str(root), "", frozenset())) if files is None else files

    def media(self, media: Media) -> list[str]:
        return [path for path in self.files if media_of(path) == media]

    def annotation(self, name: str) -> Path:
        """The annotation file `name`, in any letter case, anywhere under the root."""
        ending = f"/{name}".casefold()
        paths = [path for path in self.files if f"/{path}".casefold().endswith(ending)]
        if paths:
            return self.root / self._one(paths)
        raise LayoutError(f"{name} is not under {self.root}.")

    def find(self, name: str, media: Media) -> str | None:
        """The image or video called `name`, in any folder, letter case and format."""
        paths = self._stems.get((as_text(name).casefold(), media))
        return self._one(paths) if paths else None

    @cached_property
    def _stems(self) -> dict[tuple[str, Media | None], list[str]]:
        found = defaultdict(list)
        for path in self.files:
            found[as_text(stem(path)).casefold(), media_of(path)].append(path)
        return found

    def _one(self, paths: list[str]) -> str:
        first, *others = paths
        if not all(filecmp.cmp(self.root / first, self.root / p, shallow=False) for p in others):
            raise OodError(
                f"Different files under {self.root} have one name: {some(paths)}. "
                "Remove one, or point --root at the copy to use."
            )
        return first


def _walk(folder: str, prefix: str, above: frozenset[tuple[int, int]]) -> Iterator[str]:
    status = os.stat(folder)  # noqa: PTH116
    identity = (status.st_dev, status.st_ino)
    if identity in above:  # a link back to a parent
        return
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith(".") and e.name not in _LITTER]
    for entry in visible:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {identity})
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            yield prefix + entry.name
