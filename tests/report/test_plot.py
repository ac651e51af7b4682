import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

import ood
from ood.protocols import tsne
from ood.results.record import saved_records
from ood.workspace import Workspace
from tests.report import world
from tests.support import blobs, cli, imported


def test_a_map_keeps_classes_apart_and_is_computed_once(tmp_path, monkeypatch):
    world.stores(tmp_path, ["a"], world.AWKWARD, each=30)
    options = ("--model", "a", "--dataset", "d:test", "--samples", 60, "--json")
    assert cli("plot", *options, "--out", tmp_path / "a.png").rows
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    (record,) = saved_records(Workspace.at())
    store, arrays = ood.open_store(dataset="d", split="test"), record.arrays
    labels = dict(zip(store.ids, store.labels, strict=True))
    assert arrays["classes"][arrays["truth"]].tolist() == [labels[id] for id in arrays["ids"]]
    assert arrays["points"].shape == (60, 2)
    points, truth = arrays["points"], arrays["truth"]
    assert NearestCentroid().fit(points, truth).score(points, truth) > 0.95
    monkeypatch.setattr(tsne, "evaluate", None)
    assert cli("plot", *options, "--out", tmp_path / "a.svg").rows
    assert "&lt;b&gt;&amp;_%$x$" in (tmp_path / "a.svg").read_text()


def test_two_stores_are_drawn_by_domain_and_the_result_travels(tmp_path):
    world.stores(tmp_path, ["a", "b"], ["x", "y"], each=20)
    for model in "ab":
        ood.plot(model=model, dataset=["d:test", "far"], samples=30, out=tmp_path / "map.svg")
    assert "<!-- far -->" in (tmp_path / "map.svg").read_text()
    ours, theirs = (record.arrays for record in saved_records(Workspace.at()))
    assert ours["domain"].tolist() == [id.startswith("far") for id in ours["ids"]]
    assert ours["domain"].sum() == 15 and np.array_equal(ours["ids"], theirs["ids"])
    assert cli("push", tmp_path / "team").status == 0
    assert cli("verify").status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "stores match"),
        (["--model", "a", "--dataset", "d"], "has the splits"),
        (["--model", "a", "--dataset", "far", "--out", "map.txt"], ".png, .pdf or .svg"),
        (["--model", "a", "--dataset", "far", "--samples", 10**6], "at most"),
        (["--model", "a", "--dataset", "far", "--perplexity", "nan"], "--perplexity"),
        (["--dataset", "far", "--dataset", "flat"], "different feature spaces"),
        (["--dataset", "flat"], "not all alike"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    world.stores(tmp_path, ["a"], ["x", "y"])
    imported(tmp_path, np.arange(1, 181)[:, None] * np.ones(4), blobs()[1], "b", "flat")
    run = cli("plot", *options)
    assert run.status == 1 and message in run.err
