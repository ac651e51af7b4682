"""Image datasets that come with a CSV file of labels."""

import logging
import re
from collections import defaultdict

from ood.datasets.catalog import Entry
from ood.datasets.readers import Unlisted, class_folders, official, spellings
from ood.datasets.samples import Sample
from ood.datasets.tables import read_list, read_table
from ood.datasets.tree import Tree, class_key, stem

log = logging.getLogger("ood")

_ISIC_SPLITS = {"train": "Training", "val": "Validation", "test": "Test"}
_HAM = ("HAM10000_metadata.csv", "HAM10000_metadata.tab", "HAM10000_metadata")
_CHESTX_LISTS = {"train": "train_val_list.txt", "test": "test_list.txt"}


def isic2018(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    truth = f"ISIC2018_Task3_{_ISIC_SPLITS[split]}_GroundTruth.csv"
    labels = []
    if split == "train" and not tree.optional(truth) and (ham := tree.optional(*_HAM)):
        for row in read_table(ham, ("image_id", "dx")):
            labels.append((row["image_id"], official(row, row["dx"], entry.name)))
    else:
        for row in read_table(tree.annotation(truth), ("image", *entry.classes)):
            marked = [name for name in entry.classes if row.number(name)]
            if len(marked) != 1:
                raise row.error(f"expected one diagnosis, and found {len(marked)}.")
            labels.append((stem(row["image"]), marked[0]))
    lesions = _lesions(tree) if split == "train" else {}
    return [
        Sample(name, tree.find(name, "image"), (label,), lesions.get(name, ""))
        for name, label in labels
    ]


def _lesions(tree: Tree) -> dict[str, str]:
    groupings = "ISIC2018_Task3_Training_LesionGroupings.csv"
    if not (file := tree.optional(groupings, *_HAM)):
        log.warning(
            "%s is not under %s, so pictures of one lesion are not grouped.", groupings, tree.root
        )
        return {}
    rows = read_table(file, (("image", "image_id"), "lesion_id"))
    return {row.get("image") or row["image_id"]: row["lesion_id"] for row in rows}


def chestx(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    """Pictures with exactly one finding, among the few-shot benchmark's seven."""
    table = tree.annotation("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv")
    wanted = None
    if split in _CHESTX_LISTS:
        wanted = {stem(row["file"]) for row in read_list(tree.annotation(_CHESTX_LISTS[split]))}
    rows = []
    for row in read_table(table, ("Image Index", "Finding Labels")):
        name = stem(row["Image Index"])
        label = spellings(entry.name).get(class_key(row["Finding Labels"]))
        if label and (wanted is None or name in wanted):
            rows.append(Sample(name, tree.find(name, "image"), (label,), name.partition("_")[0]))
    return rows


def miniimagenet(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    classes = f"{entry.name}_{split}"
    if not (table := tree.optional(f"{split}.csv")):
        files = class_folders(tree, entry, "all", spellings(classes).get, lacking=f"{split}.csv")
        return Unlisted(Sample(name, path, (label,)) for label, name, path in files)
    listed = defaultdict(list)
    for row in read_table(table, (("filename", "image_name"), ("label", "class_name"))):
        label = official(row, row.get("label") or row["class_name"], classes)
        listed[label].append(stem(row.get("filename") or row["image_name"]))
    found = {name: tree.find(name, "image") for names in listed.values() for name in names}
    if not any(found.values()):
        found |= _by_rank(tree, listed)
    return [Sample(name, found[name], (label,)) for label in listed for name in listed[label]]


def _by_rank(tree: Tree, listed: dict[str, list[str]]) -> dict[str, str]:
    """In ImageNet itself, `n0193011200000004` is the class's fourth file by number."""
    files: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in tree.media("image"):
        if (match := re.fullmatch(r"(n\d{8})_(\d+)", stem(path))) and match[1] in listed:
            files[match[1]][int(match[2])].append(path)
    found: dict[str, str] = {}
    for label, numbered in files.items():
        ranks = {name: int(name[9:]) for name in listed[label] if re.fullmatch(r"n\d{16}", name)}
        if ranks and max(ranks.values()) <= len(numbered):  # ranks mean nothing in part of a class
            order = sorted(numbered)
            found |= {name: tree.one(numbered[order[rank - 1]]) for name, rank in ranks.items()}
    return found
