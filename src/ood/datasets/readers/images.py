"""Image datasets whose labels are in their folder or file names, or in a binary file."""

import re

from ood.datasets.catalog import Entry
from ood.datasets.readers import Unlisted, class_folders
from ood.datasets.samples import Sample
from ood.datasets.tree import Tree, as_text
from ood.errors import OodError

_STL10_BYTES = 3 * 96 * 96


def eurosat(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    files = class_folders(tree, entry, split, where=lambda p: not re.search(r"(?i)\.tiff?$", p))
    return Unlisted(Sample(name, path, (label,)) for label, name, path in files)


def cropdiseases(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    def label_of(folder: str) -> str | None:
        return as_text(folder) if "___" in folder else None

    files = class_folders(tree, entry, split, label_of, unsplit="train")
    return Unlisted(Sample(f"{label}/{name}", path, (label,)) for label, name, path in files)


def coil100(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    rows = []
    for number in range(1, 101):
        for angle in range(0, 360, 5):
            name = f"obj{number}__{angle}"
            png = tree.find(name, "image", lambda path: path.lower().endswith(".png"))
            rows.append(Sample(name, png or tree.find(name, "image"), (f"obj{number}", str(angle))))
    return rows


def stl10(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    pictures = tree.annotation(f"{split}_X.bin")
    count, rest = divmod(pictures.stat().st_size, _STL10_BYTES)
    labels = [""] * count
    if split != "unlabeled":
        file = tree.annotation(f"{split}_y.bin")
        codes = file.read_bytes()
        if not set(codes) <= set(range(1, len(entry.classes) + 1)):
            raise OodError(f"{file} has labels outside 1 to 10; download it again.")
        labels = [entry.classes[code - 1] for code in codes]
    if rest or len(labels) != count:
        raise OodError(
            f"{pictures} holds {count + rest / _STL10_BYTES:g} pictures for "
            f"{len(labels):,} labels; download it again."
        )
    path = pictures.relative_to(tree.root).as_posix()
    return [Sample(f"{split}/{n:05}", path, (label,), position=n) for n, label in enumerate(labels)]
