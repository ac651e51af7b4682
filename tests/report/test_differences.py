from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import ood
from ood.report.current import current_records
from ood.report.differences import differences, ranking
from ood.workspace import Workspace
from tests.support import blobs, cli, imported

IDS = np.array([f"s{n:03}" for n in range(180)])
GROUPS = np.array([f"g{n // 3}" for n in range(180)])
SPREADS = {"good": 1.5, "twin": 1.5, "poor": 5}


def add(tmp_path, splits=("all",), labels=None):
    """Each model's stores, in a row order of their own."""
    for seed, (model, spread) in enumerate(SPREADS.items()):
        order = np.random.default_rng(seed).permutation(180)
        for place, split in enumerate(splits):
            features, names = blobs(seed=10 * seed + place, spread=spread)
            names = names if labels is None else labels
            columns = {"ids": IDS[order] + split, "groups": GROUPS[order] + split}
            imported(tmp_path, features[order], names[order], model, "d", split, **columns)


def by_id(record, key):
    return record.arrays[key][np.argsort(record.arrays["ids"])]


def trained(classifier="proto", **options):
    records = ood.probe(train="d:train", test="d:test", classifier=classifier, **options).records
    return {record.rows[0]["model"]: record for record in records}


def gaps():
    return cli("compare", "--statistic", "differences", "--json").rows


def test_a_difference_is_the_t_test_of_groups_and_holm_counts_the_contest(tmp_path):
    add(tmp_path, ("train", "test"))
    right = {
        model: (by_id(record, "predictions") == by_id(record, "truth")).reshape(60, 3).mean(axis=1)
        for model, record in trained().items()
    }
    trained("nn")  # another family
    rows = [row for row in gaps() if row["classifier"] == "proto"]
    assert [row["family"] for row in rows] == [3, 3, 3]
    for row in rows:
        a, b = right[row["model_a"]], right[row["model_b"]]
        assert row["value"] == pytest.approx(100 * np.mean(a - b))
        assert row["p"] == pytest.approx(stats.ttest_rel(a, b).pvalue)
        assert row["distinct"] == ("poor" in (row["model_a"], row["model_b"]))
    least = min(rows, key=lambda row: row["p"])
    assert least["p_holm"] == pytest.approx(3 * least["p"])


def test_multi_label_results_are_compared_by_map(tmp_path):
    labels = np.stack([blobs()[1], np.where(np.arange(180) % 2, "odd", "")], axis=1)
    add(tmp_path, ("train", "test"), labels)
    records = trained("lr", C=1)
    truth = by_id(records["good"], "truth")
    a, b = (by_id(records[model], "scores") for model in ("good", "poor"))

    def gap(at):
        return 100 * np.subtract(*(average_precision_score(truth[at], s[at]) for s in (a, b)))

    row = gaps()[0]
    assert (row["metric"], row["model_b"]) == ("map_difference", "poor")
    assert row["value"] == pytest.approx(gap(slice(None)))
    draws = np.random.default_rng(0).integers(60, size=(60, 60, 1)) * 3 + np.arange(3)
    assert row["ci95"] == pytest.approx(2 * np.std([gap(at.ravel()) for at in draws]), rel=0.3)


def test_open_set_results_are_compared_by_auroc(tmp_path):
    add(tmp_path, ("train", "test"))
    records = trained("energy", open_set=True, unknown="class5")
    a, b = (records[model].arrays for model in ("good", "poor"))
    areas = [roc_auc_score(arrays["unknown"], arrays["scores"]) for arrays in (a, b)]
    row = gaps()[0]
    assert row["metric"] == "auroc_difference"
    assert row["value"] == pytest.approx(100 * (areas[0] - areas[1]))
    assert "without class5, paired differences in AUROC" in cli("compare").out


def test_more_episodes_do_not_tell_equally_good_encoders_apart(tmp_path):
    add(tmp_path)
    records = {r.rows[0]["model"]: r for r in ood.probe(episodes=3000, queries=5).records}
    good, twin = (records[model].rows[0] for model in ("good", "twin"))
    assert abs(good["value"] - twin["value"]) > good["ci95"] + twin["ci95"]
    assert good["ci95_data"] > 5 * good["ci95"]
    ranked = ranking(current_records(Workspace.at()))
    standing = {model: ranked[record.key]["standing"] for model, record in records.items()}
    assert standing.pop("poor") == "worse"
    assert sorted(standing.values()) == ["best", "tied"]
    assert f"Cannot be told from the best: {max(standing, key=standing.get)}." in cli("compare").out


def test_probe_seeds_are_pooled_where_both_encoders_have_them(tmp_path):
    add(tmp_path)
    runs = [ood.probe(episodes=20, seed=seed).to_polars() for seed in (1, 2)]
    ood.probe(episodes=20, seed=3, model="good")
    good, poor = ([run.filter(model=m)["value"].item() for run in runs] for m in ("good", "poor"))
    row = gaps()[0]
    assert (row["model_b"], row["repeats"]) == ("poor", 2)
    assert row["value"] == pytest.approx(np.mean(good) - np.mean(poor))


def test_store_seeds_are_repeats_whose_spread_widens_the_interval(tmp_path):
    add(tmp_path, ("train", "test"))
    records = trained()

    def seeded(record, seed):
        train = records["good"].stores["train"]
        train = train | {"recipe": train["recipe"] | {"seed": seed}, "revision": str(seed)}
        return replace(record, stores=records["good"].stores | {"train": train})

    [alone] = differences([records["good"], records["twin"]])
    [row] = differences([seeded(records["good"], 0), seeded(records["poor"], 1), records["twin"]])
    assert (row["model_a"], row["model_b"], row["repeats"]) == ("good", "twin", 2)
    assert row["ci95"] > 3 * alone["ci95"]


def test_a_shared_timing_says_so_and_is_no_part_of_the_key(tmp_path):
    imported(tmp_path, *blobs())
    both = ood.probe(classifier=["proto", "nn"], episodes=20).records
    assert [record.rows[0]["timed_with"] for record in both] == [["nn"], ["proto"]]
    assert cli("compare", "--statistic", "classifiers").out.count("≥ ") == 2
    [alone] = ood.probe(classifier="proto", episodes=20).records
    assert alone.key == both[0].key
    assert alone.rows[0]["timed_with"] == []
    assert alone.rows[0]["episodes_per_second"] > 0


def test_one_episode_is_untested(tmp_path):
    add(tmp_path)
    assert {row["ci95_data"] for row in cli("probe", "--episodes", 1, "--json").rows} == {None}
    assert {(row["p_holm"], row["distinct"]) for row in gaps()} == {(None, False)}
    assert "untested" in cli("compare").out
