"""Video datasets of whole clips, named in plain lists or by a fixed scheme."""

import json
import re
from collections import Counter
from itertools import product

from ood.datasets.catalog import Entry, class_lists
from ood.datasets.folders import split_of
from ood.datasets.readers import Unlisted, class_folders, official, spellings
from ood.datasets.samples import Sample
from ood.datasets.tables import read_list, read_text
from ood.datasets.tree import Tree, Wanted, class_key, folder_of, stem
from ood.errors import OodError

_HMDB_TAGS = {"unused": "0", "train": "1", "test": "2"}
_MIT_LISTS = {"train": "trainingSet.csv", "val": "validationSet.csv"}
_TOYBOX_OBJECTS = 30


def _fold(split: str) -> tuple[str, str]:
    """`train` and `test` are official split 1; `train2`, `test2`, `train3`, `test3` the others."""
    return (split[:-1], split[-1]) if split[-1].isdigit() else (split, "1")


def _in_split(split: str) -> Wanted:
    """Files in the split's folder or in none, where two splits may use one name."""
    return lambda path: split_of("/".join(path.split("/")[:-2])) in (split, "")


def ucf101(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    side, fold = _fold(split)
    rows = []
    for row in read_list(tree.annotation(f"{side}list0{fold}.txt")):
        name = stem(row["file"])
        if not (match := re.fullmatch(r"v_(\w+?)_(g\d\d)_c\d\d", name, re.IGNORECASE)):
            raise row.error(f"expected <Class>/v_<Class>_gNN_cNN.avi, not {row['file']!r}.")
        label = official(row, folder_of(row["file"]) or match[1], entry.name)
        rows.append(Sample(name, tree.find(name, "video"), (label,), f"{label}_{match[2].lower()}"))
    return rows


def hmdb51(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    side, fold = _fold(split)
    rows = []
    for label in entry.classes:
        for row in read_list(tree.annotation(f"{label}_test_split{fold}.txt")):
            if row.get("value") not in _HMDB_TAGS.values():
                raise row.error(f"expected 0, 1 or 2 after the name, not {row.get('value')!r}.")
            if side == "all" or row["value"] == _HMDB_TAGS[side]:
                name = stem(row["file"])
                title = name.rpartition(f"_{label}_")[0] or name
                rows.append(Sample(name, tree.find(name, "video"), (label,), f"{label}/{title}"))
    return rows


def mit(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    def label_of(folder: str) -> str:
        return re.sub(r"[ _]", "+", folder.lower())

    if not (listing := tree.optional(_MIT_LISTS[split])):
        files = class_folders(tree, entry, split, label_of, lacking=_MIT_LISTS[split])
        return Unlisted(Sample(f"{label}/{name}", path, (label,)) for label, name, path in files)
    rows = []
    for row in read_list(listing):
        if not (label := label_of(folder_of(row["file"]))):
            raise row.error(f"expected <class>/<name>.mp4, not {row['file']!r}.")
        id = f"{label}/{stem(row['file'])}"
        rows.append(Sample(id, tree.find(id, "video", _in_split(split)), (label,)))
    return rows


def actorshift(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    names = ("train.csv",) if split == "train" else ("test.csv", "val.csv")
    if not (listing := tree.optional(*names)):
        files = class_folders(tree, entry, split, unsplit="test", lacking=names[-1])
        return Unlisted(Sample(f"{label}/{name}", path, (label,)) for label, name, path in files)
    listed = list(read_list(listing))
    uses = Counter(map(stem, {row["file"] for row in listed}))
    rows = []
    for row in listed:
        name, label = stem(row["file"]), official(row, row["value"], entry.name)
        path = tree.find(f"{folder_of(row['file'])}/{name}", "video")
        if not path and uses[name] == 1:
            path = tree.find(name, "video")
        rows.append(Sample(f"{label}/{name}", path, (label,)))
    return rows


def tinyvirat(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    file = tree.annotation(f"tiny_{split}.json", f"tiny_{split}_v2.json")
    classes, rows = spellings(entry.name), []
    try:
        for clip in json.loads(read_text(file)):
            name = f"{folder_of(clip['path'])}/{stem(clip['path'])}"
            labels = tuple(sorted({classes[class_key(label)] for label in clip["label"]}))
            path = tree.find(name, "video", _in_split(split))
            rows.append(Sample(f"{split}/{name}", path, (labels,), f"{split}/{clip['video_id']}"))
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise OodError(
            f"{file} is not a list of clips, each with a path, a video_id and TinyVIRAT labels "
            f"({type(error).__name__}: {error}). Use the file of TinyVIRAT-v2."
        ) from None
    return rows


def toybox(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    """Every video that the naming scheme implies, and any other that follows it."""
    numbers = [f"{number:02}" for number in range(1, _TOYBOX_OBJECTS + 1)]
    videos = set(product(entry.classes, numbers, class_lists()["toybox.transformation"]))
    for path in tree.media("video"):
        match = re.fullmatch(r"([a-z]+)_(\d\d)_pivothead_([a-z]+)", stem(path).lower())
        if match and match[1] in entry.classes:
            videos.add(match.groups())
    rows = []
    for category, number, motion in videos:
        name, toy = f"{category}_{number}_pivothead_{motion}", f"{category}_{number}"
        rows.append(Sample(name, tree.find(name, "video"), (category, motion, toy), toy))
    return rows
