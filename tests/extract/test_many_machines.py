import threading
import time

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

import ood
from tests.support import IMAGE, class_folders, cli

pytestmark = pytest.mark.usefixtures("small_chunks")


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "pets", 3, 40)


@pytest.fixture
def expected(data, tmp_path, small_chunks):
    return ood.extract_features(IMAGE, data, precision="fp32", workspace=tmp_path / "single")


def test_only_the_last_shard_completes_the_store(data, expected):
    for shard, complete in (("2/3", False), ("0/3", False), ("2/3", False), ("1/3", True)):
        store = ood.extract_features(IMAGE, data, precision="fp32", shard=shard)
        assert store.complete == complete
    assert store.revision == expected.revision


@pytest.mark.parametrize("shard", ["4/3", "1/0", "1", "-1/3"])
def test_a_shard_outside_its_count_is_refused(data, shard):
    assert "I/N" in cli("extract", "--model", IMAGE, "--dataset", data, f"--shard={shard}").err


def test_a_process_for_each_device(data, expected):
    store = ood.extract_features(IMAGE, data, precision="fp32", device="cpu,cpu")
    assert store.revision == expected.revision


def test_a_dask_cluster_survives_the_loss_of_a_worker(data, expected, workspace):
    def kill_one():
        deadline = time.monotonic() + 120
        while (
            len(list(workspace.glob("stores/*/receipts/*.json"))) < 3
            and time.monotonic() < deadline
        ):
            time.sleep(0.002)
        at_kill.append(len(list(workspace.glob("stores/*/receipts/*.json"))))
        victim.kill()

    with LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        victim, at_kill = psutil.Process(cluster.workers[0].pid), []
        killer = threading.Thread(target=kill_one)
        killer.start()
        store = ood.extract_features(
            IMAGE, data, precision="fp32", scheduler=cluster.scheduler_address
        )
        killer.join()
    assert 3 <= at_kill[0] < store.header.chunks
    np.testing.assert_allclose(store.features, expected.features, atol=1e-6)
    assert (store.ids == expected.ids).all()
