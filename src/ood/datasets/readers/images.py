"""Image datasets whose labels are in their folder or file names."""

from ood.datasets.catalog import Entry
from ood.datasets.readers import class_key, spellings
from ood.datasets.samples import Sample, Splits
from ood.datasets.tree import LayoutError, Tree, as_text, stem


def eurosat(tree: Tree, entry: Entry) -> Splits:
    official = spellings(entry)
    folders = {path: path.rpartition("/")[0].rpartition("/")[2] for path in tree.media("image")}
    classes = {folder: official.get(class_key(folder)) for folder in set(folders.values())}
    labels = {
        path: label
        for path, folder in folders.items()
        if (label := classes[folder]) and not path.lower().endswith((".tif", ".tiff"))
    }
    if not labels:
        raise LayoutError(
            f"{tree.root} has no RGB images in EuroSAT's class folders "
            "(the 13-band TIFF edition is a different download)."
        )
    rgb = Tree(tree.root, list(labels))
    rows = (
        Sample(as_text(stem(path)), rgb.find(stem(path), "image"), (label,))
        for path, label in labels.items()
    )
    return {"all": list(rows)}
