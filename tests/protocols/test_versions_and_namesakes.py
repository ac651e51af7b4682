"""Figures never come from another folder of the same name, or from labels since corrected."""

import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import ood
from tests.support import IMAGE, blobs, class_folders, cli, imported, write_image, write_video

EPISODES = ("--ways", 3, "--shots", 1, "--queries", 2, "--episodes", 5)


def extract(*datasets, **options):
    return ood.extract_features(IMAGE, list(datasets), precision="fp32", **options)


def test_a_path_means_that_folder_and_not_its_namesake(tmp_path):
    first, second = (class_folders(tmp_path / v / "photos", seed=n) for n, v in enumerate("ab"))
    extract(first)
    assert "No store" in cli("probe", "--dataset", second, *EPISODES).err
    assert cli("rm", "--dataset", second).status == 1
    [store] = extract(second)
    rows = cli("probe", "--dataset", second, *EPISODES, "--json").rows
    assert [row["store"] for row in rows] == [store.id]
    assert [row["store"] for row in ood.probe(dataset=f"{second}:all", ways=3, shots=1).rows] == [
        store.id
    ]
    assert len(cli("probe", "--dataset", "photos", *EPISODES, "--json").rows) == 2
    assert cli("rm", "--dataset", first).status == 0
    assert [row["store"] for row in ood.list_stores()] == [store.id]


def test_sets_with_one_title_each_keep_their_own_folder_and_column(tmp_path):
    for seed, name in enumerate(("a/train", "a/test", "b/test", "c/test")):
        class_folders(tmp_path / name, seed=seed)
    file = tmp_path / "shift.toml"
    file.write_text("""
train = { dataset = "a/train" }
ind = { dataset = "a/test" }
ood = [{ dataset = "b/test" }, { dataset = "c/test" }]
""")
    stores = ood.extract_features(IMAGE, benchmark=file, precision="fp32")
    result = ood.probe(benchmark=file, classifier="proto")
    assert [record.rows[0]["store"] for record in result.records] == [s.id for s in stores[1:]]
    table = cli("probe", "--benchmark", file, "--classifier", "proto").out
    assert all(title in table for title in ("test #1", "test #2"))

    sides = {"train": tmp_path / "a/train", "test": [tmp_path / "a/test", tmp_path / "b/test"]}
    records = ood.probe(**sides, classifier="proto").records
    assert [record.rows[0]["role"] for record in records] == ["ind", "ood"]


def test_labels_corrected_in_one_store_do_not_live_on_in_another(tmp_path):
    data = class_folders(tmp_path / "pets")
    for name in ("one", "two"):
        extract(data, name=name)
    ood.probe(ways=3, shots=1, queries=2, episodes=5)
    (data / "class0/000.png").rename(data / "class1/moved.png")
    extract(data, name="one")
    for chosen in ([], ["--model", "two"]):
        assert "1 of the same files different labels" in cli("probe", *chosen, *EPISODES).err
    assert cli("probe", "--model", "one", *EPISODES).status == 0
    assert "different samples or labels" in cli("compare").err
    extract(data, name="two")
    assert len({row["value"] for row in cli("probe", *EPISODES, "--json").rows}) == 1


def test_a_grown_dataset_is_compared_on_the_samples_that_all_stores_have(tmp_path):
    data = class_folders(tmp_path / "pets")
    extract(data, name="old")
    write_image(data / "class0/new.png", 77)
    extract(data, name="new")
    run = cli("probe", *EPISODES, "--json")
    assert len({(row["value"], row["samples"]) for row in run.rows}) == 1
    assert "12 samples that they share" in run.err


def test_a_store_that_its_edited_manifest_contradicts_is_refused(tmp_path):
    files = sorted(class_folders(tmp_path / "files").glob("*/*.png"))
    manifest = tmp_path / "lists/pets.csv"
    manifest.parent.mkdir()

    def write(change=str):
        lines = [f"{file},{file.parent.name},g{n}" for n, file in enumerate(files)]
        manifest.write_text(change("\n".join(["path,label,group", *lines])))

    write()
    [store] = extract(manifest, root=tmp_path / "files")
    write(lambda text: f"{text}\nnew.png,class0,g99\n\n")
    assert cli("probe", *EPISODES).status == 0
    for old, new in [("class0,g0", "class1,g0"), ("g3", "g2"), ("class0/001", "class0/gone")]:
        write(lambda text: text.replace(old, new))  # noqa: B023
        assert "1 of its samples are not there" in cli("probe", *EPISODES).err
        assert cli("probe", "--store", store.id, *EPISODES).status == 0
    write(lambda text: text.replace("class0,g0", "NA,g0"))
    assert "could be a missing label" in cli("probe", *EPISODES).err
    write(lambda text: text.replace("class0,g0", "class1,g0"))
    extract(manifest, root=tmp_path / "files")
    assert cli("probe", *EPISODES).status == 0


def test_a_pulled_store_stands_for_a_path_only_if_it_holds_that_data(tmp_path):
    theirs = class_folders(tmp_path / "theirs/pets")
    extract(theirs, workspace=tmp_path / "team")
    ood.pull(tmp_path / "team")
    ours = shutil.copytree(theirs, tmp_path / "ours/pets")
    assert cli("probe", "--dataset", ours, *EPISODES).status == 0
    (ours / "class0/000.png").rename(ours / "class1/moved.png")
    assert "does not match" in cli("probe", "--dataset", ours, *EPISODES).err
    assert cli("probe", "--dataset", "pets", *EPISODES).status == 0


def test_a_segment_that_moved_under_its_id_is_noticed(tmp_path):
    rows = [f"{n},{write_video(tmp_path / f'{n}.mp4', n).name},c{n % 3},0,1" for n in range(9)]
    (manifest := tmp_path / "m.csv").write_text("\n".join(["id,path,label,start,end", *rows]))
    extract(manifest, clips=1)
    manifest.write_text(manifest.read_text().replace("8.mp4,c2,0,1", "8.mp4,c2,1,2"))
    assert "1 of its samples" in cli("probe", *EPISODES).err


def test_a_folder_is_listed_again_as_it_was_extracted(tmp_path):
    data = tmp_path / "eurosat"
    class_folders(data / "clips", suffix=".mp4")
    class_folders(data / "photos")
    extract(data, media="video", clips=1)
    assert cli("probe", "--dataset", data, *EPISODES).status == 0
    (data / "clips/class0/000.mp4").unlink()
    assert "1 of its samples" in cli("probe", "--dataset", data, *EPISODES).err


def test_a_benchmark_may_be_given_stores_that_hold_part_of_each_other(tmp_path):
    for seed, split in enumerate(("train", "test")):
        class_folders(tmp_path / "pets" / split, seed=seed)
    (file := tmp_path / "b.toml").write_text("""
train = { dataset = "pets", split = "train" }
ind = { dataset = "pets", split = "test" }
ood = [{ dataset = "pets", split = "test", classes = ["class0"] }]
""")
    part = tmp_path / "part.toml"
    part.write_text(file.read_text().replace('"test" }', '"test", classes = ["class0"] }'))
    stores = [s for one in (part, file) for s in extract(benchmark=one)]
    assert len({store.id for store in stores}) == 3
    records = ood.probe(stores, benchmark=file, classifier="proto").records
    assert [record.rows[0]["samples"] for record in records] == [12, 4]


def test_copies_that_can_straddle_an_episode_are_counted(tmp_path):
    data = class_folders(tmp_path / "pets")
    shutil.copy(data / "class0/000.png", data / "class0/000 copy.png")
    extract(data)
    assert "1 samples are copies" in cli("probe", *EPISODES).out


def test_class_weights_reach_the_class_that_they_name():
    (x, _), (test, _) = blobs(classes=10), blobs(classes=10, seed=1)
    y, estimator = np.arange(1, 11).repeat(30), LogisticRegression(class_weight={1: 1e-4})
    arrays = ood.probe(train=(x, y), test=(test, y), classifier=estimator).records[0].arrays
    expected = estimator.fit(x[:, 0], y).predict(test[:, 0])
    assert np.mean(arrays["classes"][arrays["predictions"]].astype(int) == expected) > 0.99
    with pytest.raises(ood.OodError, match="class_weight"):
        ood.probe(x, y, classifier=estimator)


def test_options_that_take_one_value_do_not_repeat_and_others_take_arrays(tmp_path):
    store = imported(tmp_path, *blobs())
    assert "--seed was given more than once" in cli("probe", "--seed", 1, "--seed", 2).err
    rows = ood.probe(store, shots=np.array([1, 2]), episodes=2).rows
    assert [row["shots"] for row in rows] == [1, 2]


def test_predictions_that_meet_no_result_are_named(tmp_path):
    for model in "ab":
        for seed, split in enumerate(("train", "test")):
            imported(
                tmp_path, *blobs(seed=seed), model, split=split, ids=np.arange(180) + 999 * seed
            )
    ood.probe(train="d:train", test="d:test", classifier="proto")
    (tmp_path / "p.csv").write_text("id,prediction\n999,class0\n")
    ood.import_predictions(tmp_path / "p.csv", model="tuned", dataset="d")
    assert "tuned are for d:all" in cli("compare").err
    ood.import_predictions(tmp_path / "p.csv", model="part", dataset="d", split="test")
    table = " ".join(cli("compare", "--statistic", "differences").out.split())
    assert "a and part are compared on the 1 of 180 samples" in table and "Best" not in table
