import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import ood
from tests.support import blobs, cli, imported

IDS = np.array([f"s{n:03}" for n in range(180)])


def add(tmp_path, model, seed):
    """A model's stores, each in its own row order."""
    order = np.random.default_rng(seed).permutation(180)
    for place, (dataset, split) in enumerate((("d", "train"), ("d", "test"), ("far", "all"))):
        features, labels = blobs(seed=10 * seed + place, spread=2 + place)
        imported(
            tmp_path, features[order], labels[order], model, dataset, split, ids=IDS[order] + split
        )


def by_id(record):
    arrays = record.arrays
    return arrays["classes"][arrays["predictions"]][np.argsort(arrays["ids"])]


@pytest.fixture
def probed(tmp_path):
    add(tmp_path, "a", 1)
    add(tmp_path, "b", 2)
    records = ood.probe(train="d:train", test=["d:test", "far"], classifier="proto").records
    return {(r.rows[0]["model"], r.rows[0]["dataset"]): by_id(r) for r in records}


def test_similarity_joins_by_id_and_matches_scikit_learn(probed):
    rows, truth = cli("compare", "--statistic", "similarity", "--json").rows, blobs()[1]
    assert len(rows) == 6
    for row in rows:
        a, b = probed["a", row["dataset"]], probed["b", row["dataset"]]
        expected = {
            "agreement": np.mean(a == b),
            "kappa": cohen_kappa_score(a, b),
            "error_consistency": cohen_kappa_score(a == truth, b == truth),
        }
        assert row["value"] == pytest.approx(100 * expected[row["metric"]])
    assert any("InD" in line and "OoD" in line for line in cli("compare").out.splitlines())


def test_imported_predictions_join_on_the_ids_they_share(tmp_path, probed):
    lines = [f"{id}test;{name}" for id, name in zip(IDS, probed["a", "d"], strict=True)]
    file = tmp_path / "tuned.csv"
    file.write_text("\ufeffPredictions\n\nID;Prediction\r\n" + "\r\n".join(lines[:50:-1]))
    assert cli("import", file, "--model", "tuned", "--dataset", "d", "--split", "test").status == 0
    run = cli("compare", "--model", "a", "--model", "tuned", "--json")
    assert {(row["value"], row["samples"]) for row in run.rows} == {(100, 129), (0, 129)}
    assert run.rows[-1]["metric"] == "accuracy_difference"
    assert "129 samples that they share" in run.err


@pytest.mark.parametrize(
    ("text", "words"),
    [("s000test,3", "not among the classes"), ("video7.avi,class0", "share no sample ids")],
)
def test_imported_predictions_that_cannot_join_say_why(tmp_path, probed, text, words):
    (tmp_path / "p.csv").write_text(f"id,prediction\n{text}\n")
    ood.import_predictions(tmp_path / "p.csv", model="tuned", dataset="d", split="test")
    run = cli("compare", "--model", "a", "--model", "tuned")
    assert run.status == 1
    assert words in run.err


def test_two_predictions_for_one_id_are_refused(tmp_path):
    (tmp_path / "p.csv").write_text("id,prediction\nx,cat\nx,dog\n")
    assert "line 3" in cli("import", tmp_path / "p.csv", "--model", "m", "--dataset", "d").err


def test_a_result_goes_stale_with_its_store(tmp_path, probed):
    add(tmp_path, "b", 3)
    assert "Nothing to compare" in cli("compare").err
    ood.probe(train="d:train", test="far", classifier="proto", model="b")
    assert {row["dataset"] for row in cli("compare", "--json").rows} == {"far"}


def test_episode_results_compare_query_by_query(tmp_path):
    add(tmp_path, "a", 1)
    add(tmp_path, "b", 2)
    a, b = ood.probe(dataset="far", episodes=30).records
    ood.probe(dataset="far", model="a", episodes=30, seed=1)  # other episodes: no partner
    [row] = ood.compare().to_polars().filter(metric="agreement").to_dicts()
    assert row["value"] == pytest.approx(
        100 * np.mean(a.arrays["predictions"] == b.arrays["predictions"])
    )


def test_row_numbers_are_never_taken_for_ids(tmp_path):
    for model, seed in (("a", 0), ("b", 1)):
        imported(tmp_path, *blobs(seed=seed), model)
    ood.probe(episodes=5)
    assert "without `ids`" in cli("compare").err
