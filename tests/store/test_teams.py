"""Corrections that travel between people who each hold a copy of the data."""

import shutil
import uuid
from collections import namedtuple

import fsspec
import numpy as np
import pytest

import ood
from ood.results.record import Record
from tests.store.stores import begin, content, make, tree
from tests.support import IMAGE, blobs, cli, imported, write_image

RELABELLED = {"labels": {"label": ["class1", *content()[1][1:]]}}


def current(home=None):
    return {row["store"] for row in ood.list_stores(workspace=home)}


@pytest.mark.parametrize("correction", [RELABELLED, {"rows": 8}])
@pytest.mark.parametrize("extracted_before", [False, True])
def test_an_old_copy_cannot_undo_a_correction(tmp_path, correction, extracted_before):
    a, b, team = (tmp_path / name for name in ("a", "b", "team"))
    old = make(a, origin="a/d")
    ood.push(team, workspace=a)
    if extracted_before:
        make(b, origin="b/d")
    new = make(a, origin="a/d", **correction)
    ood.push(team, workspace=a)
    ood.pull(team, workspace=b)
    with pytest.raises(ood.OodError, match=f"b/d is an old copy.*{old.id}.*{new.id}"):
        make(b, origin="b/d")
    ood.push(team, workspace=b)
    ood.pull(team, workspace=a)
    assert current(a) == current(b) == current(team) == {new.id}
    make(a, origin="a/d")  # the folder that was corrected may go back
    ood.push(team, workspace=a)
    assert current(team) == {old.id}


def test_removed_samples_do_not_return_in_a_revision_that_nobody_has_seen(workspace, tmp_path):
    make(tmp_path / "a")
    cleaned = make(tmp_path / "a", rows=8)
    ood.pull(tmp_path / "a")
    ours = make(workspace, origin="b/d", rows=11)
    assert current() == {cleaned.id, ours.id}


def test_a_pulled_store_yields_only_to_all_its_samples_and_labels(workspace, tmp_path, caplog):
    theirs = make(tmp_path / "a")
    ood.pull(tmp_path / "a")
    coarse = make(workspace, origin="coarse", **RELABELLED)
    assert current() == {theirs.id, coarse.id}
    assert f"{theirs.id} stays current" in caplog.text
    notes = {row["variant"] for row in ood.list_stores()}
    assert notes == {f"store={s.id} made={s.header.finished[:19]}Z" for s in (theirs, coarse)}
    grown = make(workspace, origin="grown", rows=12)
    assert current() == {grown.id, coarse.id}


@pytest.mark.parametrize("kind", ["workspace", "folder", "zip", "url"])
def test_a_lost_header_does_not_send_the_revision_before(workspace, tmp_path, kind):
    team = f"memory://{uuid.uuid4().hex}" if kind == "url" else tmp_path / "team"
    old, sound = make(workspace, 0, rows=24), make(workspace, model="n")
    ood.probe(old, ways=2, episodes=3)
    ood.push(team)
    make(workspace, 1, rows=24)
    ood.push(team)
    source = workspace if kind == "workspace" else team
    fs, header = fsspec.url_to_fs(ood.list_stores(source, model="m")[0]["path"] + "/zarr.json")
    fs.rm(header)
    if kind == "zip":
        source = shutil.make_archive(team, "zip", team)
    other = tmp_path / "other"
    command = ("push", other) if kind == "workspace" else ("pull", source, "--workspace", other)
    run = cli(*command)
    assert run.status == 1 and "Held back m on d" in run.err
    assert current(other) == {sound.id} and not list(other.glob("results/*"))
    cli(*command, "--store", old.id)
    assert current(other) == {sound.id, old.id}


def test_a_revert_travels(workspace, tmp_path):
    old, team = make(workspace, 0), tmp_path / "team"
    ood.push(team)
    new = make(workspace, 1)
    ood.push(team)
    ood.remove_stores(new.id, revert=True)
    assert [row["action"] for row in ood.pull(team)] == ["outdated"]
    assert [row["action"] for row in ood.push(team)] == ["restored"]
    ood.pull(team)
    assert current() == current(team) == {old.id}
    make(workspace, 1)
    ood.push(team)
    assert current() == current(team) == {new.id}


@pytest.mark.parametrize("dim", [16, 8])
def test_a_changed_file_supersedes_its_import_despite_a_copy(tmp_path, dim):
    first = imported(tmp_path, *blobs())
    ood.probe(ways=2, episodes=3)
    ood.import_features(ood.export_features(tmp_path / "x.parquet", first), model="m", dataset="d")
    second = imported(tmp_path, *blobs(seed=1, dim=dim))
    assert current() == {second.id}
    assert [row["kind"] for row in ood.push(tmp_path / "team")] == ["store"]


def test_an_unfinished_store_is_called_just_that(workspace):
    make(workspace), begin(workspace, 1)
    out = cli("ls").out
    assert "(unfinished)" in out and "store=" not in out


def test_a_full_disk_is_explained(workspace, tmp_path, monkeypatch):
    import polars as pl

    def full(*_, **__):
        raise pl.exceptions.ComputeError("parquet: underlying IO error: No space left on device")

    make(workspace)
    monkeypatch.setattr(pl.DataFrame, "write_parquet", full)
    assert "No space left" in cli("export", tmp_path / "x.parquet").err
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(100))
    assert "kB, and" in (err := cli("push", tmp_path / "team").err) and "for 100 bytes" in err


def test_a_split_that_is_gone_is_named(tmp_path):
    for number in range(4):
        write_image(tmp_path / f"{number}.png", number)

    def extract(*splits):
        rows = "".join(f"{number}.png,a,{split}\n" for number, split in enumerate(splits))
        (tmp_path / "d.csv").write_text("path,label,split\n" + rows)
        return cli("extract", "--model", IMAGE, "--dataset", tmp_path / "d.csv").err

    assert "ood rm" not in extract("val", "val", "test", "test")
    assert f"ood rm {ood.open_store(split='val').id}" in extract(*["test"] * 4)


def test_results_of_every_protocol_travel_and_are_checked(workspace, tmp_path):
    for seed, split in enumerate(("train", "test", "val")):
        features, labels = blobs(seed=seed, each=8)
        ids = [f"{split}{row}" for row in range(len(labels))]
        imported(tmp_path, features, labels, split=split, ids=ids)
    imported(tmp_path, features[..., :8], labels, model="n", split="val", ids=ids)
    held = {"model": "m", "train": "d:train", "test": "d:test", "unknown": ["class4", "class5"]}
    vectors = {f"class{code}": [1, code, code % 2] for code in range(6)}
    records = ood.probe(**held, open_set=True, classifier="knn").records
    records += ood.probe(**held, zero_shot=True, text_encoder=vectors).records
    ood.cka(split="val")
    ood.plot(model="n", perplexity=5, out=tmp_path / "map.png")
    ood.push(tmp_path / "team.zip")
    ood.pull(tmp_path / "team.zip", workspace=tmp_path / "other")
    assert tree(tmp_path / "other/results") == tree(workspace / "results")
    protocols = {Record.load(path).protocol for path in workspace.glob("results/*")}
    assert protocols == {"open-set", "zero-shot", "cka", "tsne"}
    assert all(row["ok"] for row in ood.verify(tmp_path / "other"))
    for record in records:
        with np.load(record.path) as saved:
            lacking = {name: saved[name] for name in saved if name != "scores"}
        np.savez(record.path, **lacking)
        assert "has no scores" in cli("verify", record.path).err
