"""Datasets that list segments of YouTube videos."""

import re

from ood.datasets.catalog import Entry, class_lists
from ood.datasets.readers import class_key
from ood.datasets.samples import Sample, Splits
from ood.datasets.tables import read_table
from ood.datasets.tree import Tree


def mimetics(tree: Tree, entry: Entry) -> Splits:
    official = {class_key(name): name for name in class_lists()["mimetics50"]}
    wanted = set(entry.classes)
    rows = []
    columns = ("label", "youtube_id", "time_start", "time_end")
    for row in read_table(tree.annotation("mimetics_v1.0.csv"), columns):
        label, video = official.get(class_key(row["label"])), row["youtube_id"]
        if label is None:
            raise row.error(f"{row['label']!r} is not a Mimetics class.")
        if not re.fullmatch(r"[\w-]{11}", video):  # a spreadsheet turns -abc... into #NAME?
            raise row.error(f"{video!r} is not a YouTube id; use the file as it was downloaded.")
        if label in wanted:
            id = f"{video}_{row.number('time_start'):06.0f}_{row.number('time_end'):06.0f}"
            rows.append(Sample(id, tree.find(id, "video"), (label,), video))
    return {"test": rows}
