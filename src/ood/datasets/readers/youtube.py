"""Datasets that list segments of YouTube videos."""

import re
from collections import Counter

from ood.datasets.catalog import Entry
from ood.datasets.readers import Unlisted, class_folders, official, spellings
from ood.datasets.samples import Sample, segment_id
from ood.datasets.tables import Row, read_table
from ood.datasets.tree import Tree, class_key

_CLIP = ("youtube_id", "time_start", "time_end")


def kinetics(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    """Copies name a clip with or without its times, so its id is the YouTube id alone."""
    size = entry.name.removeprefix("kinetics")
    prefixes = (f"kinetics-{size}_", f"kinetics{size}_", f"kinetics_{size}_", "kinetics_", "")
    sides = ("validate", "val") if split == "val" else (split,)
    if not (table := tree.optional(*(f"{p}{side}.csv" for p in prefixes for side in sides))):
        files = class_folders(tree, entry, split, lacking=f"{split}.csv")
        ids = _ids([name for _, name, _ in files])
        return Unlisted(Sample(ids[name], path, (label,), name[:11]) for label, name, path in files)
    clips = []
    for row in read_table(table, _CLIP if split == "test" else ("label", *_CLIP)):
        label = row.get("label") if split == "test" else row["label"]
        if label and size == "400":
            label = official(row, label, entry.name)
        else:  # the editions of Kinetics700 may differ in a name
            label = spellings(entry.name).get(class_key(label), label)
        clips.append((_clip_name(row), label))
    ids = _ids([name for name, _ in clips])
    return [
        Sample(ids[name], _find(tree, name) or _find(tree, ids[name]), (label,), name[:11])
        for name, label in clips
    ]


def _ids(names: list[str]) -> dict[str, str]:
    uses = Counter(name[:11] for name in set(names))
    return {name: name[:11] if uses[name[:11]] == 1 else name for name in names}


def _find(tree: Tree, name: str) -> str | None:
    """A clip's replacement, where the download has one for a corrupt file; else the clip."""
    return tree.find(name, "video", lambda path: "replacement" in path) or tree.find(name, "video")


def mimetics(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    rows = []
    for row in read_table(tree.annotation("mimetics_v1.0.csv"), ("label", *_CLIP)):
        label, name = official(row, row["label"], "mimetics50"), _clip_name(row)
        if label in entry.classes:
            rows.append(Sample(name, tree.find(name, "video"), (label,), name[:11]))
    return rows


def rareact(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    """One sample for each positive row, although some rows share a segment."""
    columns = ("id", "video_id", "start", "end", "verb", "noun", "annotation")
    rows = []
    for row in read_table(tree.annotation("rareact.csv"), columns):
        if row.number("annotation") == 1:
            video, start, end = _video(row, "video_id"), row.seconds("start"), row.seconds("end")
            id = f"{segment_id(video, start, end)}#{row.number('id'):.0f}"
            label = official(row, f"{row['verb']} {row['noun']}", entry.name)
            rows.append(Sample(id, tree.find(video, "video"), (label,), video, start, end))
    return rows


def _clip_name(row: Row) -> str:
    times = f"{row.seconds('time_start'):06.0f}_{row.seconds('time_end'):06.0f}"
    return f"{_video(row, 'youtube_id')}_{times}"


def _video(row: Row, column: str) -> str:
    if not re.fullmatch(r"[\w-]{11}", video := row[column]):  # a spreadsheet makes -abc... #NAME?
        raise row.error(f"{video!r} is not a YouTube id; use the file as it was downloaded.")
    return video
