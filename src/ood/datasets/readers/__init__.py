"""Readers of official layouts.

Each takes a `Tree`, its catalogue `Entry` and a split, and gives that split's samples.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from ood.datasets.catalog import Entry, class_lists
from ood.datasets.folders import split_of
from ood.datasets.samples import Sample
from ood.datasets.tables import Row
from ood.datasets.tree import LayoutError, Tree, Wanted, as_text, class_key, folder_of, stem


class Unlisted(list[Sample]):
    """Samples that were read off the files, with no list to tell which ones are absent."""


@cache
def spellings(classes: str) -> dict[str, str]:
    """The official spelling of each name in a class list, by `class_key`."""
    return {class_key(name): name for name in class_lists()[classes]}


def official(row: Row, name: str, classes: str) -> str:
    if label := spellings(classes).get(class_key(name)):
        return label
    raise row.error(f"{name!r} is not a class of {classes}.")


def class_folders(
    tree: Tree,
    entry: Entry,
    split: str,
    label_of: Callable[[str], str | None] | None = None,
    *,
    unsplit: str = "",
    where: Wanted | None = None,
    lacking: str = "",
) -> list[tuple[str, str, str]]:
    """The class, name and path of each file in one of a split's class folders.

    `label_of` gives a folder's class; by default that is the official one of the same name. Class
    folders below no split folder belong to the split `unsplit`. `lacking` is the list not found.
    """
    label_of = cache(label_of or (lambda folder: spellings(entry.name).get(class_key(folder))))
    found: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in filter(where, tree.media(entry.media)):
        if label := label_of(folder_of(path)):
            above = f"{tree.root.name}/{path}".rsplit("/", 2)[0]
            side = "all" if split == "all" else split_of(above)
            found[side][label, as_text(stem(path))].append(path)
    files = found.get(split) or (found.get("") if split == unsplit and len(found) == 1 else None)
    if not files:
        folders = "class folders" if split == "all" else f"class folders in a {split} folder"
        neither = f"neither {lacking} nor" if lacking else "no"
        raise LayoutError(f"{tree.root} has {neither} {entry.media}s in {entry.name}'s {folders}.")
    return [(*key, tree.one(paths)) for key, paths in files.items()]
