import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import ood
from ood.datasets.arrays import as_features, as_names
from tests.store.stores import content, make
from tests.support import blobs, cli, imported

FEATURES, LABELS = blobs(classes=2, each=2, dim=3)
FLAT = FEATURES[:, 0]
NAMES = ("--model", "m", "--dataset", "d")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bring(file, **options):
    return ood.import_features(file, model="m", dataset="d", **options)


def manifest(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    return "labels.csv"


@pytest.mark.parametrize("file", ["x.npz", "x.parquet"])
@pytest.mark.parametrize(
    "columns",
    [
        {"labels": LABELS},
        {"labels": LABELS, "ids": ["é", "007", "a,b", "=1"], "groups": ["g", "g", "", "h"]},
        {"labels": [["a", "b"], ["b", ""], ["", ""], ["c", ""]], "labels.view": list("xyxy")},
        {"labels": [["a", ""], ["b", ""], ["a", ""], ["c", ""]]},
    ],
)
def test_export_then_import_gives_the_same_revision(tmp_path, file, columns):
    views = len(columns)
    store = imported(tmp_path, blobs(classes=2, each=2, views=views)[0], **columns)
    assert cli("export", store.id, file).status == 0
    assert bring(file, workspace="other").revision == store.revision


def test_exports_open_without_ood_and_hold_readable_samples(workspace):
    store, features = make(workspace, lost=[4, 5, 6, 7]), content()[0][[0, 1, 2, 3, 8, 9]]
    assert "left out 4" in cli("export", "--model", "m", "x.npz").err
    assert cli("export", "--out", "x.parquet").status == 0
    frame = pl.read_parquet("x.parquet")
    with np.load("x.npz") as saved:
        assert_array_equal(saved["features"], features)
        assert_array_equal(frame["features"].to_numpy(), features)
        for name in ("id", "label", "group"):
            assert saved[name + "s"].tolist() == frame[name].to_list()
            assert frame[name].to_list() == getattr(store, name + "s").tolist()
    assert "--overwrite" in cli("export", "x.npz").err
    assert cli("export", "x.npz", "--overwrite").status == 0
    assert ".npz or .parquet" in cli("export", "x.csv").err
    make(workspace, model="n")
    assert "2 stores match" in cli("export", "y.npz").err


WRITERS = {
    "x.npy": lambda f: np.save(f, FLAT),
    "columns.npy": lambda f: np.save(f, np.asfortranarray(FLAT)),
    "big-endian.npy": lambda f: np.save(f, FLAT.astype(">f8")),
    "x.npz": lambda f: np.savez_compressed(f, FEATURES),
    "x.safetensors": lambda f: save_file({"embeddings": FLAT}, f),
    "x.parquet": lambda f: pl.DataFrame({"Vector": FLAT.tolist()}).write_parquet(f),
}


@pytest.mark.parametrize("file", WRITERS)
def test_every_format_gives_the_same_store(tmp_path, file, monkeypatch):
    monkeypatch.setattr("ood.store.importing._CHUNK_BYTES", 36)
    monkeypatch.setattr("ood.store.sources._PARQUET_BYTES", 1)
    WRITERS[file](file)
    assert "--labels" in cli("import", file, *NAMES).err
    labels = manifest(tmp_path, "label\n" + "\n".join(LABELS))
    store = ood.open_store(
        cli("import", file, *NAMES, "--labels", labels, "--json").rows[0]["path"]
    )
    assert_array_equal(store.features, FEATURES)
    assert store.header.chunks == 2
    assert store.revision == imported(tmp_path, FEATURES, LABELS).revision
    whole = (tmp_path / file).read_bytes()
    for broken in (b"", whole[:-9], b"text"):
        (tmp_path / file).write_bytes(broken)
        assert "cannot be read" in cli("import", file, *NAMES, "--labels", labels).err


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_torch_files_load_as_weights_only(tmp_path):
    import torch
    from safetensors.torch import save_file as save_tensors

    half = torch.tensor(FLAT).bfloat16()
    torch.save({"features": half.requires_grad_(), "labels": LABELS.tolist()}, "x.pt")
    torch.save(half, "bare.pt", _use_new_zipfile_serialization=False)
    save_tensors({"features": half, "labels": torch.arange(4)}, "x.safetensors")
    np.save("labels.npy", LABELS)
    for store in (bring("x.pt"), bring("bare.pt", labels="labels.npy"), bring("x.safetensors")):
        assert_array_equal(store.features[:, 0], half.detach().float())
    assert store.labels.tolist() == list("0123")
    torch.save({"features": half, "labels": Trap()}, "trap.pt")
    np.savez("trap.npz", features=FLAT, labels=np.array([Trap()] * 4))
    np.save("trap.npy", np.array([Trap()] * 4))
    for file in ("trap.pt", "trap.npz", "trap.npy"):
        assert "Python objects" in cli("import", file, *NAMES).err
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "text",
    [
        "id,label,group\nb/4,w,\nb/3,z,h\nextra,q,\na/2,y,g\na/1,x,g",
        "\ufeffMy labels\n\nPath;Label;Group\nb\\4.jpg;w;\n./b/3.jpg;z;h\na/2.png;y;g\na/1.jpg;x;g",
        "id,path,label,group\n1,b/4,w,\n2,b/3,z,h\n3,a/2,y,g\n4,a/1,x,g",
    ],
)
def test_labels_join_by_id_or_path(tmp_path, text):
    np.savez("x.npz", features=FLAT, labels=LABELS, ids=["a/1", "a/2", "b/3", "b/4"])
    store = bring("x.npz", labels=manifest(tmp_path, text))
    assert store.labels.tolist() == list("xyzw")
    assert store.groups.tolist() == ["g", "g", "h", ""]


def test_a_path_column_names_the_rows_and_a_manifest_may_have_several_labels(tmp_path):
    pl.DataFrame({"path": ["b.jpg", "a.jpg"], "vector": FLAT[:2]}).write_parquet("x.parquet")
    text = "filename,class,label:view\na.jpg,cat|dog,top\nb.jpg,cat,side"
    store = bring("x.parquet", labels=manifest(tmp_path, text))
    assert store.labels.tolist() == [["cat", ""], ["cat", "dog"]]
    assert store.label_column("view").tolist() == ["side", "top"]


def test_labels_join_by_order_within_a_split(tmp_path):
    np.save("x.npy", FLAT)
    rows = "".join(f"ROOT{n}.jpg,c{n},{'test' if n % 2 else 'train'}\n" for n in range(8))
    for root, ids in (("a/", ["a/1.jpg", "a/3.jpg"]), (f"{Path.home()}/", ["~/1.jpg", "~/3.jpg"])):
        labels = manifest(tmp_path, "path,label,split\n" + rows.replace("ROOT", root))
        store = bring("x.npy", labels=labels, split="test")
        assert (store.labels.tolist(), store.ids.tolist()[:2]) == (["c1", "c3", "c5", "c7"], ids)
    assert "lists 8" in cli("import", "x.npy", *NAMES, "--labels", labels).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n1,a\n2,a\n3,a\n5,a", "1 of the 4 samples, such as 4"),
        ("id,label\n1,a\n2,a\n3,a\n4,a\n1,b", "listed differently"),
        ("id,label\n1,\n2,\n3,\n4,", "is empty"),
        ("id,score\n1,a", "label"),
    ],
)
def test_a_manifest_that_does_not_fit(tmp_path, text, message):
    np.savez("x.npz", features=FLAT, ids=[1, 2, 3, 4])
    with pytest.raises(ood.OodError, match=message):
        bring("x.npz", labels=manifest(tmp_path, text))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": FLAT * [[1], [1], [np.nan], [1]]}, "not in row 2"),
        ({"features": FLAT.astype(float) * 1e300}, "finite in float32"),
        ({"features": np.ones((4, 3))}, "collapsed"),
        ({"features": FLAT[:, 0]}, r"shape \(4,\)"),
        ({"features": FLAT[:0]}, r"shape \(0, 3\)"),
        ({"features": np.zeros((4, 1001, 2))}, "at most 1,000"),
        ({"features": FLAT[:, :, None]}, "Drop the last axis"),
        ({"labels": LABELS[:3]}, "4 samples"),
        ({"labels": [0.5, 1, 2, 3]}, "fractions"),
        ({"labels": ["x" * 5000] * 4}, "characters in a name"),
        ({"ids": list("aabc")}, "repeat: a"),
        ({"ids": ["a", "", "b", "c"]}, "row 1 has none"),
    ],
)
def test_bad_arrays_leave_nothing_behind(workspace, arrays, message):
    np.savez("x.npz", **{"features": FLAT, "labels": LABELS} | arrays)
    with pytest.raises(ood.OodError, match=message):
        bring("x.npz")
    assert not list(workspace.glob("stores/*"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1.0, 2], [3.0]], "differ in length"),
        ([[1.0, 2], None], "row 1"),
        ([[1.0, 2], [3.0, None]], "row 1"),
        (["1 2", "3 4"], "list of numbers"),
    ],
)
def test_bad_parquet_rows(rows, message):
    pl.DataFrame({"features": rows, "label": ["a", "b"]}).write_parquet("x.parquet")
    with pytest.raises(ood.OodError, match=message):
        bring("x.parquet")


@pytest.mark.parametrize("file", ["x.npz", "x.parquet"])
def test_columns_in_the_file_count_as_in_a_manifest(tmp_path, file, monkeypatch):
    monkeypatch.setattr("ood.store.importing._CHUNK_BYTES", 36)
    features = blobs(classes=2, each=6, dim=3)[0][:, 0]
    columns = {
        "File_Path": [f"C0/v_C0_g{row // 4:02}_c{row:02}.avi" for row in range(12)],
        "class_name": list("ab" * 6),
        "split": ["train", "Test", "test"] * 4,
        "group_id": ["NA"] * 10 + ["ann"] * 2,
        "note": ["x"] * 12,
    }
    np.savez("x.npz", features=features, **columns)
    pl.DataFrame({"features": features, **columns}).write_parquet("x.parquet")
    assert "ignoring note" in cli("import", file, *NAMES, "--split", "test").err
    store = ood.open_store(split="test")
    assert_array_equal(store.features[:, 0], features[np.arange(12) % 3 > 0])
    assert store.groups.tolist() == ["C0_g00"] * 2 + ["C0_g01"] * 3 + ["C0_g02", "ann", "ann"]
    np.save("x.npy", store.features)
    pl.DataFrame(columns).write_csv("labels.csv")
    assert bring("x.npy", labels="labels.csv", split="test").revision == store.revision
    in_order = manifest(tmp_path, "label\n" + "\n".join(columns["class_name"]))
    assert bring(file, labels=in_order, split="test").revision == store.revision
    assert "it has: test, train" in cli("import", file, *NAMES, "--split", "val").err


def test_arrays_with_a_manifests_names_and_other_contents():
    np.savez("x.npz", features=FLAT, labels=LABELS, classes=["a", "b"], images=np.ones((4, 2, 2)))
    store = bring("x.npz")
    assert store.header.generated_ids and store.labels.tolist() == LABELS.tolist()


def test_features_as_people_hold_them():
    import pandas as pd
    import torch

    tracked = torch.tensor(FLAT, requires_grad=True)
    nullable = pd.DataFrame(FLAT).convert_dtypes()
    for held in (tracked, list(tracked), pd.Series(list(FLAT)), nullable):
        assert_array_equal(as_features(held), FEATURES)
    assert_array_equal(as_features(tracked.bfloat16())[:, 0], tracked.detach().bfloat16().float())
    nullable.iloc[0, 0] = pd.NA
    with pytest.raises(ood.OodError, match="missing"):
        as_features(nullable)


def test_key_names_the_features():
    np.savez("x.npz", cls=FLAT, mean=FLAT * 2, labels=LABELS)
    assert "--key" in cli("import", "x.npz", *NAMES).err
    assert_array_equal(bring("x.npz", key="mean").features, FEATURES * 2)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([1.0, 2.0], ["1", "2"]),
        (["NA", float("nan")], ["NA", ""]),
        (np.array(["a", float("nan")]), ["a", ""]),
        ([["a", float("nan")], ["b", "c"]], [["a", ""], ["b", "c"]]),
        (np.array([1.0, None], object), ["1", ""]),
        ([b"a", "é".encode()], ["a", "é"]),
        ([[0, 1], [1, 0]], ["1", "0"]),
        ([[1, 1], [1, 0]], [["0", "1"], ["0", ""]]),
        ([["a", "b"], ["c"]], [["a", "b"], ["c", ""]]),
        ([[3, 7], None], [["3", "7"], ["", ""]]),
    ],
)
def test_labels_as_people_hold_them(values, names):
    assert as_names(values, "labels", 2, several=True).tolist() == names


def test_import_export_and_transfer_hold_a_few_chunks_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("ood.store.importing._CHUNK_BYTES", 1 << 18)
    features, labels = blobs(classes=2, each=256, dim=6144)
    imported(tmp_path, FEATURES, LABELS, model="warm-up")
    np.savez("x.npz", features=features, labels=labels)
    tracemalloc.start()
    try:
        ood.export_features("y.npz", bring("x.npz"))
        ood.push("team.zip")
        ood.pull("team.zip", workspace="other")
        ood.verify()
        assert tracemalloc.get_traced_memory()[1] < features.nbytes / 3
    finally:
        tracemalloc.stop()
