import json
import unicodedata

import numpy as np
import polars as pl
import pytest

import ood
from ood.datasets.load import dataset_name, load_dataset
from ood.errors import OodError
from tests import tiny
from tests.datasets.trees import Maker
from tests.support import cli, write_video

HEADER = ["path", "label", "split", "group", "start", "end"]
ROWS = [
    ["clips/café [1].mp4", "run;jump", "train", "", 0.1, 2.5],
    ["clips/café [1].mp4", "run", "train", "", 70.0, 75.0],
    ["clips/猫, b.MP4", "jump", "test", "ann", None, None],
    ["c.mov", "sit, slowly", "test", "bo", 9.0, None],
]
CLEAN = {
    "test": [
        ("c.mov@00009-", "c.mov", (("sit, slowly",),), "bo", 9, None, None),
        ("clips/猫, b.MP4", "clips/猫, b.MP4", (("jump",),), "ann", None, None, None),
    ],
    "train": [
        (f"{ROWS[0][0]}@{times}", ROWS[0][0], (labels,), ROWS[0][0], start, end, None)
        for times, labels, start, end in [
            ("00000.1-00002.5", ("jump", "run"), 0.1, 2.5),
            ("00070-00075", ("run",), 70, 75),
        ]
    ],
}


@pytest.fixture
def folder(tmp_path):
    for path in ("a.jpg", "b.jpg", "c.jpg", "a.mp4", "b.mp4", *(row[0] for row in ROWS)):
        Maker(tmp_path / "set").media(path)
    return tmp_path / "set"


def samples(manifest, **options):
    return {part.split: part.rows for part in load_dataset(manifest, **options)}


def written(folder, *lines, name="m.csv"):
    Maker(folder).text(name, *lines)
    return folder / name


def as_csv(header=HEADER, rows=ROWS, separator=",", **changes):
    frame = pl.DataFrame(rows, HEADER, orient="row")
    for column, change in changes.items():
        values = [None if value is None else change(value) for value in frame[column]]
        frame = frame.with_columns(pl.Series(column, values))
    frame.columns = header
    return frame.write_csv(separator=separator)


VARIANTS = {
    "clean": as_csv(),
    "tabs": as_csv(separator="\t"),
    "excel": "\ufeffsep=;\r\n" + as_csv(separator=";", start=lambda t: str(t).replace(".", ",")),
    "old mac": as_csv().replace("\n", "\r"),
    "titled": "My clips, 2024\r\n\r\n" + as_csv().replace("\n", "\r\n,,,,,\r\n"),
    "concatenated": as_csv(rows=ROWS[:3]) + as_csv(rows=ROWS[1:]),
    "reordered": as_csv(rows=ROWS[::-1]),
    "other titles": as_csv([" File Name", "LABELS ", "Subset", "group_id", "Start (s)", "endTime"]),
    "indexed": "".join(f"{n or ''},{line}" for n, line in enumerate(as_csv().splitlines(True))),
    "padded": as_csv(label=" {} ".format, split=str.title, group=lambda group: group or "NA"),
    "windows": as_csv(path=lambda path: ".\\" + path.replace("/", "\\").upper()),
    "macos": as_csv(path=lambda path: unicodedata.normalize("NFD", path)),
    "bars": as_csv(label=lambda label: label.replace(";", " | ")),
    "json": as_csv(label=lambda label: json.dumps(label.split(";"))),
    "pandas": as_csv(label=lambda label: str(label.split(";"))),
    "numpy": as_csv(label=lambda label: str(np.array(label.split(";")))),
    "clock": as_csv(start=lambda t: f"00:{t // 60:02.0f}:{t % 60:04.1f}"),
    "litter": as_csv() + "clips/.DS_Store,,,,,\nclips/._x.mp4,run,train,,,\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_variants_give_the_clean_samples(folder, variant):
    assert samples(written(folder, VARIANTS[variant])) == CLEAN


def test_absolute_paths_and_other_roots_give_the_clean_samples(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    for top in (folder, tmp_path / "link"):
        absolute = as_csv(path=f"{top}/{{}}".format)
        assert samples(written(folder, absolute, name="M.TSV")) == CLEAN
        assert samples(written(tmp_path / "lists", absolute), root=folder) == CLEAN
    assert samples(written(tmp_path / "lists", as_csv()), root={"m": folder}) == CLEAN


def test_parquet_gives_the_clean_samples(folder):
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    typed = frame.with_columns(
        pl.col("label").str.split(";"),
        pl.col("split").cast(pl.Categorical),
        pl.col("start").cast(pl.Float32).fill_null(float("nan")),
        pl.duration(milliseconds=pl.col("end") * 1000).alias("end"),
    )
    for table in (frame, typed):
        table.write_parquet(folder / "m [1].parquet")
        assert samples(folder / "m [1].parquet") == CLEAN


def test_name_media_and_origin(folder):
    manifest = written(folder, "path,label,label:Camera angle", "a.jpg,3,top", "b.jpg,,side")
    [found] = load_dataset(str(manifest))
    assert (dataset_name(manifest), found.title, found.media) == ("m", "m", "image")
    assert (found.origin, found.columns) == (manifest, ("label", "Camera angle"))
    assert [row.labels for row in found.rows] == [("3", "top"), ("", "side")]


def test_ids_outside_the_root_hide_folders_and_stay_put(folder, tmp_path):
    Maker(tmp_path).media("private/a.jpg")
    lists = tmp_path / "lists"
    [before] = load_dataset(written(lists, "path,label", f"{folder}/a.jpg,x"))
    lines = (f"{tmp_path}/private/a.jpg,y", f"{folder}/a.jpg,corrected")
    [after] = load_dataset(written(lists, "path,label", *lines))
    ids = {row.labels[0]: row.id for row in after.rows}
    assert ids["corrected"] == before.rows[0].id != ids["y"]
    assert all(
        id.count("/") == 1 and "private" not in id and "set" not in id for id in ids.values()
    )
    assert all((after.root / row.path).is_file() for row in after.rows)


def test_own_ids_are_kept_and_one_files_segments_stay_together(folder):
    lines = [f"{n},{'ab'[n % 2]}.mp4,x,{n},{n + 1}" for n in range(5)]
    [found] = load_dataset(written(folder, "id,path,label,start,end", *lines))
    assert [(row.id, row.group) for row in found.rows] == [
        (id, "ab"[int(id) % 2] + ".mp4") for id in "02413"
    ]


def test_absent_files_are_counted(folder):
    manifest = written(folder, "path,label", "a.jpg,x", "gone.jpg,x", "b.jpg,y")
    rows = cli("extract", "--dry-run", "--json", "--dataset", manifest).rows
    assert [(row["class"], row["found"], row["expected"]) for row in rows] == [
        (None, 2, 3),
        ("x", 1, 2),
        ("y", 1, 1),
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a.jpg,x", "no header line with the columns path, label"),
        ("path,label", "no rows"),
        ("path,label,Label/a.jpg,x,y", "two columns are called 'label'"),
        ("path,label/gone.jpg,x", "such as gone.jpg.* at --root"),
        ("path,label/a,x", "line 2: 'a' is not the path of an image"),
        ("path,label/,x", "line 2: the column 'path' is empty"),
        ("path,label/a.jpg,x,y", "line 2: 3 fields"),
        ('path,label/a.jpg,"x/b.jpg,y/c.jpg,z', "quote .* is not closed"),
        ("path,label/a.jpg,x/a.jpg,y", "line 3: 'a.jpg' has another label on line 2"),
        ("path,label,group/a.jpg,x,g/a.jpg,x,h", "line 3: 'a.jpg' has another group"),
        ("path,label/a.jpg,Cat/b.jpg,cat", "line 3: the label 'cat' is 'Cat' above"),
        ('path,label/a.jpg,x/b.jpg,y/c.jpg,"x,y"', "line 4: 'x,y' could be one label or several"),
        ("path,label,split/a.jpg,x,train/b.jpg,x,", "line 3: the column 'split' is empty"),
        ("id,path,label/1,a.jpg,x/1,b.jpg,x", "line 3: '1' is the id of another sample"),
        ("path,label,start,end/a.jpg,x,1,2", "is an image"),
        ("path,label,start,end/a.mp4,x,2,2", "not after its start"),
        ("path,label,start,end/a.mp4,x,,2", "an end and no start"),
        ("path,label/a.jpg,cat/b.jpg,cat.", "the label 'cat.' is 'cat' above"),
        ("path,label,start,end/a.mp4,x,-1,2", "cannot be -1"),
        ("path,label,start,end/a.mp4,x,soon,2", "start must be a number"),
        ("path;label;start;end/a.mp4;x;1,250;2000", "thousands or decimals"),
        ("path,label,start_frame,end_frame/a.mp4,x,1,2", "'start_frame' looks like a segment's"),
        ("path,label,start,duration/a.mp4,x,1,2", "'duration' looks like a segment's"),
        ("path,label,split,group,start,end/a.mp4,x,train,g,0,5/a.mp4,x,test,h,4,9", "a leak"),
    ],
)
def test_a_mistake_is_named(folder, lines, message):
    with pytest.raises(OodError, match=message):
        load_dataset(written(folder, *lines.split("/")))


def test_unreadable_manifests_are_named(folder):
    (folder / "wide.csv").write_text("path,label\na.jpg,x", encoding="utf-16")
    (folder / "text.parquet").write_text("path,label\na.jpg,x")
    (folder / "sheet.xlsx").write_text("PK")
    written(folder, "path,label", "https://example.org/a.jpg,x")
    problems = {"wide.csv": "UTF-8", "text.parquet": "as Parquet", "gone.csv": "No such file"}
    for name, message in (problems | {"sheet.xlsx": "as CSV", "m.csv": "is a URL"}).items():
        with pytest.raises(OodError, match=message):
            load_dataset(folder / name)


def test_a_manifest_becomes_stores_that_hide_its_folders_and_catch_a_leak(tmp_path):
    private = tmp_path / "alice-private"
    lines = ["path,label,split,start,end"]
    for number in range(8):
        video = write_video(private / f"{number}.mp4", number, frames=8, fps=2, tint=number % 2)
        split = "train" if number < 6 else "test"
        lines += [f"{video},class{number % 2},{split},{start},{start + 2}" for start in (0, 2)]
    lines.append(f"{private}/0.mp4,class0,leaky,1,1.5")
    manifest = written(tmp_path / "lists", *lines)
    _, test, _ = ood.extract_features(tiny.IMAGE, manifest, clips=1, workers=1)
    assert len(set(test.groups)) == 2 and len(np.unique(test.features, axis=0)) == 4
    assert "alice" not in "".join([*test.ids, *test.groups])
    assert ood.probe(train="m:train", test="m:test", classifier="nn").rows[0]["value"] == 100
    with pytest.raises(OodError, match="Leak: 1 group"):
        ood.probe(train="m:train", test="m:leaky", classifier="nn")


@pytest.mark.parametrize("gap", ["NA", "nan", "N/A"])
def test_a_label_that_may_be_a_gap_must_be_spelt_out(folder, gap):
    with pytest.raises(OodError, match=r"line 3.*missing label or a class"):
        samples(written(folder, "path,label", "a.jpg,x", f"b.jpg,{gap}"))
    rows = samples(written(folder, "path,label", "a.jpg,x", f"b.jpg,['{gap}']", "c.jpg,"))["all"]
    assert [row.labels[0] for row in rows] == ["x", gap, ""]


def test_whole_numbers_are_one_class_however_written(folder):
    rows = samples(written(folder, "path,label", "a.jpg,0", "b.jpg,0.0", "c.jpg,1.10"))["all"]
    assert [row.labels[0] for row in rows] == ["0", "0", "1.10"]
