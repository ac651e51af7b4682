"""Datasets whose samples are annotated stretches of longer videos."""

import logging
import re

from ood.datasets.catalog import Entry
from ood.datasets.readers import official
from ood.datasets.samples import Sample, segment_id
from ood.datasets.tables import Row, read_table, read_text
from ood.datasets.tree import Tree, stem

log = logging.getLogger("ood")

_SIMS_FPS = 30
_ACTION = re.compile(r"\s*(c\d{3})\s+(-?\d+\.?\d*)\s+(-?\d+\.?\d*)\s*")


def sims4action(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    """Chunks of the whole videos; or, where a video is absent, files that were cut from it."""
    columns = ("VideoName", "Activity1", "Split", "chunk_nr_in_video", "frame_start", "frame_end")
    rows = []
    for row in read_table(tree.annotation("SimsSplitsChunks.csv"), columns):
        if row["Split"].lower() != split:
            continue
        video, chunk = stem(row["VideoName"]), int(row.number("chunk_nr_in_video"))
        label = official(row, row["Activity1"], entry.name)
        sample = Sample(f"{video}_{chunk:03}", tree.find(video, "video"), (label,), video)
        if sample.path:
            start, end = (row.number(f"frame_{side}") / _SIMS_FPS for side in ("start", "end"))
            rows.append(sample._replace(start=start, end=end))
        else:
            rows.append(sample._replace(path=tree.find(f"{video}_{chunk}", "video")))
    return rows


def charadesego(tree: Tree, entry: Entry, split: str) -> list[Sample]:
    """One sample for each annotated stretch of time.

    Its `label` is every action that lasts for half of it or more; its `video_label` is every
    action in the video.
    """
    side, _, view = split.partition("_")
    table = tree.annotation(f"CharadesEgo_v1_{side}_only{view}.csv")
    listing = read_text(tree.annotation("Charades_v1_classes.txt"))
    classes = dict(re.findall(r"(?m)^(c\d{3})\s+(.*\S)", listing))
    rows, dropped = [], 0
    for row in read_table(table, ("id", "actions", "length")):
        video, length, actions = row["id"], row.number("length"), _actions(row, classes)
        everything = tuple(sorted({name for name, _, _ in actions}))
        timed = [(name, max(start, 0), min(end, length)) for name, start, end in actions]
        timed = [(name, start, end) for name, start, end in timed if start < end]
        dropped += len(actions) - len(timed)
        for _, start, end in timed:
            half = (end - start) / 2
            during = {name for name, a, b in timed if min(b, end) - max(a, start) >= half}
            labels = (tuple(sorted(during)), everything)
            path = tree.find(video, "video")
            rows.append(Sample(segment_id(video, start, end), path, labels, video, start, end))
    if dropped:
        log.info("%s: left out %d segments that cover no time of their video.", table.name, dropped)
    return rows


def _actions(row: Row, classes: dict[str, str]) -> list[tuple[str, float, float]]:
    actions = []
    for text in filter(str.strip, row.get("actions").split(";")):
        match = _ACTION.fullmatch(text)
        if not match or match[1] not in classes:
            raise row.error(
                f"expected a listed class and two times, as c156 3.9 12.0, not {text!r}."
            )
        actions.append((classes[match[1]], float(match[2]), float(match[3])))
    return actions
