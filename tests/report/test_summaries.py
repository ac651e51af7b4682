import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ood
from ood.report.scores import scores
from ood.report.summaries import adjusted, resolution_robustness
from tests.support import blobs, cli, imported

PUBLISHED = Path(__file__).parents[2] / "examples" / "published"


def published(statistic, *tables):
    return ood.compare(statistic=statistic, scores=[PUBLISHED / f"{t}.csv" for t in tables]).rows


def table(tmp_path, text):
    (tmp_path / "scores.csv").write_text(text)
    return tmp_path / "scores.csv"


def test_adjusted_differences_match_the_video_papers_supplement():
    rows = published("adjusted", "vssl_table1", "vssl_table2", "vssl_table3")
    ours = {(r["dataset"], r["classifier"], r["model_a"], r["model_b"]): r["value"] for r in rows}
    errors = []
    for name in ("S15", "S17", "S21"):
        _, *lines = csv.reader((PUBLISHED / f"vssl_table{name}.csv").read_text().splitlines())
        errors += [abs(ours[tuple(line[:4])] - float(line[4])) for line in lines]
    assert len(errors) == 124
    assert max(errors) < 0.11


def test_the_overview_matches_the_worked_values():
    rows = published("overview", *(f"vssl_table{n}" for n in (1, 2, 3, 4, 6)))
    assert {r["dataset"]: round(r["value"], 4) for r in rows if r["model_a"] == "BYOL"} == {
        "context": 0.9064,
        "viewpoint": 0.8882,
        "actor": 0.9364,
        "source": 0.9995,
        "zero-shot": 0.9200,
        "open-set": 0.9682,
    }


def test_classifier_statistics_match_the_worked_values():
    rows = published("classifiers", "cdfsl_table4", "cdfsl_table4_speed")
    isic = {
        (row["metric"], row["model_a"] or row["classifier"]): row["value"]
        for row in rows
        if row["dataset"] == "ISIC 5-way 5-shot"
    }
    assert isic["cv", "InfoMin"] == pytest.approx(0.0453, abs=5e-5)
    assert isic["capability", "lr"] == pytest.approx(2.935, abs=5e-4)
    assert isic["z", "lr"] == pytest.approx(1.420, abs=5e-4)
    assert isic["episodes_per_second", "lr"] == 2.13


def test_all_published_tables_print_together():
    files = [file for file in PUBLISHED.glob("*.csv") if "tableS" not in file.name]
    run = cli("compare", *(word for file in files for word in ("--scores", file)))
    assert all(word in run.out for word in ("SSL ResNet10", "MAML", "zeroshot_ucf", "per second"))


def test_own_episodes_stand_beside_published_ones(tmp_path):
    imported(tmp_path, *blobs(), "SimSiam", "isic2018")
    own = ood.probe(classifier=["lr", "cc", "svm", "nn", "proto"], episodes=10).to_polars()["value"]
    rows = published("classifiers", "cdfsl_table4")
    cv = {r["model_a"]: r for r in rows if r["metric"] == "cv" and "isic" in r["dataset"]}
    assert cv["SimSiam"]["value"] == pytest.approx(own.std(ddof=0) / own.mean())
    assert cv["SimSiam (published)"]["models"] == 8
    alone = ood.compare(scores=PUBLISHED / "cdfsl_table4.csv", only_scores=True).rows
    assert {row["models"] for row in alone if row["metric"] == "cv"} == {7}


@pytest.fixture
def shifted(tmp_path):
    for seed, model in enumerate("ab"):
        for place, (dataset, split) in enumerate((("d", "train"), ("d", "test"), ("far", "all"))):
            features, labels = blobs(seed=10 * seed + place, spread=1 + place + seed)
            imported(tmp_path, features, labels, model, dataset, split)
    return ood.probe(train="d:train", test=["d:test", "far"], classifier="proto").records


def test_repeats_over_seeds_give_the_standard_error(shifted):
    def repeat(record, seed):
        rows = [record.rows[0] | {"value": record.rows[0]["value"] + seed}]
        return replace(record, settings=record.settings | {"seed": seed}, rows=rows)

    once = adjusted(scores(shifted))
    thrice = adjusted(scores([repeat(record, seed) for record in shifted for seed in (-1, 0, 1)]))
    assert [(row["se"], row["repeats"]) for row in once] == [(0, 1)] * 2
    for alone, row in zip(once, thrice, strict=True):  # a sample deviation of 1
        assert row["value"] == pytest.approx(alone["value"] - 0.924, abs=1e-3)


def test_a_benchmarks_results_join_the_published_shift(shifted):
    named = {"benchmark": "context10", "classifier": "svm-ovr"}
    records = [replace(record, settings=record.settings | named) for record in shifted]
    figures = [s for s in scores(records, [PUBLISHED / "vssl_table1.csv"]) if s.task == "context10"]
    linear = [score for score in figures if score.classifier == "svm-ovr"]
    assert (len(linear), linear[0].ind) == (9, shifted[0].rows[0]["value"])
    fitted = np.polyfit([s.ind for s in linear], [s.value for s in linear], 1)[0]
    assert adjusted(figures)[0]["fitted_slope"] == pytest.approx(fitted)


def test_resolution_robustness_is_measured_from_112_pixels(tmp_path):
    imported(tmp_path, *blobs())
    [record] = ood.probe(classifier="kmeans", restarts=1).records

    def at(size, accuracy):
        test = record.stores["test"]
        test = test | {"recipe": test["recipe"] | {"perturbation": f"resolution:{size}"}}
        return replace(record, stores={"test": test}, rows=[record.rows[0] | {"value": accuracy}])

    rows = resolution_robustness([at(16, 35), at(112, 60), at(96, 62), record])
    assert {row["resolution"]: row["value"] for row in rows} == {112: 1, 96: 1.02, 16: 0.75}
    assert resolution_robustness([at(16, 35), at(96, 62)]) == []


def test_the_plain_form_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffMine\n\nModel;Dataset;InD;Value;PM;Repeats\na;Far;90;50,5%;2;4\nb;far;80;45,5;;\n"
    rows = ood.compare(statistic="adjusted", scores=table(tmp_path, text)).rows
    assert [row["value"] for row in rows] == pytest.approx([-1.96 * 3**0.5 / 2, 0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model,dataset,value\na,d,0.5\nb,d,0.6", "multiply by 100"),
        ("model,dataset,value\na,d,50\nb,d,160", "line 3: value is in percent"),
        ("model,dataset,value\na,d,50\na,D,60", "line 3: a already has the score 50"),
        ("model,dataset,value\n,d,50", "names no model"),
        ("model,dataset,value,acc\na,d,50,60", "both 'value' and 'acc'"),
        ("model,dataset,value\na,d,50", "Nothing to compare"),
        ("model,value\na,50", "no header line"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, words):
    run = cli("compare", "--scores", table(tmp_path, text))
    assert (run.status, words in run.err) == (1, True), run.err


def test_a_line_that_meets_no_rival_is_named(tmp_path):
    text = "model,dataset,ind,value\na,far,90,50\nb,far,80,40\nc,fra,70,30\nd,far,,20"
    notes = cli("compare", "--scores", table(tmp_path, text)).err.splitlines()
    assert "d on 'far'" in notes[0]
    assert "c on 'fra'" in notes[1]


def test_a_misspelt_statistic_gets_a_suggestion():
    assert "Did you mean 'overview'" in cli("compare", "--statistic", "overveiw").err
