"""Nothing is encoded twice, and nothing stale is served."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import ood
from tests.support import IMAGE, VIDEO, class_folders, cli, write_image

pytestmark = pytest.mark.usefixtures("small_chunks")


def extract(data, *args, model=IMAGE):
    """The store, and how many samples were encoded for it."""
    run = cli(
        "extract", "--model", model, "--dataset", data, "--precision", "fp32", "--json", *args
    )
    [row] = run.rows
    encoded = re.search(r"(\d+) encoded", run.err)
    return ood.open_store(row["path"]), int(encoded[1]) if encoded else 0


def fresh(data, tmp_path):
    return ood.extract_features(IMAGE, data, precision="fp32", workspace=tmp_path / "fresh")


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "pets")


def test_added_files_cost_only_themselves_and_supersede_the_old_store(data, tmp_path):
    old, count = extract(data)
    assert (count, extract(data)[1]) == (12, 0)
    write_image(data / "class0" / "0001.png", 77)
    new, count = extract(data)
    assert (count, len(new)) == (1, 13)
    np.testing.assert_allclose(new.features, fresh(data, tmp_path).features, atol=1e-5)
    assert [row["store"] for row in ood.list_stores()] == [new.id]
    assert old.features.shape[0] == 12


def test_a_corrected_label_costs_nothing(data):
    old, _ = extract(data)
    (data / "class0/000.png").rename(data / "class2/moved.png")
    new, count = extract(data)
    assert (count, new.ids[-1], new.labels[-1]) == (0, "class2/moved.png", "class2")
    assert (new.features[-1] == old.features[0]).all()


def test_a_file_changed_in_place_is_noticed_even_with_its_size_and_time_kept(tmp_path):
    data = class_folders(tmp_path / "pets")
    file = write_image(data / "class1/x.bmp", 1)
    old, _ = extract(data)
    before = file.stat()
    write_image(file, 2)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    new, count = extract(data)
    assert count == 1
    assert new.ids[(new.features != old.features).any(axis=(1, 2))].tolist() == ["class1/x.bmp"]


def test_a_touched_or_moved_folder_keeps_its_store(data, tmp_path):
    old, _ = extract(data)
    moved = shutil.move(data, tmp_path / "elsewhere" / "pets")
    new, count = extract(moved)
    assert (count, new.path) == (0, old.path)
    write_image(moved / "class0/new.png", 5)
    extract(moved)
    assert len(ood.list_stores()) == 1


def test_going_back_to_an_older_listing_makes_it_current_again(data):
    first, _ = extract(data)
    extra = write_image(data / "class0/new.png", 5)
    extract(data)
    extra.unlink()
    assert extract(data)[1] == 0
    assert [row["store"] for row in ood.list_stores()] == [first.id]


def test_namesake_folders_never_replace_each_other(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "other" / "pets")
    ours, _ = extract(data)
    extract(copy)
    write_image(copy / "class0/new.png", 5)
    theirs, count = extract(copy)
    assert count == 1
    assert {row["store"] for row in ood.list_stores()} == {ours.id, theirs.id}
    assert extract(data)[0].path == ours.path


def test_augmented_rows_follow_the_seed_and_the_id(data):
    plain, _ = extract(data)
    first, _ = extract(data, "--augment", "--clips", 3)
    other, count = extract(data, "--augment", "--clips", 3, "--seed", 1)
    assert (count, first.views) == (12, 3)
    assert not np.allclose(first.features, other.features)
    (data / "class0/000.png").rename(data / "class0/0000.png")
    assert extract(data, "--augment", "--clips", 3)[1] == 1
    assert ood.open_store(dataset="pets").path == plain.path


@pytest.mark.parametrize("harm", ["flip", "delete", "empty", "swap", "labels", "header"])
def test_extracting_again_repairs_only_the_damage(data, harm):
    store, _ = extract(data)
    expected = store.features
    a, b = (store.path / f"features/c/{chunk}/0/0" for chunk in (0, 1))
    if harm == "swap":
        first = a.read_bytes()
        a.write_bytes(b.read_bytes())
        b.write_bytes(first)
    elif harm == "delete":
        a.unlink()
    else:
        file = {"labels": store.path / "labels/c/0", "header": store.path / "zarr.json"}.get(
            harm, a
        )
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(b"" if harm == "empty" else content)
    run = cli("probe", "--ways", 2, "--shots", 1)
    assert (run.status, run.out) == (1, "")
    assert "damaged" in run.err

    mended, count = extract(data)
    assert count == {"swap": 8, "labels": 0, "header": 12}.get(harm, 4)
    assert (mended.path, mended.damage()) == (store.path, [])
    assert (mended.features == expected).all()


def test_fp32_is_never_served_reduced_rows_but_auto_takes_either(data):
    reduced = ood.extract_features(IMAGE, data, precision="bf16")
    assert ood.extract_features(IMAGE, data).path == reduced.path
    exact, count = extract(data)
    assert (count, exact.precision) == (12, "fp32")
    variants = {row["variant"] for row in ood.probe(ways=2, shots=1, episodes=2).rows}
    assert variants == {"precision=bf16", "precision=fp32"}


def test_several_models_share_one_decode(tmp_path, monkeypatch):
    from ood.extract.decode.workers import Decoders

    data, opened, prepare = class_folders(tmp_path / "v", 2, 2, suffix=".mp4"), [], Decoders.prepare
    monkeypatch.setattr(Decoders, "prepare", lambda *args: opened.extend(args[1]) or prepare(*args))
    together = ood.extract_features([IMAGE, VIDEO], data, precision="fp32")
    assert sorted(path for path, _ in opened) == sorted(map(str, data.glob("*/*")))
    for model, store in zip((IMAGE, VIDEO), together, strict=True):
        alone = ood.extract_features(model, data, precision="fp32", workspace=tmp_path / "alone")
        assert (store.features == alone.features).all()
        assert store.features.shape[:2] == (4, 5)


def test_a_finished_store_is_returned_without_importing_torch(data):
    store = ood.extract_features("resnet18", data)
    script = f"""
import sys, ood
assert ood.extract_features("resnet18.a1_in1k", {str(data)!r}).id == {store.id!r}
assert not {{"torch", "zarr", "av"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
