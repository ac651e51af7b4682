"""From a path as a manifest spells it to the file, and to a name that is safe to share."""

import os
import posixpath
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ood.datasets.tree import as_text
from ood.digests import fingerprint


class Location(NamedTuple):
    name: str  # depends on no other row, and shows no folder that an absolute path passes through
    path: str | None  # from the root; None where there is no such file


class Locator:
    """`root` has no links in it, so that a path may lead out of it through `..`."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._known: dict[str, Location] = {}  # by path from the root: one file has one name
        self._listing, self._folder = cache(_listing), cache(self._find_folder)
        self.find = cache(self._find)

    def _find(self, text: str) -> Location:
        if "\\" in text and not os.path.lexists(Path(self._root, text)):
            text = text.replace("\\", "/")
        folder, file = posixpath.split(posixpath.normpath(text))
        folder, disguise = self._folder(folder)
        found = self._entry(folder, file)
        path = posixpath.join(folder, found or file)
        name = as_text(posixpath.join(disguise, found or file) if disguise else path)
        return self._known.setdefault(path, Location(name, found and path))

    def _find_folder(self, folder: str) -> tuple[str, str]:
        """The folder from the root, and what stands for it in names if it must not be shown."""
        disguise = ""
        if (given := Path(os.path.expanduser(folder))).is_absolute():  # noqa: PTH111
            inside = (top for top in (given, *given.parents) if os.path.realpath(top) == self._root)
            if top := next(inside, None):
                folder = given.relative_to(top).as_posix()
            else:
                disguise = f"~{fingerprint(as_text(str(given)))[:12]}"
                folder = Path(os.path.relpath(given, self._root)).as_posix()
        found = ""
        for part in Path(folder).parts:
            found = posixpath.join(found, self._entry(found, part) or part)
        return found, disguise

    def _entry(self, folder: str, name: str) -> str | None:
        """`name` as the folder spells it: Windows and macOS forgive letter case and accents."""
        if os.path.lexists(f"{self._root}/{folder}/{name}"):
            return name
        return self._listing(f"{self._root}/{folder}").get(_loosely(name))


def _loosely(name: str) -> str:
    return as_text(name).strip().casefold()


def _listing(folder: str) -> dict[str, str | None]:
    """A folder's entries by their loose names; None where that leaves a choice."""
    found: dict[str, str | None] = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():  # noqa: PTH112, PTH208
        found[_loosely(name)] = None if _loosely(name) in found else name
    return found
