import json
import shutil
import struct
import zipfile

import numpy as np
import pytest

import ood
from ood.errors import DamagedError
from ood.store import arrays
from tests.store.stores import CHUNK, DAMAGES, begin, fill, flip, forge, make, put, rewrite, tree
from tests.support import blobs, cli, imported

PROBE = ("probe", "--episodes", 5, "--ways", 2, "--shots", 1, "--queries", 1, "--json")


def refused(run, *words):
    assert run.status == 1
    for word in words:
        assert word in run.err


@pytest.mark.parametrize("damage", DAMAGES)
def test_verify_names_any_damaged_file(workspace, damage):
    store = make(workspace, lost=[2])
    assert cli("verify").status == 0
    for name, data in tree(store.path).items():
        DAMAGES[damage](store.path / name)
        [row] = ood.verify()
        assert [name in problem for problem in row["problems"]] == [True]
        (store.path / name).write_bytes(data)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        *((CHUNK, damage) for damage in DAMAGES),
        *((file, "flipped") for file in ("labels/c/0", "status/c/0", "ids/c/0", "zarr.json")),
        ("labels/c/0", "emptied"),
    ],
)
def test_damage_never_becomes_a_number(workspace, tmp_path, file, damage):
    store = make(workspace)
    DAMAGES[damage](store.path / file)
    for command in (PROBE, ("export", tmp_path / "x.npz"), ("push", tmp_path / "team")):
        run = cli(*command)
        refused(run, file)
        assert run.out == ""
    refused(cli("verify", store.path), file)
    assert not (tmp_path / "x.npz").exists()
    assert not list(tmp_path.glob("team/stores/[!.]*"))


def test_swapped_chunks_and_altered_labels(workspace):
    store = make(workspace)
    files = tree(store.path)
    put(store.path / CHUNK, files["features/c/0/0/0"])
    put(store.path / "features/c/0/0/0", files[CHUNK])
    put(store.path / "labels/c/0", files["labels/c/0"].replace(b"class0", b"class1", 1))
    refused(cli("verify", store.id), CHUNK, "features/c/0/0/0", "labels/c/0")
    for column in ("features", "labels"):
        with pytest.raises(DamagedError):
            getattr(ood.open_store(store.path), column)


def test_a_newer_format_is_refused(workspace, tmp_path):
    store = make(workspace)
    rewrite(store.path, format_version=2, rows="anything")
    other = ("--workspace", tmp_path / "other")
    for command in (PROBE, ("verify",), ("info",), ("pull", workspace, *other)):
        refused(cli(*command), "store format 2", "Upgrade ood")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": 10**12}, "at most 100,000,000"),
        ({"dim": 10**6}, "at most 262,144"),
        ({"chunk_rows": 10**8}, "bytes in a chunk"),
        ({"rows": 10**8, "chunk_rows": 1}, "chunks"),
        ({"rows": 10**8, "chunk_rows": 500, "dim": 10**5}, "bytes of features"),
        ({"rows": 11}, "disagrees with features/zarr.json"),
        ({"views": 3, "dim": 2}, "disagrees with features/zarr.json"),
        ({"rows": True}, "rows"),
        ({"chunk_rows": 0}, "is empty"),
        ({"skipped": 10}, "no readable sample"),
        ({"absent": -5}, "absent"),
        ({"absent": 5}, "revision"),
        ({"dataset": "other"}, "revision"),
        ({"revision": "../../x"}, "revision"),
        ({"model": ["m"]}, "model"),
        ({"recipe": {"pixels": {"size": 3}}}, "recipe.pixels.size"),
        ({"recipe": {"views": None}}, "recipe.views"),
        ({"recipe": {"x": float("nan")}}, "not the header"),
        ({"columns": [{"name": "label", "width": 10**9}]}, "labels in a row"),
        ({"files": {"../../escape": "0" * 32}}, "exactly the files"),
        ({"supersedes": ["../x"]}, "supersedes"),
        ({"format_version": 0}, "format_version"),
    ],
)
def test_a_forged_header_is_refused(workspace, tmp_path, changes, message):
    rewrite(make(tmp_path / "theirs").path, **changes)
    refused(cli("pull", tmp_path / "theirs"), message)
    assert not workspace.exists()


def texts(*values, count=None):
    parts = (struct.pack("<I", len(value)) + value for value in values)
    return struct.pack("<I", count or len(values)) + b"".join(parts) + bytes(4)


@pytest.mark.parametrize(
    ("file", "data", "message"),
    [
        (CHUNK, np.full(25, np.inf, "<f4").tobytes(), "NaN or infinity"),
        (CHUNK, bytes(1000), "wrong size"),
        ("status/c/0", b"\1" + bytes(13), "disagrees with the header"),
        ("ids/c/0", texts(*[b"same"] * 10), "repeats an id"),
        ("labels/c/0", texts(*[b"a"] * 10, count=2**31), "one text for each row"),
        ("labels/c/0", texts(*[b"\xff"] * 10), "one text for each row"),
        ("labels/c/0", struct.pack("<II", 10, 2**31 - 1) + bytes(60), "one text for each row"),
        ("labels/c/0", struct.pack("<II", 10, 2**32 - 1) + bytes(60), "one text for each row"),
        ("labels/c/0", texts(*[b"a" * 5000] * 10), "characters in a name"),
        ("features/zarr.json", b'{"codecs": [{"name": "pickle"}]}', "features/zarr.json"),
    ],
    ids=range(10),
)
def test_content_is_checked_even_if_its_checksums_agree(workspace, tmp_path, file, data, message):
    store = make(tmp_path / "theirs")
    make(tmp_path / "theirs", model="sound")
    forge(store.path, file, data)
    refused(cli("pull", tmp_path / "theirs"), message)
    refused(cli("verify", store.path), message)
    assert [row["model"] for row in ood.list_stores()] == ["sound"]


def test_a_stranger_cannot_hide_other_stores(workspace, tmp_path):
    ours, theirs = make(workspace), make(tmp_path / "theirs", model="n")
    rewrite(theirs.path, supersedes={ours.revision: 99})
    ood.pull(tmp_path / "theirs")
    assert len(ood.list_stores()) == 2


def test_names_stay_inside_the_workspace(workspace, tmp_path):
    store = make(tmp_path / "theirs", model="../../up", dataset="/etc")
    (store.path / "extra.py").write_text("print(1)")
    [row] = ood.pull(tmp_path / "theirs")
    [folder] = workspace.glob("stores/*")
    assert row["path"] == str(folder)
    assert set(tree(folder)) == {"zarr.json", *arrays.expected_files(store.header)}


@pytest.mark.parametrize("name", [CHUNK, "features"])
def test_links_are_neither_followed_nor_written_through(workspace, tmp_path, name):
    store = make(workspace)
    ood.push(tmp_path / "team")
    outside = tmp_path / "outside"
    outside.mkdir()
    shutil.move(store.path / name, outside / "it")
    (store.path / name).symlink_to(outside / "it")
    refused(cli("pull", workspace, "--workspace", tmp_path / "other"), "is a link")
    for file in tree(outside):
        put(outside / file, b"not ours")
    assert [row["action"] for row in ood.pull(tmp_path / "team")] == ["mended"]
    assert set(tree(outside).values()) == {b"not ours"}
    assert cli("verify").status == 0


@pytest.mark.parametrize("name", ["../escape", "/escape", "stores/a.zarr/../../../escape", "link"])
def test_a_zip_with_an_unsafe_member_is_refused(workspace, tmp_path, name):
    make(tmp_path / "theirs")
    ood.push(tmp_path / "team.zip", workspace=tmp_path / "theirs")
    with zipfile.ZipFile(tmp_path / "team.zip", "a") as archive:
        member = zipfile.ZipInfo(name)
        member.external_attr = (0o120777 if name == "link" else 0o100644) << 16
        archive.writestr(member, "x")
    refused(cli("pull", tmp_path / "team.zip"), name)
    assert not workspace.exists()


def test_a_swollen_zip_member_is_refused_unread(tmp_path, monkeypatch):
    store = make(tmp_path / "theirs")
    with zipfile.ZipFile(tmp_path / "team.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (tree(store.path) | {CHUNK: bytes(1 << 22)}).items():
            archive.writestr(f"{store.path.name}/{name}", data)
    opened, real = [], zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda z, n: opened.append(n) or real(z, n))
    refused(cli("pull", tmp_path / "team.zip"), f"{CHUNK} has the wrong size")
    assert opened and not any(name.endswith(CHUNK) for name in opened)


def test_verify_does_not_pass_what_is_absent_or_unfinished(workspace, tmp_path):
    refused(cli("verify"), "has no stores")
    refused(cli("verify", tmp_path / "typo"), "does not exist")
    draft = begin(workspace)
    fill(draft, chunks=[0, 1])
    flip(draft.path / CHUNK)
    refused(cli("verify"), "unfinished", CHUNK)


@pytest.fixture
def result(tmp_path):
    imported(tmp_path, *blobs(classes=2, each=3))
    return ood.probe(classifier="proto", ways=2, shots=1, episodes=2).records[0]


def test_no_flipped_bit_changes_a_result_unnoticed(result):
    sound = result.path.read_bytes()
    places = [*range(0, len(sound) - 600, 83), *range(len(sound) - 600, len(sound), 7)]
    caught = 0
    for place in places:
        flip(result.path, place)
        if ood.verify(result.path)[0]["ok"]:  # zip has fields that mean nothing here, such as dates
            again = type(result).load(result.path)
            assert again.rows == result.rows
            np.testing.assert_equal(again.arrays, result.arrays)
        else:
            caught += 1
        result.path.write_bytes(sound)
    assert caught > len(places) / 2


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays, record: arrays.update(extra=np.array([{}], object)),
        lambda arrays, record: arrays.pop("predictions"),
        lambda arrays, record: arrays.update(query=arrays["query"] + 99),
        lambda arrays, record: record.update(rows=[{"value": "99"}]),
        lambda arrays, record: record.update(stores={}),
        lambda arrays, record: record["settings"].update(shots=50),
        lambda arrays, record: record.update(format_version=2),
    ],
)
def test_a_forged_result_does_not_arrive(result, workspace, tmp_path, change):
    with np.load(result.path) as saved:
        arrays = dict(saved)
    record = json.loads(arrays.pop("record").tobytes())
    change(arrays, record)
    np.savez(result.path, record=np.frombuffer(json.dumps(record).encode(), np.uint8), **arrays)
    refused(cli("verify"), result.path.name)
    refused(cli("pull", workspace, "--workspace", tmp_path / "other"), result.path.name)
    assert not list(tmp_path.glob("other/results/*"))
