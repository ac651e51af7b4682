import csv
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize

import ood
from ood.results.record import Record, saved_records
from ood.workspace import Workspace
from tests.support import blobs, cli, imported


def named(count):
    return np.array([f"s{n:04}" for n in range(count)])


def test_saved_predictions_and_figures_follow_from_a_plain_loop(tmp_path, workspace):
    features, labels = blobs(views=3)
    ids = named(len(labels))
    imported(tmp_path, features, labels, ids=ids)
    [row] = cli("probe", "--classifier", "proto", "--episodes", 40, "--json").rows

    [record] = saved_records(Workspace(workspace))
    arrays = record.arrays
    rows = np.searchsorted(ids, arrays["ids"])
    unit, accuracies = normalize(features.mean(axis=1)), []
    for support, query, saved in zip(
        *(arrays[k] for k in ("support", "query", "predictions")), strict=True
    ):
        support, query = rows[support.ravel()], rows[query]
        expected = NearestCentroid().fit(unit[support], labels[support]).predict(unit[query])
        assert (arrays["classes"][saved] == expected).all()
        accuracies.append(100 * np.mean(expected == labels[query]))
    assert row["value"] == pytest.approx(np.mean(accuracies))
    assert row["ci95"] == pytest.approx(1.96 * np.std(accuracies) / np.sqrt(40))
    settings = {"ways": 5, "shots": 5, "queries": 15, "episodes": 40, "seed": 10, "split": "all"}
    assert settings.items() <= row.items()


def test_every_encoder_meets_the_same_episodes_whatever_its_row_order(tmp_path):
    features, labels = blobs()
    ids, order = named(len(labels)), np.random.default_rng(0).permutation(len(labels))
    imported(tmp_path, features, labels, "a", ids=ids)
    imported(tmp_path, features[order], labels[order], "b", ids=ids[order])
    result = ood.probe(classifier=["proto", "svm"], shots=[1, 5], episodes=20)
    table = result.to_polars()
    assert table["classifier"].unique().sort().to_list() == ["proto", "svm-ovo"]
    a, b = (table.filter(model=model)["value"].to_list() for model in "ab")
    assert len(a) == 4
    assert a == b


def test_mimetics_defaults_work_and_keep_each_video_on_one_side(tmp_path, real_data):
    with (real_data / "annotations/mimetics/mimetics_v1.0.csv").open() as file:
        rows = list(csv.DictReader(file))
    labels, videos = (np.array([row[key] for row in rows]) for key in ("label", "youtube_id"))
    ids = [f"{row['youtube_id']}_{row['time_start']}_{row['time_end']}" for row in rows]
    features = np.random.default_rng(0).normal(size=(713, 5, 8))
    store = imported(tmp_path, features, labels, ids=ids, groups=videos)

    [record] = ood.probe(store, episodes=600).records
    groups, row = record.arrays["groups"], record.rows[0]
    assert len(record.arrays["query"]) == 600
    for support, query in zip(record.arrays["support"], record.arrays["query"], strict=True):
        assert set(groups[support.ravel()]).isdisjoint(groups[query])
    assert row["value"] == pytest.approx(20, abs=1.5)
    shown = cli("probe", "--episodes", 600).out
    assert f"{row['queries']} queries" in shown
    assert 1 <= len(row["left_out"]) <= 5
    assert all(name in shown for name in row["left_out"])


def test_an_explicit_request_that_cannot_be_met_names_the_class(tmp_path):
    features, labels = blobs(classes=10)
    imported(tmp_path, features[22:], labels[22:])
    [row] = cli("probe", "--episodes", 5, "--json").rows
    assert (row["queries"], row["left_out"]) == (15, ["class0"])
    run = cli("probe", "--episodes", 5, "--queries", 15)
    assert run.status == 1
    assert all(word in run.err for word in ("class0", "8", "20"))


def test_a_store_that_cannot_serve_stops_the_probe_only_if_it_was_named(tmp_path):
    imported(tmp_path, *blobs())
    imported(tmp_path, *blobs(classes=2), dataset="pair")
    run = cli("probe", "--episodes", 5, "--json")
    assert [row["dataset"] for row in run.rows] == ["d"]
    assert "pair" in run.err
    assert cli("probe", "--dataset", "pair", "--dataset", "d").status == 1


def test_arrays_and_estimators_work_and_write_nothing(workspace):
    features, labels = blobs()
    before = features.copy()
    result = ood.probe(features[:, 0], labels, classifier=RidgeClassifier(alpha=0.5), episodes=10)
    assert result.value > 40
    assert result.rows[0]["classifier"] == "RidgeClassifier(alpha=0.5)"
    assert (features == before).all()
    assert not workspace.exists()


def test_results_go_beside_their_store(tmp_path, workspace, monkeypatch):
    store = imported(tmp_path, *blobs())
    monkeypatch.setenv("OOD_WORKSPACE", str(tmp_path / "elsewhere"))
    assert ood.probe(store, episodes=5).records[0].path.parent == workspace / "results"


def test_a_damaged_or_newer_result_is_refused(tmp_path, monkeypatch):
    store = imported(tmp_path, *blobs())
    [record] = ood.probe(store, episodes=50).records
    data = bytearray(record.path.read_bytes())
    data[len(data) // 2] ^= 1
    record.path.write_bytes(data)
    with pytest.raises(ood.OodError, match="damaged"):
        _ = Record.load(record.path).arrays
    with monkeypatch.context() as patch:
        patch.setattr("ood.results.record.FORMAT_VERSION", 99)
        [record] = ood.probe(store, episodes=50).records
    with pytest.raises(ood.OodError, match="Upgrade"):
        Record.load(record.path)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--classifier", "protoo"], "Did you mean 'proto'"),
        (["--model", "other"], "ood extract --model other"),
        (["--episodes", 0], "episodes must be"),
        (["--ways", 7], "need 7 classes"),
        (["--C", 1], "--C needs --train"),
        (["--classifier", "kmeans", "--shots", 5], "--shots is for episodes"),
        (["--train", "d"], "go together"),
        (["--label", "colour"], "label column"),
        (["--store", "ffff"], "ood ls"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, args, words):
    imported(tmp_path, *blobs())
    run = cli("probe", *args)
    assert (run.status, run.out) == (1, "")
    assert words in run.err


def test_probes_do_not_import_heavy_libraries(tmp_path):
    for split, seed in (("train", 0), ("test", 1)):
        features, labels = blobs(seed=seed)
        for model in "ab":
            imported(tmp_path, features, labels, model, split=split, ids=named(180) + split)
    script = """
import sys, ood
ood.probe(episodes=5)
assert not {"zarr", "polars", "scipy", "sklearn", "faiss"} & set(sys.modules)
ood.probe(episodes=5, classifier=["nn", "cc", "lr", "svm", "lc", "kmeans"])
ood.probe(train="d:train", test="d:test", classifier=["svm", "lr", "knn"])
ood.compare()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
