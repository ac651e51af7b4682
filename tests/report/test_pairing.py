"""Which InD result an OoD result goes with, in `ood probe`, `ood compare` and `ood report`."""

import csv

import numpy as np
import pytest

import ood
from tests.report import world
from tests.report.test_report import parts
from tests.support import blobs, cli, imported


@pytest.fixture(autouse=True)
def stores(tmp_path):
    sets = {("d", "train"): 1, ("d", "test"): 1.5, ("d", "dev"): 3, ("far", "all"): 2.5}
    for place, model in enumerate("abc"):
        for n, ((dataset, split), spread) in enumerate(sets.items()):
            features, labels = blobs(seed=10 * place + n, spread=spread + place / 2)
            columns = {"ids": [f"{split}{row}" for row in range(180)]}
            columns["labels.side"] = np.array(["l", "r"] * 90)
            imported(tmp_path, features, labels, model, dataset, split, **columns)


def drops(result):
    return {r["model"]: r["drop"] for r in result.rows if r["metric"] == "accuracy" and "drop" in r}


def reported(column):
    table = parts("In and out of distribution")[1].table
    return {line[0]: float(line[table.header.index(column)]) for line in table.body}


def slopes(**options):
    rows = ood.compare(statistic="adjusted", **options).rows
    return {row["ind_set"]: row["fitted_slope"] for row in rows}


def slope(result):
    rows = [row for row in result.rows if row["metric"] == "accuracy" and row["role"] == "ood"]
    return pytest.approx(np.polyfit([r["ind"] for r in rows], [r["value"] for r in rows], 1)[0])


def test_each_label_column_has_its_own_ind():
    first, side = world.shift(), world.shift(label="side")
    assert slopes() == {"d:test": slope(first), "d:test by side": slope(side)}
    column = "OoD: far by side\ndrop from d:test by side"
    assert reported(column) == pytest.approx(drops(side), abs=0.006)
    panels = parts("In and out of distribution")[0].data["points"]
    [panel] = (points for title, points in panels.items() if "d:test by side → far by" in title)
    assert {model: p.x - p.y for model, p in panel.items()} == pytest.approx(drops(side))


def test_other_ind_sets_change_nothing():
    ood.probe(train="d:train", test="d:dev", classifier="proto")
    result = world.shift()
    ood.probe(train="d:train", test="d:dev", classifier="proto", model="a")
    assert slopes() == {"d:test": slope(result)}
    assert reported("OoD: far\ndrop from d:test") == pytest.approx(drops(result), abs=0.006)
    assert "InD d:test, proto" in cli("compare", "--statistic", "adjusted").out
    tests = ("--test", "d:test", "--test", "d:dev", "--test", "far", "--classifier", "proto")
    assert "Drops are from d:test." in cli("probe", "--train", "d:train", *tests).out


def test_a_result_probed_alone_takes_the_first_ind():
    for test in ("d:test", "d:dev", "far"):
        ood.probe(train="d:train", test=test, classifier="proto")
    assert list(slopes()) == ["d:test"]


def test_encoders_with_different_ind_sets_are_kept_apart():
    world.shift(model=["a", "b"])
    ood.probe(train="d:train", test=["d:dev", "far"], classifier="proto", model="c")
    run = cli("compare", "--statistic", "adjusted", "--json")
    assert {row["model_a"] for row in run.rows} == {"a", "b"}
    assert "different InD sets (d:test, d:dev)" in run.err


def test_filters_keep_the_ind_result(tmp_path):
    result = world.shift()
    assert slopes(dataset="far") == {"d:test": slope(result)}
    ood.write_report(tmp_path / "out", dataset="far")
    lines = (tmp_path / "out/tables/shift-d-train-proto.csv").read_text().splitlines()
    found = {r["model"]: float(r["value"]) for r in csv.DictReader(lines) if r["metric"] == "drop"}
    assert found == pytest.approx(drops(result))


def test_classifier_statistics_do_not_depend_on_a_filter():
    world.shift(classifier=["proto", "nn"])
    rows = ood.compare(statistic="classifiers").rows
    assert rows and rows == ood.compare(statistic="classifiers", dataset="far").rows
