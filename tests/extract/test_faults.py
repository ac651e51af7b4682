"""Unreadable files, broken decoders and models, kills and full disks."""

import errno
import multiprocessing
import random
import re
import signal
import time

import numpy as np
import pytest
import torch

import ood
from ood.extract.decode import workers
from ood.extract.encoders.run import Encoder
from ood.store.draft import Draft
from tests.support import IMAGE, class_folders, cli, extract_job, write_image

pytestmark = pytest.mark.usefixtures("small_chunks")


def extract(data, *args):
    return cli("extract", "--model", IMAGE, "--dataset", data, "--precision", "fp32", *args)


def test_an_unreadable_file_keeps_its_row_and_its_reason(tmp_path):
    data = class_folders(tmp_path / "pets", 3, 8)
    (data / "class1/003.png").write_text("not a picture")
    [row] = extract(data, "--json").rows
    store = ood.open_store(row["path"])
    assert (row["samples"], row["skipped"], list(store.skipped)) == (23, 1, ["class1/003.png"])
    assert "cannot identify" in store.skipped["class1/003.png"]
    assert str(tmp_path) not in store.skipped["class1/003.png"]
    [result] = cli("probe", "--ways", 3, "--json").rows
    assert result["coverage"] == pytest.approx(100 * 23 / 24)
    assert "1 unreadable" in cli("probe", "--ways", 3).out


def test_too_many_unreadable_files_stop_the_run_and_keep_its_work(tmp_path):
    data = class_folders(tmp_path / "pets", 3, 8)
    for name in ("class1/000.png", "class1/001.png"):
        (data / name).write_bytes(b"")
    run = extract(data)
    assert run.status == 1
    assert "class1/000.png" in run.err
    assert "--max-skipped" in run.err
    assert "resume" in cli("probe").err
    run = extract(data, "--max-skipped", 10)
    assert run.status == 0
    assert "resuming" in run.err


def test_mending_files_after_a_stop_reuses_the_work_and_leaves_one_store(tmp_path):
    data = class_folders(tmp_path / "pets")
    (data / "class2/003.png").write_bytes(b"")
    assert extract(data).status == 1
    write_image(data / "class2/003.png", 77)
    assert "1 encoded in fp32, 11 reused" in extract(data).err
    assert [row["complete"] for row in ood.list_stores(superseded=True)] == [True]


@pytest.mark.parametrize(
    ("fault", "words"), [("os.abort()", "crashed"), ("time.sleep(600)", "did not finish")]
)
def test_a_decoder_that_dies_or_hangs_costs_one_file(tmp_path, monkeypatch, fault, words):
    data = class_folders(tmp_path / "pets")
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, resource, time, PIL.Image
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
opener = PIL.Image.open
PIL.Image.open = lambda f, *a, **k: {fault} if "class1/002" in str(f) else opener(f, *a, **k)
""")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)  # the decoding processes start with this module
        assert extract(data, "--max-skipped", 10, "--timeout", 3).status == 0
    [(id, reason)] = ood.open_store().skipped.items()
    assert id == "class1/002.png"
    assert words in reason

    assert "up to date" in extract(data, "--max-skipped", 10).err
    assert "1 encoded in fp32, 11 reused" in extract(data, "--retry-skipped").err
    assert len(ood.open_store()) == 12


def test_stores_with_different_gaps_meet_on_the_samples_they_share(tmp_path):
    data = class_folders(tmp_path / "pets", 3, 8)
    extract(data, "--name", "whole")
    (data / "class0/000.png").write_bytes(b"")
    extract(data, "--name", "holed")
    run = cli("probe", "--ways", 3, "--shots", 1, "--json")
    assert "23 samples that they share" in run.err
    assert len({(row["value"], row["samples"]) for row in run.rows}) == 1
    assert {row["value"] for row in ood.compare(statistic="similarity").rows} == {100}


@pytest.mark.parametrize(("value", "words"), [(np.nan, "not finite"), (1.0, "collapsed")])
def test_broken_features_are_an_error_and_not_a_store(tmp_path, monkeypatch, value, words):
    forward = Encoder._forward
    monkeypatch.setattr(Encoder, "_forward", lambda *args: np.full_like(forward(*args), value))
    run = extract(class_folders(tmp_path / "pets"))
    assert run.status == 1
    assert words in run.err
    assert not any(row["complete"] for row in ood.list_stores())


def test_the_batch_shrinks_when_the_device_runs_out_of_memory(tmp_path, monkeypatch):
    data, forward, sizes = class_folders(tmp_path / "pets"), Encoder._forward, []
    expected = ood.extract_features(IMAGE, data, precision="fp32", workspace=tmp_path / "roomy")

    def cramped(self, batch):
        sizes.append(len(batch))
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return forward(self, batch)

    monkeypatch.setattr(Encoder, "_forward", cramped)
    found = ood.extract_features(IMAGE, data, precision="fp32")
    np.testing.assert_allclose(found.features, expected.features, atol=1e-5)
    assert (sizes[0], sizes[-1]) == (4, 1)


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [
        (Draft, "write", OSError(errno.ENOSPC, "No space left on device")),
        (workers.Decoders, "prepare", KeyboardInterrupt()),
    ],
)
def test_a_full_disk_or_ctrl_c_loses_only_the_chunks_in_flight(
    tmp_path, monkeypatch, owner, method, error
):
    data, original = class_folders(tmp_path / "pets", 3, 8), getattr(owner, method)

    def failing(self, first, *args):
        if first == 4 or "class2/000.png" in str(first):  # both begin the fifth chunk
            raise error
        return original(self, first, *args)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing)
        run = extract(data)
    assert run.status != 0
    assert "again" in run.err
    assert re.search("[23] of 6 chunks remain", extract(data).err)
    expected = ood.extract_features(IMAGE, data, precision="fp32", workspace=tmp_path / "calm")
    assert ood.open_store().revision == expected.revision


@pytest.fixture(scope="module")
def processes():
    """Processes that start with torch loaded, so that their time is spent in `ood`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ood.extract.encoders.run", "zarr", "tests.support", "pytest"])
    return context


def run_all(started):
    for process in started:
        process.start()
    for process in started:
        process.join()
    assert [process.exitcode for process in started] == [0] * len(started)


def test_twenty_kills_each_end_in_the_uninterrupted_store(tmp_path, processes):
    data, rng = class_folders(tmp_path / "pets", 3, 16), random.Random(0)
    run_all([processes.Process(target=extract_job, args=(data, tmp_path / "calm"))])
    expected, interrupted = ood.open_store(workspace=tmp_path / "calm"), 0
    for attempt in range(20):
        workspace = tmp_path / f"killed{attempt}"
        process = processes.Process(target=extract_job, args=(data, workspace))
        process.start()
        # Wait for a random stage, from the first file to the last chunk, and a random moment more.
        stage = rng.randrange(-2, 13)
        while process.is_alive() and not (
            workspace.exists() and len(list(workspace.glob("stores/*/receipts/*.json"))) >= stage
        ):
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        interrupted += process.exitcode == -signal.SIGKILL
        written = {file: file.stat().st_mtime_ns for file in done_chunks(workspace)}

        store = ood.extract_features(IMAGE, data, precision="fp32", workspace=workspace)
        assert (store.revision, store.damage()) == (expected.revision, [])
        assert all(file.stat().st_mtime_ns == when for file, when in written.items())
        assert list(workspace.glob("stores/*.zarr")) == [store.path]
        assert not list(store.path.rglob("*.partial"))
    assert interrupted >= 15


def done_chunks(workspace):
    receipts = workspace.glob("stores/*.zarr/receipts/*.json")
    return [receipt.parents[1] / f"features/c/{receipt.stem}/0/0" for receipt in receipts]


@pytest.mark.parametrize("shards", [[None, None], ["1/3", "2/3", "3/3"]])
def test_processes_that_share_a_job_make_one_sound_store(tmp_path, workspace, processes, shards):
    data = class_folders(tmp_path / "pets", 3, 16)
    expected = ood.extract_features(IMAGE, data, precision="fp32", workspace=tmp_path / "single")
    run_all([processes.Process(target=extract_job, args=(data, workspace, one)) for one in shards])
    assert [row["store"] for row in ood.list_stores(superseded=True)] == [expected.id]
    assert (ood.open_store().features == expected.features).all()
