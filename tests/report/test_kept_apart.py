"""Different experiments and metrics are neither averaged nor given one title."""

import numpy as np
import pytest

import ood
from ood.report.comparison_tables import comparison_tables
from tests.report import world
from tests.report.test_report import parts
from tests.report.test_summaries import table
from tests.support import blobs, cli, imported

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]


@pytest.fixture(autouse=True)
def stores(tmp_path):
    world.stores(tmp_path, "ab", CLASSES, each=20, dim=4)


def overview(*options):
    run = cli("compare", "--statistic", "overview", "--json", *options)
    columns = {}
    for row in run.rows:
        columns.setdefault(row["dataset"], {})[row["model_a"]] = row["value"]
    return columns, run.err


def shares(figures):
    return pytest.approx({model: value / max(figures.values()) for model, value in figures.items()})


def figures(result, metric="accuracy", **only):
    wanted = {"metric": metric, **only}.items()
    return {row["model"]: row["value"] for row in result.rows if wanted <= row.items()}


def test_a_tables_metrics_get_columns_of_their_own(tmp_path):
    (file := tmp_path / "own.toml").write_text(
        'task = "open-set"\nunknown = ["ant"]\nclassifier = "mahalanobis"\n'
        'train = { dataset = "d", split = "train" }\nind = { dataset = "d", split = "test" }'
    )
    result = ood.probe(benchmark=file)
    text = "model,dataset,classifier,metric,value\n"
    text += "P,own,mahalanobis,FPR95,99\nP,own,mahalanobis,aupr,60"
    rates = figures(result, "fpr95") | {"P": 99}
    assert overview("--scores", table(tmp_path, text))[0] == {
        "own, AUROC": shares(figures(result, "auroc")),
        "own, AUPR": shares(figures(result, "aupr") | {"P": 60}),
        "own, FPR at 95% TPR": shares({model: 100 - rate for model, rate in rates.items()}),
    }
    named = table(tmp_path, "model,dataset,classifier,AUROC\nP,own,mahalanobis,80")
    assert overview("--scores", named)[0] == {"own": shares(figures(result, "auroc") | {"P": 80})}
    assert "Shares are of AUROC." in cli("compare", "--scores", named).out
    run = cli("compare", "--scores", table(tmp_path, "model,dataset,auc\nP,own,80"))
    assert run.status == 1 and "'auc' may mean 'auroc'" in run.err


def test_scores_that_share_no_experiment_share_no_column(tmp_path):
    own = figures(world.episodes(classifier="proto", shots=5))
    text = "model,dataset,ways,shots,value\nP,far,3,5,90\nQ,far,3,5,45"
    columns, notes = overview("--scores", table(tmp_path, text))
    assert columns == {"far (yours)": shares(own), "far (scores.csv)": {"P": 1, "Q": 0.5}}
    assert "scores.csv meets none of your results" in notes


def test_a_published_score_joins_only_the_balanced_run(tmp_path):
    file = table(tmp_path, "model,dataset,classifier,ways,shots,value\nP,far,proto,3,5,10")
    world.episodes(classifier="proto", shots=5, imbalance=1)
    columns, notes = overview("--scores", file)
    assert "P" not in columns["far"] and "meets none" in notes
    best = max(figures(world.episodes(classifier="proto", shots=5)).values())
    columns, notes = overview("--scores", file)
    assert columns["far"]["P"] == pytest.approx(10 / best) and not notes


def zero_shot(seed, name=None):
    vectors = np.random.default_rng(seed).normal(size=(len(CLASSES), 4))
    source = dict(zip(CLASSES, vectors, strict=True))
    if name:
        lines = (" ".join([word, *map(str, vector)]) for word, vector in source.items())
        name.write_text("\n".join(["7 4", *lines, ""]))
    options = {"zero_shot": True, "unknown": CLASSES[:2], "text_encoder": name or source}
    return ood.probe(train="d:train", test="d:test", **options)


def test_new_name_vectors_replace_the_old_and_others_are_named(tmp_path):
    old, new = (figures(zero_shot(seed, tmp_path / "v.txt"), role="ood") for seed in (0, 1))
    columns, notes = overview()
    assert old != new and columns == {"d": shares(new)}
    assert "Left out 4 zero-shot results" in notes
    zero_shot(2)
    titles = parts("In and out of distribution")[0].data["points"]
    assert {title.split("\n")[0].split(", ")[-1] for title in titles} == {"v.txt", "own vectors"}


def test_open_set_experiments_have_their_own_titles(tmp_path):
    for seed, model in enumerate("ab"):
        imported(tmp_path, *blobs(2, dim=4, seed=seed), model, "wild", ids=np.arange(60))
    options = {"train": "d:train", "open_set": True, "classifier": "mahalanobis"}
    for known in ("d:test", "far"):
        ood.probe(test=[known, "wild"], **options)
    for unknown in (CLASSES[:5], [*CLASSES[:4], "gnu"]):
        ood.probe(test="d:test", unknown=unknown, **options)
    ood.probe(test="d:test", unknown=CLASSES[:5], seed=1, **options)
    titles = [one.title for one in comparison_tables(ood.compare().rows)]
    assert len(set(titles)) == len(titles) == 3 * 5 + 4
    captions = {one.caption for one in parts("Open-set recognition")[::3]}
    assert len(captions) == 4 and sum("wild (class0, class1)" in one for one in captions) == 2


def test_transductive_classifiers_are_marked_and_never_averaged_with_others():
    result = world.episodes(classifier=["proto", "nn", "tim", "pt-map"], shots=1, episodes=10)
    rows = ood.compare(statistic=["differences", "classifiers"]).rows
    assert {frozenset(row["classifiers"]) for row in rows if "classifiers" in row} == {
        frozenset(["proto", "nn"]),
        frozenset(["tim (transductive)", "pt-map (transductive)"]),
    }
    assert any("far, tim (transductive), 3-way" in one.title for one in comparison_tables(rows))
    each = [figures(result, classifier=name) for name in ("proto", "nn")]
    columns = overview()[0]
    assert set(columns) == {"far", "far, transductive"}
    assert columns["far"]["b"] == pytest.approx(np.mean([f["b"] / max(f.values()) for f in each]))


@pytest.mark.parametrize("statistic", ["similarity", "differences"])
def test_settings_that_keep_encoders_apart_are_named(statistic):
    for seed, model in enumerate("ab"):
        world.episodes(model=model, seed=seed, classifier="proto", shots=1)
    run = cli("compare", "--statistic", statistic)
    assert run.status == 1 and "(seed 0 against 1)" in run.err
