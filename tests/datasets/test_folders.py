import os
import unicodedata

import pytest

from ood.datasets.load import load_dataset
from ood.errors import OodError
from tests.datasets.trees import Maker


def read(root, *paths, **options):
    for path in paths:
        Maker(root).media(path)
    return {
        s.split: {row.id: row.labels[0] for row in s.rows} for s in load_dataset(root, **options)
    }


def test_class_folders_with_odd_names_and_litter(tmp_path):
    odd = ["猫 [x]/a b.JPG", "train/deep/er/1.png", unicodedata.normalize("NFD", "café/é.webp")]
    litter = [
        "猫 [x]/._a b.JPG",
        ".cache/a.jpg",
        "__MACOSX/train/1.png",
        "train/a.txt",
        "cover.jpg",
    ]
    assert read(tmp_path, *odd, *litter) == {
        "all": {"猫 [x]/a b.JPG": "猫 [x]", "train/deep/er/1.png": "train", "café/é.webp": "café"}
    }


def test_split_folders_inside_wrappers(tmp_path):
    expected = {"train": {"Train/a/1.jpg": "a"}, "val": {"val/b/1.jpg": "b"}}
    assert read(tmp_path, "zip/set/Train/a/1.jpg", "zip/set/val/b/1.jpg") == expected
    assert read(tmp_path, splits=["Train"]) == {"train": expected["train"]}
    assert read(tmp_path, splits=["all"]) == {"all": expected["train"] | expected["val"]}
    with pytest.raises(OodError, match="Did you mean 'val'"):
        read(tmp_path, splits=["vall"])


def test_links_are_followed_and_loops_end(tmp_path):
    Maker(tmp_path).media("elsewhere/1.jpg")
    Maker(tmp_path).media("set/a/1.jpg")
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/a/up").symlink_to(tmp_path / "set")
    (tmp_path / "set/a/self").symlink_to(tmp_path / "set/a/self")
    assert read(tmp_path / "set") == {"all": {"a/1.jpg": "a", "b/1.jpg": "b"}}


def test_a_name_that_is_not_utf8_gets_a_valid_id(tmp_path):
    Maker(tmp_path).media("b/1.jpg")
    (tmp_path / "b" / os.fsdecode(b"caf\xe9.jpg")).touch()
    assert list(read(tmp_path)["all"]) == ["b/1.jpg", "b/caf\\xe9.jpg"]


def test_clips_of_one_recording_share_a_group(tmp_path):
    read(tmp_path, "a/v_YoYo_g01_c02.avi", "b/-abcdefghi__000001_000011.mp4", "b/other.mp4")
    assert [row.group for row in load_dataset(tmp_path)[0].rows] == ["YoYo_g01", "-abcdefghi_", ""]


def test_mixed_media_must_be_chosen(tmp_path):
    with pytest.raises(OodError, match="--media"):
        read(tmp_path, "a/1.jpg", "a/1.mp4")
    assert read(tmp_path, media="video") == {"all": {"a/1.mp4": "a"}}
    assert len(read(tmp_path, media="all")["all"]) == 2


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["notes.txt"], "no image or video files"),
        (["1.jpg"], "no class folders"),
        (["train/1.jpg", "test/1.jpg"], "hold no class folders"),
        (["train/a/1.jpg", "train/b/1.jpg", "extra/1.jpg"], "beside other folders"),
    ],
)
def test_other_layouts_are_refused(tmp_path, paths, message):
    with pytest.raises(OodError, match=message):
        read(tmp_path, *paths)


def test_a_misspelt_name_or_path_is_named(tmp_path):
    with pytest.raises(OodError, match="Did you mean 'eurosat'"):
        load_dataset("eurosta")
    with pytest.raises(OodError, match="does not exist"):
        load_dataset(tmp_path / "gone")


@pytest.mark.parametrize("top", ["", "wrapper/test/"])
def test_files_of_unknown_kinds_do_not_vanish(tmp_path, top, caplog):
    read(tmp_path, *(top + name for name in ("a/1.jpg", "a/2.heic", "b/1.jpg", "b/photo")))
    assert "Left out 2 files" in caplog.text and "a/2.heic" in caplog.text
    with pytest.raises(OodError, match=r"no sample: .*c\. They hold .*c/1.heic"):
        read(tmp_path, top + "c/1.heic")


def test_a_file_called_png_is_no_picture(tmp_path, caplog):
    read(tmp_path, "a/1.jpg")
    (tmp_path / "a/png").touch()
    (tmp_path / "a/mov").touch()
    assert read(tmp_path) == {"all": {"a/1.jpg": "a"}}
    assert "Left out 2 files" in caplog.text


def test_a_class_folder_that_cannot_be_reached_is_not_dropped(tmp_path):
    read(tmp_path, "a/1.jpg")
    (tmp_path / "b").symlink_to("x" * 300)  # a name too long to look up
    with pytest.raises(OSError, match="too long"):
        read(tmp_path)
