"""Leaks that ids and equal files do not show."""

import numpy as np
import pytest

import ood
from tests.support import IMAGE, blobs, cli, imported, write_video

HEADER = "path,label,group,start,end"


def probe_manifests(folder, train, test, names=("train", "test"), *options):
    for seed, name in enumerate("abcde"):
        write_video(folder / f"{name}.mp4", seed)
    rest = "b.mp4,y,,,\ne.mp4,x,,,", "d.mp4,y,,,"
    for name, row, more in zip(names, (train, test), rest, strict=True):
        (folder / f"{name}.csv").write_text(f"{HEADER}\n{row}\n{more}\n")
    files = [folder / f"{name}.csv" for name in names]
    ood.extract_features(IMAGE, files, precision="fp32", clips=1, workspace=folder / "team")
    ood.pull(folder / "team")  # so that nothing is known but what the stores hold
    return cli("probe", "--train", names[0], "--test", names[1], "--classifier", "nn", *options)


@pytest.mark.parametrize(
    ("train", "test", "names"),
    [
        ("p1", "p1", ("train", "test")),
        ("P1", "p1", ("Training", "eval")),
        ("007", "7.0", ("pets_training", "pets_testing")),
    ],
)
def test_manifests_named_as_splits_share_their_groups(tmp_path, train, test, names):
    run = probe_manifests(tmp_path, f"a.mp4,x,{train},,", f"c.mp4,x,{test},,", names)
    assert run.status == 1 and "1 groups are in both" in run.err


@pytest.mark.parametrize(
    ("train", "test", "words"),
    [
        ("a.mp4,x,p1,,", "c.mp4,x,p1,,", "1 groups are in both"),
        ("a.mp4,x,,0,1", "a.mp4,x,,0.1,1", "1 groups are in both"),
        ("a.mp4,x,,,", "a.mp4,x,,1,2", "1 samples have the same content, or are cut from the same"),
    ],
)
def test_train_csv_beside_test_csv_is_one_dataset(tmp_path, train, test, words):
    for seed, name in enumerate("abcd"):
        write_video(tmp_path / f"{name}.mp4", seed)
    (tmp_path / "train.csv").write_text(f"{HEADER}\n{train}\nb.mp4,y,,,\n")
    (tmp_path / "test.csv").write_text(f"{HEADER}\n{test}\nd.mp4,y,,,\n")
    ood.extract_features(IMAGE, [tmp_path / "train.csv", tmp_path / "test.csv"], precision="fp32")
    run = cli("probe", "--train", "train", "--test", "test", "--classifier", "proto")
    assert run.status == 1
    assert words in run.err


@pytest.mark.parametrize(
    ("train", "test", "leak"),
    [
        ("g,0,1.6", "h,0,1.5", True),
        ("g,1,", "h,2,2.5", True),
        ("g,,", "h,1,2", True),
        (",0,1", ",1,2", True),
        ("g,0,1", ",1,2", True),
        ("g,0,1", "g,1,2", True),
        ("g,0,1", "h,1,2", False),
    ],
)
def test_parts_of_one_video_are_found_by_content(tmp_path, train, test, leak):
    write_video(tmp_path / "copy.mp4", 0)
    run = probe_manifests(tmp_path, f"a.mp4,x,{train}", f"copy.mp4,x,{test}", ("home", "away"))
    assert (run.status, "cut from the same video" in run.err) == (leak, leak)


def test_drop_duplicates_leaves_out_only_the_overlapping_segments(tmp_path):
    train, names = "a.mp4,x,g,0,1\na.mp4,x,g,1,2", ("home", "away")
    run = probe_manifests(tmp_path, train, "a.mp4,x,h,1.5,3", names, "--drop-duplicates", "--json")
    assert (run.rows[0]["duplicates"], run.rows[0]["train_samples"]) == (1, 3)
    assert ood.open_store(dataset="away").segments.tolist() == [[1.5, 3], [0, np.inf]]


@pytest.mark.parametrize("column", ["group", "Patient ID"])
@pytest.mark.parametrize(("train", "test"), [("1", "1.0"), ("Ann", "ann")])
def test_one_manifest_may_spell_a_group_in_two_ways(tmp_path, column, train, test):
    for seed, name in enumerate("abc"):
        write_video(tmp_path / f"{name}.mp4", seed)
    rows = f"a.mp4,x,train,{train}\nb.mp4,y,train,2\nc.mp4,x,test,{test}"
    (tmp_path / "m.csv").write_text(f"path,label,split,{column}\n{rows}")
    ood.extract_features(IMAGE, tmp_path / "m.csv", precision="fp32", clips=1)
    with pytest.raises(ood.OodError, match="Leak: 1 group"):
        ood.probe(train="m:train", test="m:test", classifier="nn")


def test_doubts_stay_with_the_saved_figures(tmp_path):
    groups = np.arange(180) // 10
    imported(tmp_path, *blobs(), split="train", groups=groups)
    imported(tmp_path, *blobs(seed=1), split="test")
    features, labels = blobs(seed=2)
    imported(tmp_path, features[:60], labels[:60], dataset="away", groups=groups[:60])
    command = "probe", "--train", "d:train", "--test", "d:test", "--test", "away", "--C", 1
    cli(*command)
    report = ood.write_report(tmp_path / "report").read_text(encoding="utf-8")
    for text in (" ".join(cli(*command, "--reuse").out.split()), report):
        assert "6 groups of d:train have the names of test groups" in text
        assert "away does not have the same classes as d:test" in text


@pytest.mark.parametrize("last", ["d.mp4,1.0", "b.mp4,"])
def test_imported_splits_share_the_groups_of_their_manifest(tmp_path, last):
    rows = [
        "x,train,a.mp4,1",
        "y,train,b.mp4,",
        "y,train,b.mp4,",
        "y,test,c.mp4,",
        f"x,test,{last}",
    ]
    (table := tmp_path / "m.csv").write_text("\n".join(["label,split,path,group", *rows]))
    for split, features in (("train", blobs()[0][:3]), ("test", blobs()[0][3:5])):
        np.save(file := tmp_path / f"{split}.npy", features)
        ood.import_features(file, labels=table, model="m", dataset="d", split=split)
    with pytest.raises(ood.OodError, match="Leak: 1 group"):
        ood.probe(train="d:train", test="d:test", classifier="nn")


def test_dropping_duplicates_may_not_empty_a_class(tmp_path):
    run = probe_manifests(tmp_path, "a.mp4,z,,,", "a.mp4,z,,,", ("p", "q"), "--drop-duplicates")
    assert "every training sample of z" in run.err


def test_overlapping_segments_that_can_straddle_an_episode_are_counted(tmp_path):
    rows = [HEADER]
    for n in range(2):
        name = write_video(tmp_path / f"{n}.mp4", n).name
        rows += [f"{name},c{n},{n}-{start},{start},{start + 1}" for start in (0, 0.5, 1.5)]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    store = ood.extract_features(IMAGE, tmp_path / "m.csv", precision="fp32", clips=1)
    assert ood.probe(store, ways=2, shots=1, episodes=2).rows[0]["copies"] == 2


@pytest.mark.parametrize("seed", range(6))
def test_unknowns_that_share_groups_with_known_samples_are_tested_or_counted(tmp_path, seed):
    features, labels = blobs(classes=3)
    groups = np.where(labels == "class2", np.arange(90) % 2, np.arange(90) % 30)
    store = imported(tmp_path, features, labels, groups=groups)
    row = ood.probe(store, open_set=True, unknown="class2", classifier="knn", seed=seed).rows[0]
    assert row["unknown_samples"] in (15, 30) and row["unknown_samples"] + row["excluded"] == 30
