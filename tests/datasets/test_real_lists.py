"""The real annotation files give the published counts, and their splits do not leak."""

from itertools import pairwise

import numpy as np
import pytest

import ood
from ood.datasets.catalog import class_lists, datasets
from ood.datasets.catalog.benchmarks import builtin
from ood.datasets.load import load_dataset
from ood.datasets.readers import image_tables, lists, segments, youtube
from ood.datasets.tree import Tree
from ood.errors import OodError
from ood.protocols.data import Arrays, Data
from ood.protocols.leaks import without_leaks


@pytest.fixture
def listed(real_data):
    """Every sample that a real list names, whether or not its file is at hand."""
    readers = {
        "mimetics10": (youtube.mimetics, "annotations/mimetics"),
        "mimetics50": (youtube.mimetics, "annotations/mimetics"),
        "kinetics400": (youtube.kinetics, "annotations/kinetics400"),
        "rareact": (youtube.rareact, "annotations/rareact"),
        "sims4action": (segments.sims4action, "annotations/sims4action"),
        "isic2018": (image_tables.isic2018, "annotations/isic2018"),
        "miniimagenet": (image_tables.miniimagenet, "annotations/miniimagenet"),
        "ucf101": (lists.ucf101, "ucf101"),
        "hmdb51": (lists.hmdb51, "hmdb51"),
    }

    def read(name, split):
        reader, folder = readers[name]
        return list(dict.fromkeys(reader(Tree(real_data / folder), datasets()[name], split)))

    return read


@pytest.mark.parametrize(
    ("name", "split", "samples", "classes", "groups"),
    [
        ("mimetics50", "test", 713, 50, 560),
        ("mimetics10", "test", 136, 10, None),
        ("ucf101", "train", 9537, 101, 101 * 18),
        ("ucf101", "test", 3783, 101, 101 * 7),
        ("ucf101", "train2", 9586, 101, None),
        ("ucf101", "test3", 3696, 101, None),
        ("hmdb51", "train", 3570, 51, None),
        ("hmdb51", "test", 1530, 51, None),
        ("hmdb51", "unused", 1666, 51, None),
        ("hmdb51", "all", 6766, 51, None),
        ("rareact", "test", 1975, 128, None),
        ("sims4action", "train", 8212, 10, 587),  # the list has one video's 5 chunks twice
        ("sims4action", "val", 1684, 10, 118),
        ("sims4action", "test", 3331, 10, 236),
        ("kinetics400", "val", 19906, 400, 19906),
        ("isic2018", "val", 193, 7, None),
        ("isic2018", "test", 1512, 7, None),
        ("miniimagenet", "val", 9600, 16, None),
        ("miniimagenet", "test", 12000, 20, None),
    ],
)
def test_counts(listed, name, split, samples, classes, groups):
    rows = listed(name, split)
    assert len({row.id for row in rows}) == len(rows) == samples
    assert datasets()[name].published(split)[None] == samples
    assert len({row.labels[0] for row in rows}) == classes
    assert groups in (None, len({row.group for row in rows}))


@pytest.mark.parametrize(
    ("name", "counts"), [("ucf_to_hmdb", [1877, 746, 510]), ("hmdb_to_ucf", [1190, 510, 746])]
)
def test_source_shift_counts_in_a_dry_run(real_data, tmp_path, name, counts):
    # The real files include no HMDB51 clip of some splits, so each split is given one.
    (tmp_path / "lists").symlink_to(real_data / "hmdb51/testTrainMulti_7030_splits")
    for line in (tmp_path / "lists/golf_test_split1.txt").read_text().splitlines():
        (tmp_path / line.split()[0]).touch()
    roots = {"ucf101": real_data / "ucf101", "hmdb51": tmp_path}
    rows = ood.check_data(benchmark=name, root=roots).rows
    assert [row["expected"] for row in rows if row["class"] is None] == counts


def test_sims4action_chunks_of_the_benchmark(listed):
    kept = builtin()["topdown_synthetic"].selections[-1].classes
    rows = [row for row in listed("sims4action", "val") if row.labels[0] in kept]
    assert (len(rows), len({row.group for row in rows})) == (1002, 65)


@pytest.mark.parametrize(
    ("name", "classes", "count"),
    [
        ("ucf101", "ucf101", 13320),
        ("ucf101", "ucf31", 3965),
        ("hmdb51", "hmdb22", 3288),
        ("hmdb51", "hmdb34", 4366),
    ],
)
def test_split_all_holds_every_video(real_data, name, classes, count):
    [samples] = load_dataset(name, ["all"], real_data / name)
    assert samples.only({"label": class_lists()[classes]}).expected == count


def as_data(rows, offset):
    """Listed samples as a probe sees them, each with content of its own."""
    features = np.arange(offset, offset + len(rows), dtype=np.float32)[:, None]
    ids, _, labels, groups, *_ = zip(*rows, strict=True)
    return Data.of(Arrays(features, [label for (label,) in labels], ids, groups))


@pytest.mark.parametrize(
    ("name", "train", "test"),
    [(name, f"train{n}", f"test{n}") for name in ("ucf101", "hmdb51") for n in ("", 2, 3)]
    + [("sims4action", "train", "val"), ("sims4action", "train", "test")],
)
def test_official_splits_pass_the_leak_check_and_a_moved_clip_does_not(listed, name, train, test):
    train, test = listed(name, train), listed(name, test)
    kept = without_leaks(as_data(train, 0), [as_data(test, 10**6)], False)
    assert len(kept.ids) == len(train)
    moved = next(a for a, b in pairwise(test) if a.group == b.group)
    test.remove(moved)
    with pytest.raises(OodError, match="Leak: 1 group"):
        without_leaks(as_data([*train, moved], 0), [as_data(test, 10**6)], False)


@pytest.mark.parametrize(
    ("name", "split", "found", "classes"),
    [
        ("eurosat", "all", 3000, 10),
        ("cropdiseases", "train", 600, 10),
        ("coil100", "all", 1224, 17),
        ("ucf101", "train", 120, 10),
        ("ucf101", "test", 60, 10),
        ("hmdb51", "all", 8, 6),
    ],
)
def test_real_files(real_data, name, split, found, classes):
    [samples] = load_dataset(name, [split], real_data / name)
    assert (len(samples.rows), len({row.labels[0] for row in samples.rows})) == (found, classes)


def test_real_kinetics_clips_named_by_youtube_id(real_data, tmp_path):
    (tmp_path / "clips").symlink_to(real_data / "kinetics400")
    (tmp_path / "lists").symlink_to(real_data / "annotations/kinetics400")
    [val] = load_dataset("kinetics400", ["val"], tmp_path)
    assert [row.labels for row in val.rows] == [("using segway",)] * 3
