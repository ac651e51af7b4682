import hashlib
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import xarray
import xxhash
import zarr
from numpy.testing import assert_array_equal

import ood
from ood.store.find import Shelf
from ood.workspace import Workspace
from tests.store.stores import CHUNK, begin, content, fill, finish, flip, make, tree
from tests.support import cli


def states(*more):
    return {row["store"]: row["superseded"] for row in cli("ls", "--all", "--json", *more).rows}


def test_a_store_gives_back_its_readable_samples(workspace):
    path = make(workspace, lost=[1, 9]).path
    store, (features, labels), kept = ood.open_store(path), content(), [0, *range(2, 9)]
    assert_array_equal(store.features, features[kept])
    assert_array_equal(np.concatenate(list(store.blocks())), features[kept])
    assert store.labels.tolist() == [labels[row] for row in kept]
    assert store.skipped == {"é/001": "torn", "é/009": "torn"}
    mask = np.arange(8) % 3 == 0
    assert_array_equal(store.read(mask, average=True), features[kept][mask].mean(axis=1))
    with pytest.raises(ood.OodError, match="takes a mask"):
        store.read(np.arange(8))


def test_plain_zarr_and_xarray_read_it(workspace):
    labels = {"label": [("a", "b"), *[("c",)] * 9], "view": ["x"] * 10}
    store = make(workspace, lost=[1], labels=labels)
    expected = content()[0]
    expected[1] = np.nan
    for group in (
        zarr.open(store.path, mode="r"),
        xarray.open_zarr(store.path, consolidated=False),
    ):
        assert_array_equal(group["features"][:], expected)
        assert np.asarray(group["labels"][:]).tolist()[:2] == [["a", "b"], ["c", ""]]
        assert np.asarray(group["ids"][:]).tolist()[0] == "é/000"
        assert np.asarray(group["status"][:]).tolist()[:2] == [0, 1]
    flip(store.path / CHUNK)
    with pytest.raises(ValueError, match="checksum"):
        zarr.open(store.path, mode="r")["features"][:]


def test_a_reader_can_be_written_from_the_specification(workspace):
    def digest(value):
        text = json.dumps(value, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    files = tree(make(workspace).path)
    attributes = json.loads(files.pop("zarr.json"))["attributes"]
    header = attributes["ood"]
    assert attributes["checksum"] == digest(header)
    assert header["files"] == {name: xxhash.xxh3_128_hexdigest(files[name]) for name in files}
    key = digest([header[name] for name in ("recipe", "model_id", "dataset", "split", "subset")])
    named = "source precision generated_ids rows views dim chunk_rows absent skipped columns files"
    assert header["revision"] == digest([key, {name: header[name] for name in named.split()}])
    chunks = [np.frombuffer(files[f"features/c/{n}/0/0"][:-4], "<f4") for n in range(3)]
    assert_array_equal(np.concatenate(chunks).reshape(12, 2, 3)[:10], content()[0])
    assert files["ids/c/0"].startswith(struct.pack("<II", 10, 6) + "é/000".encode())


def test_fingerprints_are_pinned(workspace):
    store = make(workspace)
    assert store.header.fingerprint == "e4a7f9ff48a38dd44fe6872e6e885aca"
    assert store.revision == "97a827ac5341fb8dc08344d475d449af"


def test_ls_and_info(workspace):
    store = make(workspace, lost=[3])
    fill(begin(workspace, model="late"), chunks=[0])
    late, row = cli("ls", "--json").rows
    expected = {"model": "m", "dataset": "d", "split": "all", "samples": 9, "skipped": 1}
    assert row.items() >= (expected | {"views": 2, "dim": 3, "path": str(store.path)}).items()
    assert (row["complete"], late["complete"]) == (True, False)
    assert "late (unfinished)" in cli("ls").out
    [info] = cli("info", store.id, "--json").rows
    assert info["classes"] == {"label": {"class0": 5, "class1": 4}}
    assert (info["groups"], info["unreadable"]) == (5, {"é/003": "torn"})
    assert "é/003: torn" in cli("info").out
    assert "`ood ls` lists them" in cli("info", "nope").err
    with pytest.raises(ood.OodError, match="1 of 3 chunks"):
        ood.open_store(model="late")


def test_open_store_never_guesses(workspace):
    first, _ = make(workspace), make(workspace, model="n")
    assert ood.open_store(model="m").path == ood.open_store(first.id).path == first.path
    for arguments, message in [
        ({}, "2 stores match"),
        ({"model": "x"}, "No store with model x"),
        ({"path": first.id, "model": "n"}, "do not match"),
        ({"path": workspace}, "not a store"),
    ]:
        with pytest.raises(ood.OodError, match=message):
            ood.open_store(**arguments)


def test_ls_and_verify_load_nothing_heavy(workspace):
    make(workspace)
    code = "import ood, sys; ood.list_stores(); ood.verify(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ood.store.verifying" in loaded
    assert not {"torch", "zarr", "polars", "fsspec"} & set(loaded)


def test_new_data_supersedes_and_old_data_can_return(workspace):
    old, new = make(workspace, 0), make(workspace, 1)
    assert states() == {old.id: True, new.id: False}
    assert (old.path / CHUNK).samefile(new.path / CHUNK)
    assert make(workspace, 0).path == old.path
    assert states() == {old.id: False, new.id: True}
    make(workspace, 1)
    assert states() == {old.id: True, new.id: False}


def test_namesake_folders_do_not_replace_each_other(workspace, tmp_path):
    (tmp_path / "a").mkdir()
    first = make(workspace, 0, origin=tmp_path / "a")
    second = make(workspace, 1, origin=tmp_path / "b")
    assert states() == {first.id: False, second.id: False}


def test_the_same_content_mends_a_store(workspace):
    store = make(workspace)
    sound = tree(store.path)
    flip(store.path / CHUNK)
    (store.path / "labels/zarr.json").unlink()
    assert make(workspace).path == store.path
    assert tree(store.path) == sound
    assert len(list(workspace.glob("stores/*"))) == 1


def test_a_second_publisher_does_not_undo_the_first(workspace):
    old, draft = make(workspace, 0), begin(workspace, 1)
    fill(draft, 1)
    new = finish(draft)
    (new.path / "receipts").mkdir()  # as when the first was killed before it had cleared them
    fill(draft, 1)
    assert finish(draft) is None
    assert states() == {old.id: True, new.id: False}


def test_a_draft_survives_damage_to_its_array_metadata(workspace):
    draft = begin(workspace)
    (draft.path / "features/zarr.json").write_text("{")
    fill(draft)
    assert finish(draft).damage() == []


def test_an_old_revision_does_not_stand_in_for_a_damaged_new_one(workspace):
    make(workspace, 0)
    flip(make(workspace, 1).path / "zarr.json")
    with pytest.raises(ood.OodError, match="is damaged"):
        Shelf(Workspace(workspace)).select("m", "d")
