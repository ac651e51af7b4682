"""Every catalogue dataset, from a small tree in its official layout and in the common others."""

import shutil

import pytest

import ood
from ood.datasets.catalog import datasets
from ood.datasets.load import load_dataset
from ood.errors import OodError
from tests.datasets.trees import CHARADES, Maker, build, youtube_id
from tests.support import cli


def table(name, root, *splits):
    """What a store would keep of each split: nothing of where the files are."""
    loaded = load_dataset(name, splits, root)
    return {s.split: [(row.id, row.labels, row.group) for row in s.rows] for s in loaded}


def rearranged(name, root, new_root, place):
    """Move each sample's file to `place(split, row)` under `new_root`."""
    for samples in load_dataset(name, root=root):
        for row in samples.rows:
            target = new_root / place(samples.split, row)
            target.parent.mkdir(parents=True, exist_ok=True)
            (root / row.path).rename(target)
    return new_root


@pytest.mark.parametrize("name", datasets())
def test_official_layout(name, tmp_path):
    expected = build(name, tmp_path / name)
    loaded = load_dataset(name, root=tmp_path / name)
    assert [samples.split for samples in loaded] == list(datasets()[name].splits)
    for samples in loaded:
        assert sorted(row.labels[0] for row in samples.rows) == sorted(expected[samples.split])
        assert [row.id for row in samples.rows] == sorted({row.id for row in samples.rows})
        assert all((samples.root / row.path).is_file() for row in samples.rows)
        assert all(bool(row.group) == bool(datasets()[name].groups) for row in samples.rows)


@pytest.mark.parametrize("name", datasets())
def test_samples_do_not_depend_on_root_wrappers_or_litter(name, tmp_path):
    build(name, tmp_path / "plain")
    inner = tmp_path / "elsewhere" / "my [copy] データ"
    build(name, inner)
    for file in [path for path in inner.rglob("*") if path.is_file()]:
        file.with_name(f"._{file.name}").write_text("resource fork")
        file.with_name(".DS_Store").write_text("view options")
        if file.suffix in (".jpg", ".png", ".avi", ".mp4"):
            file.rename(file.with_suffix(file.suffix.upper()))
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "data").symlink_to(inner.parent)
    assert table(name, tmp_path / "links") == table(name, tmp_path / "plain")


@pytest.mark.parametrize("name", datasets())
def test_an_empty_folder_is_told_the_layout_and_the_page(name, tmp_path):
    run = cli("extract", "--dry-run", "--dataset", name, "--root", tmp_path)
    assert run.status == 1
    assert datasets()[name].page in run.err and datasets()[name].layout in run.err


def test_a_named_dataset_is_found_under_ood_data_and_in_its_source(tmp_path, monkeypatch):
    build("mimetics50", tmp_path / "mimetics")
    monkeypatch.setenv("OOD_DATA", str(tmp_path))
    assert [len(load_dataset(name)[0].rows) for name in ("Mimetics50", "mimetics10")] == [9, 6]


@pytest.mark.parametrize(
    "place",
    [
        lambda split, row: f"{split}/{row.labels[0]}/{row.id}_000007_000017.mp4",
        lambda split, row: f"videos_{split}/{row.labels[0].replace(' ', '_')}/{row.id}.mp4",
        lambda split, row: (
            f"{split}_256/{row.labels[0].replace('(', '-').replace(')', '-')}/{row.id}.avi"
        ),
    ],
)
@pytest.mark.parametrize("lists", [True, False])
def test_kinetics_in_class_folders(tmp_path, place, lists):
    build("kinetics400", tmp_path / "a")
    official = table("kinetics400", tmp_path / "a")
    other = rearranged("kinetics400", tmp_path / "a", tmp_path / ("a" if lists else "b"), place)
    assert table("kinetics400", other) == official


def test_kinetics_prefers_a_replacement_clip(tmp_path):
    build("kinetics400", tmp_path)
    video = youtube_id("k400", "train", "archery", 0)
    mended = f"k400/replacement/replacement_for_corrupted_k400/{video}_000007_000017.mp4"
    Maker(tmp_path).text(mended, "other bytes")
    [train] = load_dataset("kinetics400", ["train"], tmp_path)
    assert {row.id: row.path for row in train.rows}[video] == mended


def test_kinetics700_lists_are_not_taken_for_kinetics400(tmp_path):
    build("kinetics700", tmp_path)
    with pytest.raises(OodError, match="'sleeping' is not a class of kinetics400"):
        load_dataset("kinetics400", root=tmp_path)


def test_one_split_alone_is_enough_unless_the_other_is_asked_for(tmp_path, caplog):
    build("kinetics400", tmp_path)
    (tmp_path / "k400/annotations/train.csv").unlink()
    assert list(table("kinetics400", tmp_path)) == ["val"]
    assert "Left out kinetics400:train" in caplog.text
    for split in ("train", "all"):
        with pytest.raises(OodError, match=r"neither train\.csv nor"):
            load_dataset("kinetics400", [split], tmp_path)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("eurosat", lambda split, row: f"EuroSAT_RGB/{row.labels[0]}/{row.id}.jpg"),
        ("cropdiseases", lambda split, row: f"{row.id}.jpg"),
        ("mit", lambda split, row: f"videos/{split}/{row.id.replace('+', '_')}.mp4"),
        ("actorshift", lambda split, row: f"{row.id}.mp4"),
        ("miniimagenet", lambda split, row: f"{row.labels[0]}/{row.id}.jpg"),
        ("miniimagenet", lambda split, row: f"{split}/{row.labels[0]}/{row.id}.jpg"),
    ],
)
def test_class_folders_without_a_list(tmp_path, name, place):
    build(name, tmp_path / "a")
    official = table(name, tmp_path / "a")
    assert table(name, rearranged(name, tmp_path / "a", tmp_path / "b", place)) == official


@pytest.mark.parametrize(
    "name",
    ["actorshift", "chestx", "coil100", "hmdb51", "isic2018", "mimetics50", "toybox", "ucf101"],
)
def test_files_merged_into_one_folder(tmp_path, name):
    build(name, tmp_path)
    official = table(name, tmp_path)
    rearranged(name, tmp_path, tmp_path, lambda split, row: "flat/" + row.path.split("/")[-1])
    assert table(name, tmp_path) == official


@pytest.mark.parametrize(
    ("name", "folder"), [("ucf101", "UCF-101"), ("charadesego", "CharadesEgo_v1_480")]
)
def test_lists_may_lie_beside_the_root(tmp_path, name, folder):
    build(name, tmp_path)
    assert table(name, tmp_path / folder) == table(name, tmp_path)


def test_a_nested_copy_counts_once_and_a_different_namesake_is_refused(tmp_path):
    build("cropdiseases", tmp_path / "a")
    official = table("cropdiseases", tmp_path / "a")
    nested = shutil.copytree(tmp_path / "a/dataset", tmp_path / "b")
    nested = nested.rename(tmp_path / "a/dataset/dataset")
    assert table("cropdiseases", tmp_path / "a") == official
    next(nested.glob("train/*/*")).write_text("another picture")
    with pytest.raises(OodError, match="Different files"):
        load_dataset("cropdiseases", root=tmp_path / "a")


def test_the_root_may_be_a_split_folder_but_not_another_splits(tmp_path):
    build("cropdiseases", tmp_path)
    assert table("cropdiseases", tmp_path / "dataset/train") == table("cropdiseases", tmp_path)
    with pytest.raises(OodError, match="in a train folder"):
        load_dataset("cropdiseases", root=tmp_path / "dataset/test")


def test_a_larger_edition_is_refused(tmp_path):
    for number in range(200):
        Maker(tmp_path).media(f"eating/{number}.mp4")
    with pytest.raises(OodError, match=r"holds 200 files .* has 165"):
        load_dataset("actorshift", root=tmp_path)


def test_eurosat_ignores_the_13_band_edition(tmp_path):
    Maker(tmp_path).media("allBands/Forest/Forest_1.tif")
    with pytest.raises(OodError, match="13-band"):
        load_dataset("eurosat", root=tmp_path)
    Maker(tmp_path).media("rgb/Forest/Forest_1.jpg")
    assert [row.path for row in load_dataset("eurosat", root=tmp_path)[0].rows] == [
        "rgb/Forest/Forest_1.jpg"
    ]


def test_charadesego_segments_and_labels(tmp_path):
    build("charadesego", tmp_path)
    actions = "c000 0.0 10.0;c001 8.0 12.0;c002 8.0 12.0;c002 7.0 3.0;c001 21.0 25.0;c000 18 30"
    lines = ("id,actions,length", f"TES00,{actions},20")
    Maker(tmp_path).text("CharadesEgo/CharadesEgo_v1_test_only3rd.csv", *lines)
    [samples] = load_dataset("charadesego", ["test_3rd"], tmp_path)
    everything = tuple(sorted(CHARADES))
    assert [(row.start, row.end, *row.labels) for row in samples.rows] == [
        (0, 10, (CHARADES[0],), everything),
        (8, 12, everything, everything),
        (18, 20, (CHARADES[0],), everything),
    ]


def test_sims4action_chunks_are_times_or_files_cut_in_advance(tmp_path):
    build("sims4action", tmp_path)
    [val] = load_dataset("sims4action", ["val"], tmp_path)
    assert [(row.start, row.end) for row in val.rows[:2]] == [(0, 3), (3, 101 / 30)]
    shutil.rmtree(tmp_path / "Sims4ActionVideos")
    for row in val.rows:
        Maker(tmp_path).media(f"{row.labels[0]}/{row.group}_{int(row.id[-3:])}.avi")
    [cut] = load_dataset("sims4action", ["val"], tmp_path)
    assert [row.id for row in cut.rows] == [row.id for row in val.rows]
    assert {(row.start, row.end) for row in cut.rows} == {(None, None)}


def test_tinyvirat_never_takes_a_namesake_from_another_split(tmp_path):
    build("tinyvirat", tmp_path)
    (tmp_path / "TinyVIRAT_V2/videos/val/VIRAT_S_0/1.mp4").unlink()
    [val] = load_dataset("tinyvirat", ["val"], tmp_path)
    assert [row.id for row in val.absent] == ["val/VIRAT_S_0/1"]
    assert all(row.path == f"TinyVIRAT_V2/videos/{row.id}.mp4" for row in val.rows)


def test_isic_from_kaggle_and_without_lesions(tmp_path, caplog):
    build("isic2018", tmp_path)
    official = table("isic2018", tmp_path)
    (tmp_path / "ISIC2018_Task3_Training_LesionGroupings.csv").unlink()
    assert {group for *_, group in table("isic2018", tmp_path)["train"]} == {""}
    assert "not grouped" in caplog.text
    shutil.rmtree(tmp_path / "ISIC2018_Task3_Training_GroundTruth")
    lines = (f"{lesion},{id},{label.lower()}" for id, (label,), lesion in official["train"])
    Maker(tmp_path).text("HAM10000_metadata.csv", "lesion_id,image_id,dx", *lines)
    assert table("isic2018", tmp_path) == official


def test_chestx_groups_by_patient_and_knows_the_official_split(tmp_path):
    build("chestx", tmp_path)
    Maker(tmp_path).text("test_list.txt", "00000001_002.png", "00000005_000.png")
    assert table("chestx", tmp_path, "test") == {
        "test": [("00000001_002", ("Cardiomegaly",), "00000001")]
    }


def test_miniimagenet_by_imagenet_names_and_by_rank(tmp_path):
    make = Maker(tmp_path)
    for number in (9, 10, 100, 1000):
        make.media(f"n01930112/n01930112_{number}.JPEG")

    def files(*lines):
        make.text("test.csv", *lines)
        return [row.path[10:] for row in load_dataset("miniimagenet", ["test"], tmp_path)[0].rows]

    assert files("class_name,image_name", "n01930112,n01930112_9.JPEG") == ["n01930112_9.JPEG"]
    ranks = [f"n01930112{rank:08}.jpg,n01930112" for rank in (1, 3, 5)]
    assert files("filename,label", *ranks[:2]) == ["n01930112_9.JPEG", "n01930112_100.JPEG"]
    with pytest.raises(OodError, match="None of the 3 files"):
        files("filename,label", *ranks)


def test_stl10_positions_and_damage(tmp_path):
    build("stl10", tmp_path)
    [test] = load_dataset("stl10", ["test"], tmp_path)
    assert test.rows[1] == ("test/00001", "stl10_binary/test_X.bin", ("truck",), "", None, None, 1)
    file = tmp_path / test.rows[0].path
    file.write_bytes(file.read_bytes()[: 4 * 3 * 96 * 96])
    with pytest.raises(OodError, match="4 pictures for 6 labels"):
        load_dataset("stl10", ["test"], tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "text", "message"),
    [
        ("ucf101", "testlist01.txt", "Yoga/v_Yoga_g01_c01.avi", "line 1: 'Yoga' is not a class"),
        ("ucf101", "testlist01.txt", "YoYo/v_YoYo_g01_c01.avi\nYoYo/v_Yo", "line 2: expected"),
        ("ucf101", "testlist01.txt", "<html>Not found</html>", "lists no image or video"),
        ("hmdb51", "kick_test_split1.txt", "a_kick_0.avi 3", "line 1: expected 0, 1 or 2"),
        ("tinyvirat", "tiny_val_v2.json", '{"tubes": []}', "not a list of clips"),
        (
            "mimetics50",
            "*.csv",
            "label,youtube_id,time_start,time_end\narchery,#NAME?,1,2",
            "YouTube",
        ),
        ("charadesego", "*test_only1st.csv", "id,actions,length\nA,c999 1 2,5", "line 2: expected"),
        ("stl10", "test_y.bin", "\0", "labels outside 1 to 10"),
    ],
)
def test_a_damaged_list_is_named(tmp_path, name, file, text, message):
    build(name, tmp_path)
    next(tmp_path.rglob(file)).write_text(text)
    with pytest.raises(OodError, match=message):
        load_dataset(name, root=tmp_path)


def test_dry_run_gives_published_listed_or_no_expectations(tmp_path):
    def counts(name):
        rows = ood.check_data(name, root=tmp_path / name).rows
        return {row["class"]: (row["found"], row["expected"]) for row in rows}

    for name in ("eurosat", "coil100", "cropdiseases"):
        build(name, tmp_path / name)
    assert (
        counts("eurosat").items()
        >= {None: (15, 27000), "Forest": (3, 3000), "River": (0, 2500)}.items()
    )
    assert counts("coil100").items() >= {None: (9, 7200), "obj1": (3, 72), "obj2": (0, 72)}.items()
    assert (
        counts("cropdiseases").items() >= {None: (15, 43456), "Tomato___healthy": (3, None)}.items()
    )


@pytest.mark.parametrize("entry", datasets().values(), ids=datasets())
def test_published_class_sizes_add_up(entry):
    for split in entry.per_class:
        sizes = entry.published(split)
        assert sizes.pop(None) == sum(sizes.values())
    assert all(entry.published(split).get(None, 0) == size for split, size in entry.splits.items())
