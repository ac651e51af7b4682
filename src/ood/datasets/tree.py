"""The files under a dataset's root."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from ood.datasets.samples import Media
from ood.errors import OodError, some

_IMAGES = "avif bmp gif jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tif tiff webp"
_VIDEOS = "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv ts webm wmv"
_MEDIA: dict[str, Media] = dict.fromkeys(_IMAGES.split(), "image")
_MEDIA |= dict.fromkeys(_VIDEOS.split(), "video")
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "Thumbs.db", "desktop.ini"}
SUFFIXES = tuple(_MEDIA)

K = TypeVar("K")
Wanted = Callable[[str], object]
_Key = tuple[str, str, Media | None]


class LayoutError(OodError):
    """A dataset's folder lacks something. The catalogue adds the layout and the download page."""


def media_of(path: str) -> Media | None:
    _, dot, suffix = path.rpartition(".")
    return _MEDIA.get(suffix.lower()) if dot else None


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def folder_of(path: str) -> str:
    return path.rpartition("/")[0].rpartition("/")[2]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


@lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """`shooting goal (soccer)` and `Shooting_goal_-soccer-` are one class."""
    return re.sub(r"[\W_]+", "", as_text(name)).casefold()


def as_text(name: str) -> str:
    """A file name as the same valid Unicode on every system (macOS decomposes accents)."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


class Tree:
    """Every file under `root` but hidden ones, as sorted relative paths. Links are followed.

    `beside` names a folder next to the root that may hold the annotations instead, as
    `ucfTrainTestlist` does when the root is `UCF-101`.
    """

    def __init__(self, root: Path, beside: str = "") -> None:
        self.root, self._beside = root, beside
        self.folders = dict(sorted(_walk(str(root), "", frozenset())))  # "a/b/" -> files' names

    @cached_property
    def files(self) -> list[str]:
        return sorted(folder + name for folder, names in self.folders.items() for name in names)

    def media(self, media: Media) -> list[str]:
        return [path for path in self.files if media_of(path) == media]

    def annotation(self, *names: str) -> Path:
        """The first of `names` that is anywhere under the root, in any letter case."""
        if found := self.optional(*names):
            return found
        raise LayoutError(f"{names[-1]} is not under {self.root}.")

    def optional(self, *names: str) -> Path | None:
        for name in names:
            if paths := self._annotations.get(name.casefold()):
                return self.root / self.one(paths)
        return self._neighbour.optional(*names) if self._neighbour else None

    def find(self, name: str, media: Media, where: Wanted | None = None) -> str | None:
        """The image or video called `name` or `folder/name`, in any letter case and format."""
        folder, _, name = name.rpartition("/")
        index = self._by_folder if folder else self._by_stem
        paths = index.get((class_key(folder), as_text(name).casefold(), media), [])
        paths = list(filter(where, paths))
        return self.one(paths) if paths else None

    @cached_property
    def _neighbour(self) -> "Tree | None":
        folder = Path(os.path.normpath(self.root / ".." / self._beside))
        return Tree(folder) if self._beside and folder.is_dir() else None

    @cached_property
    def _annotations(self) -> dict[str, list[str]]:
        return _index(
            (path for path in self.files if not media_of(path)),
            lambda path: path.rpartition("/")[2].casefold(),
        )

    @cached_property
    def _by_stem(self) -> dict[_Key, list[str]]:
        return _index(self.files, lambda path: _key("", path))

    @cached_property
    def _by_folder(self) -> dict[_Key, list[str]]:
        return _index(self.files, lambda path: _key(folder_of(path), path))

    def one(self, paths: list[str]) -> str:
        """The first of several files that have one name, provided that they are copies."""
        first, *others = paths
        if not all(filecmp.cmp(self.root / first, self.root / p, shallow=False) for p in others):
            raise OodError(
                f"Different files under {self.root} have one name: {some(paths)}. "
                "Remove one, or point --root at the copy to use."
            )
        return first


def _key(folder: str, path: str) -> _Key:
    return class_key(folder), as_text(stem(path)).casefold(), media_of(path)


def _index(paths: Iterable[str], key: Callable[[str], K]) -> dict[K, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[key(path)].append(path)
    return found


def _walk(
    folder: str, prefix: str, above: frozenset[tuple[int, int]]
) -> Iterator[tuple[str, list[str]]]:
    status = os.stat(folder)  # noqa: PTH116
    identity = (status.st_dev, status.st_ino)
    if identity in above:  # a link back to a parent
        return
    names, others = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_litter(name := entry.name):
                if entry.is_file(follow_symlinks=False):
                    names.append(name)
                else:
                    others.append(entry)
    for entry in others:
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {identity})
        elif entry.is_symlink():  # a broken link is reported when it is read
            names.append(entry.name)
    if names:
        yield prefix, sorted(names)
