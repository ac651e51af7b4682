import os
import shutil
import signal
import subprocess
import sys
import traceback
import uuid
import zipfile
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import ood
from ood.store.holdings import Copy
from ood.store.urls import public
from tests.store.stores import CHUNK, RECIPE, begin, flip, make, tree
from tests.support import blobs, cli, imported

PROBES = [
    ("--classifier", "proto", "--episodes", 20, "--dataset", "d", "--split", "test"),
    ("--classifier", "knn", "--train", "d:train", "--test", "d:test"),
]


@pytest.fixture(scope="session")
def s3():
    if not (endpoint := os.environ.get("OOD_TEST_S3")):
        pytest.skip("OOD_TEST_S3 is not set; .ci/run starts a server")
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "testsecret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        bucket = f"ood-{uuid.uuid4().hex}"
        fsspec.filesystem("s3").mkdir(bucket)
        yield f"s3://{bucket}"


STAND_IN = [] if os.environ.get("OOD_TEST_S3") else ["memory"]


@pytest.fixture(params=["folder", "zip", "s3", "s3.zip", *STAND_IN])
def remote(request, tmp_path):
    kind, name = request.param, uuid.uuid4().hex
    if kind.startswith("s3"):
        return f"{request.getfixturevalue('s3')}/{name}{kind[2:]}"
    local = {"folder": tmp_path / "our team", "zip": tmp_path / "team.zip"}
    return str(local.get(kind, f"memory://{name}"))


@pytest.fixture
def other(tmp_path):
    return tmp_path / "other"


def actions(rows):
    return [row["action"] for row in rows]


def current(remote=None, **where):
    return [row["store"] for row in ood.list_stores(remote, **where)]


def probed(home):
    runs = (cli("probe", *probe, "--json", "--workspace", home) for probe in PROBES)
    return [row | {"episodes_per_second": None} for run in runs for row in run.rows]


def cut_after(monkeypatch, count):
    """Break the transfer once `count` files have been read; gives the files read."""
    read, real = [], Copy.sound

    def sound(copy, file):
        read.append(file)
        if read.index(file) >= count:
            raise ConnectionError("cut")
        return real(copy, file)

    monkeypatch.setattr(Copy, "sound", sound)
    return read


def test_a_second_workspace_gets_the_same_figures(workspace, tmp_path, remote, other):
    for seed, split in enumerate(("train", "test")):
        features, labels = blobs(seed=seed)
        ids = [f"{split}{row}" for row in range(len(labels))]
        for model, dim in (("a", 16), ("b", 8)):
            imported(tmp_path, features[..., :dim], labels, model, "d", split, ids=ids)
    figures = probed(workspace)
    agreement, ours = cli("compare", "--json").rows, current()
    assert actions(cli("push", remote, "--json").rows) == ["copied"] * 8
    assert actions(ood.push(remote)) == ["present"] * 8
    for file in tmp_path.glob("*.npz"):
        file.unlink()
    shutil.rmtree(workspace)

    assert [row["store"] for row in cli("ls", remote, "--json").rows] == ours
    assert [row["ok"] for row in cli("verify", remote, "--json").rows] == [True] * 8
    assert cli("pull", remote, "--workspace", other).out.count("copied") == 4
    assert actions(ood.pull(remote, workspace=other)) == ["present"] * 8
    assert not any(os.fsencode(tmp_path) in data for data in tree(other).values())
    assert cli("compare", "--json", "--workspace", other).rows == agreement
    shutil.rmtree(other / "results")
    assert probed(other) == figures


def test_a_cut_pull_resumes_to_an_equal_store(workspace, remote, other, monkeypatch):
    store = make(workspace, rows=60)
    ood.push(remote)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        cut_after(patch, 18)
        ood.pull(remote, workspace=other)
    assert not list(other.glob("stores/[!.]*"))
    flip(next(other.glob(f"stores/.*/store/{CHUNK}")))
    read = cut_after(monkeypatch, 99)
    ood.pull(remote, workspace=other)
    assert len(read) == len(store.header.files) - 18 + 1
    [folder] = other.glob("stores/*")
    assert tree(folder) == tree(store.path)


def test_a_cut_push_shows_nothing_and_loses_nothing(workspace, remote, other, monkeypatch):
    first = make(workspace, model="first")
    ood.push(remote)
    store = make(workspace, rows=60)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        cut_after(patch, 18)
        ood.push(remote)
    assert [row["store"] for row in ood.pull(remote, workspace=other)] == [first.id]
    read = cut_after(monkeypatch, 99)
    ood.push(remote, model="m")
    assert len(read) == len(store.header.files) - (0 if remote.endswith(".zip") else 18)
    monkeypatch.undo()
    rows = ood.pull(remote, workspace=other)
    assert [tree(row["path"]) for row in rows] == [tree(first.path), tree(store.path)]


STALLING = """
import sys, time, ood
from ood.store.holdings import Copy
real = Copy.sound
def sound(copy, file):
    if file == "features/c/12/0/0":
        print(flush=True)
        time.sleep(60)
    return real(copy, file)
Copy.sound = sound
ood.push(sys.argv[1])
"""


@pytest.mark.parametrize("name", ["team", "team.zip"])
def test_a_killed_push_is_finished_by_the_next(workspace, tmp_path, other, name):
    first, remote = make(workspace, model="first"), tmp_path / name
    ood.push(remote)
    store = make(workspace, rows=60)
    with subprocess.Popen([sys.executable, "-c", STALLING, remote], stdout=subprocess.PIPE) as push:
        assert push.stdout.readline()
        push.send_signal(signal.SIGKILL)
    assert [(row["store"], row["ok"]) for row in ood.verify(remote)] == [(first.id, True)]
    ood.push(remote)
    assert tree(ood.pull(remote, workspace=other)[1]["path"]) == tree(store.path)
    assert not list(tmp_path.rglob("*.incoming")) + list(tmp_path.rglob("*.partial"))


def test_revisions_keep_their_order_everywhere(workspace, tmp_path, remote, other):
    old = make(workspace, 0)
    ood.push(remote)
    ood.push(tmp_path / "old.zip")
    make(other, 0)  # the same revision, made independently and in another folder
    assert actions(ood.pull(remote, workspace=other)) == ["present"]
    new = make(workspace, 1)
    [row] = ood.push(remote)
    whole = sum(len(data) for name, data in tree(new.path).items() if name != "zarr.json")
    assert row["bytes"] == whole - (0 if remote.endswith(".zip") else 2 * 100)
    assert current(remote) == [new.id]
    ood.push(remote, workspace=other)
    assert current(remote) == [new.id]
    for home in (other, tmp_path / "third"):
        ood.pull(remote, workspace=home)
        ood.pull(tmp_path / "old.zip", workspace=home)
        ood.pull(tmp_path / "old.zip", store=old.id, workspace=home)
        assert current(workspace=home) == [new.id]
    make(workspace, 0)  # the change is undone
    assert [row["bytes"] for row in ood.push(remote) + ood.pull(remote, workspace=other)] == [0, 0]
    assert current(remote) == current(workspace=other) == [old.id]


def test_opposite_histories_hide_neither_store(workspace, other):
    make(workspace, 0), make(workspace, 1), make(other, 1), make(other, 0)
    ood.pull(other)
    assert len(current()) == 2


@pytest.mark.parametrize("file", [CHUNK, "labels/c/0", "zarr.json"])
@pytest.mark.parametrize("made_here", [False, True])
def test_pulling_again_mends(workspace, tmp_path, other, file, made_here):
    make(other)
    folder = make(workspace).path if made_here else Path(ood.pull(other)[0]["path"])
    size = (folder / file).stat().st_size
    flip(folder / file)
    [row] = ood.pull(other)
    assert (row["action"], row["bytes"]) == ("mended", 0 if file == "zarr.json" else size)
    assert [(row["path"], row["ok"]) for row in ood.verify()] == [(str(folder), True)]


def test_a_damaged_remote_is_refused_then_mended(workspace, remote, other):
    store = make(workspace)
    ood.push(remote)
    zipped, sound = remote.endswith(".zip"), (store.path / CHUNK).read_bytes()
    fs, file = fsspec.url_to_fs(
        remote if zipped else f"{ood.list_stores(remote)[0]['path']}/{CHUNK}"
    )
    fs.pipe_file(file, fs.cat_file(file).replace(sound, sound[::-1]))
    for run in (cli("pull", remote, "--workspace", other), cli("verify", remote)):
        assert run.status == 1 and f"{CHUNK} does not match" in run.err
    assert current(workspace=other) == []
    assert actions(ood.push(remote, check="://" in remote)) == ["mended"]
    assert tree(ood.pull(remote, workspace=other)[0]["path"]) == tree(store.path)


def test_filters_choose_stores_and_their_results(workspace, tmp_path, other):
    for model in "ab":
        for dataset in "xy":
            make(workspace, model=model, dataset=dataset, rows=24)
    make(workspace, model="a", dataset="x", recipe=RECIPE | {"perturbation": "blur:1"}, rows=24)
    begin(workspace, model="unfinished", dataset="x")
    benchmark = tmp_path / "mine.toml"
    benchmark.write_text('task = "few-shot"\nsets = [{dataset = "x"}]\nways = 2\nepisodes = 3')
    ood.probe(benchmark=benchmark, classifier="proto")
    ood.probe(dataset="y", ways=2, episodes=3)

    def sent(**filters):
        team = tmp_path / uuid.uuid4().hex
        pushed, pulled = ood.push(team, **filters), ood.pull(workspace, workspace=team, **filters)
        assert actions(pulled) == ["present"] * len(pushed)
        return " ".join(sorted(row["kind"][0] + row["model"] + row["dataset"] for row in pushed))

    assert sent(model="b") == "rbx rby sbx sby"
    assert sent(dataset="y", results=False) == "say sby"
    assert sent(benchmark=benchmark) == "rax rbx sax sbx"
    assert sent(store=ood.open_store(model="b", dataset="y").id) == "rby sby"
    for filters in (("--model", "typo"), ("--model", "a", "--model", "typo")):
        assert "no store with model typo" in cli("push", other, *filters).err
    assert not other.exists()


def test_stale_results_stay_behind_and_damaged_ones_are_mended(workspace, other):
    for version in (0, 1):
        store = make(workspace, version, rows=24)
        ood.probe(ways=2, episodes=3)
    assert {row["store"] for row in ood.push(other)} == {store.id}
    [result] = other.glob("results/*")
    flip(result)
    assert actions(ood.pull(workspace, workspace=other)) == ["present", "mended"]


def test_a_damaged_store_holds_back_no_other(workspace, remote):
    flip(make(workspace, model="a").path / CHUNK)
    sound = make(workspace, model="b")
    assert CHUNK in cli("push", remote).err
    assert [row["store"] for row in ood.pull(remote)] == [sound.id]


def test_a_zip_keeps_what_it_holds(workspace, tmp_path):
    file = tmp_path / "team.zip"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes/README.txt", "hello")
    make(workspace)
    ood.push(file)
    assert zipfile.Path(file, "notes/README.txt").read_text() == "hello"
    file.write_bytes(cut := file.read_bytes()[:-100])
    assert "not a plain zip" in cli("push", file).err
    assert file.read_bytes() == cut


@pytest.mark.parametrize("part", [".", "stores", "store"])
def test_folders_zipped_or_named_by_hand(workspace, tmp_path, other, part):
    store = make(workspace)
    folder = store.path if part == "store" else workspace / part
    inside = shutil.make_archive(tmp_path / "inside", "zip", folder)
    around = shutil.make_archive(tmp_path / "around", "zip", folder.parent, folder.name)
    for source in (folder, f"file://{folder}", inside, around):
        assert [row["store"] for row in ood.pull(source, workspace=other)] == [store.id]


@pytest.mark.parametrize("name", ["team", "team.zip"])
def test_pushes_at_the_same_time(tmp_path, name):
    homes = [tmp_path / letter for letter in "abc"]
    for home in homes:
        make(home, rows=60), make(home, model=home.name)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda home: ood.push(tmp_path / name, workspace=home), homes))
    assert [row["ok"] for row in ood.verify(tmp_path / name)] == [True] * 4


def test_a_pull_that_cannot_fit_does_not_begin(workspace, other, monkeypatch):
    make(other)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(100))
    assert "Make room" in cli("pull", other).err
    assert tree(workspace) == {}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:hunter2@lab:22/x", "sftp://lab:22/x"),
        ("s3://KEY:se/cr+et@lab/x", "s3://lab/x"),
        ("ftp://me:p@ss@lab/x", "ftp://lab/x"),
        ("https://token@lab/x.zip?signature=abc", "https://lab/x.zip"),
        ("hf://datasets/me/x@main/y", "hf://datasets/me/x@main/y"),
    ],
)
def test_credentials_are_taken_out_of_urls(url, shown):
    assert public(url) == shown


def test_credentials_are_neither_printed_nor_stored(workspace, other, monkeypatch):
    make(workspace)
    url = f"memory://me:hunter2@{uuid.uuid4().hex}"
    commands = [
        ("ls", url),
        ("push", url, "--json"),
        ("ls", url, "--json"),
        ("verify", url, "--json"),
    ]
    runs = [cli(*command) for command in (*commands, ("pull", url, "--workspace", other))]
    assert [run.status for run in runs] == [0] * 5

    def fail(*_, **__):
        raise RuntimeError(f"cannot open {url}")

    monkeypatch.setattr(MemoryFileSystem, "ls", fail)
    runs += [cli("pull", url), cli("info", url), cli("ls", "nosuch://me:hunter2@lab")]
    assert [run.status for run in runs[5:]] == [1] * 3
    with pytest.raises(ood.OodError, match="cannot open") as caught:
        ood.pull(url)
    shown = [runs, traceback.format_exception(caught.value), tree(other), tree(workspace)]
    assert "hunter2" not in repr(shown)


def test_s3_faults_are_explained(workspace, s3):
    make(workspace)
    run = cli("push", f"{s3}-typo/stores")
    assert run.status == 1 and "bucket" in run.err.lower()
    assert "no credentials in a URL" in cli("ls", s3.replace("//", "//test:testsecret@")).err


READ_ONLY = """
import os, sys, ood
assert not os.access(os.environ["OOD_WORKSPACE"], os.W_OK)
print(len(ood.list_stores()), ood.verify()[0]["ok"], ood.probe(ways=2, episodes=3).value)
ood.push(sys.argv[1])
"""


def test_a_read_only_workspace_serves(workspace, other):
    store = make(workspace, rows=24)
    command = [sys.executable, "-c", READ_ONLY, other]
    if os.geteuid() == 0:  # root writes anywhere until it gives that power up
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    subprocess.run(["chmod", "-R", "a-w", workspace], check=True)
    try:
        printed = subprocess.check_output(command, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", workspace], check=True)
    assert not (workspace / "results").exists()
    assert printed.split() == ["1", "True", str(ood.probe(ways=2, episodes=3).value)]
    assert current(other) == [store.id]
