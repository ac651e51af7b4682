import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import Episodic
from ood.probes.episodes import draw_episodes
from ood.probes.overlap import Overlap
from ood.probes.paired import group_codes, holm, mean_and_influence, over_groups


def test_equal_groups_give_the_t_test_of_their_means():
    values = np.random.default_rng(0).normal(0.1, size=(30, 4))
    mean = over_groups(*mean_and_influence(values.ravel()), np.repeat(np.arange(30), 4))
    reference = stats.ttest_1samp(values.mean(axis=1), 0)
    assert mean.p == pytest.approx(reference.pvalue)
    assert mean.value + mean.half_width == pytest.approx(reference.confidence_interval().high, 1e-4)


def test_models_that_never_differ_have_an_interval_and_one_group_has_none():
    same = over_groups(0, np.zeros(50), np.arange(50))
    assert same.p == 1
    assert 0.03 < same.half_width < 0.1
    assert np.isnan(over_groups(0.2, np.zeros(50), np.zeros(50, int)).p)


def test_holm_steps_down_and_passes_over_untested_pairs():
    adjusted = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])
    assert holm(np.array([0.6, 0.7])).tolist() == [1, 1]


def test_samples_without_a_group_stand_alone():
    assert group_codes(np.array(["g", "", "f", "", "g"])).tolist() == [3, 0, 2, 1, 3]


def episodes(shots, groups=None, count=2000):
    labels = np.repeat(np.arange(5), 200).astype(str)
    drawn = draw_episodes(np.arange(1000).astype(str), labels, groups, shots=shots, episodes=count)
    arrays = {
        "groups": np.full(1000, "") if groups is None else groups,
        "classes": drawn.class_names,
        "episode_classes": drawn.classes,
        "support": drawn.support,
        "query": drawn.query,
        "truth": np.take_along_axis(drawn.classes, drawn.truth, axis=1),
    }
    return drawn, Overlap(arrays)


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("role", ["query", "support"])
def test_outcomes_that_one_role_decides_have_the_error_of_a_mean_over_groups(role, size):
    group = np.arange(1000) // size
    drawn, overlap = episodes(1, group.astype(str) if size > 1 else None)
    good = np.random.default_rng(0).random(1000 // size) < 0.6
    rows = drawn.query if role == "query" else np.repeat(drawn.support[..., 0], 15, axis=1)
    error = overlap.mean(good[group][rows]).error
    assert error == pytest.approx(stats.sem(good), rel=0.15)


def test_outcomes_that_no_sample_decides_keep_the_customary_error():
    right = np.random.default_rng(0).random((2000, 75)) < 0.6
    error = episodes(1)[1].mean(right).error
    assert error == pytest.approx(stats.sem(right.mean(axis=1)), rel=0.15)


def test_the_interval_covers_a_simulated_truth_that_the_customary_one_misses():
    case, rng = Episodic(10, 30, 1, 150), np.random.default_rng(0)
    values, widths, customary = np.array([case.replicate(rng, 0)[:3] for _ in range(150)]).T
    misses = abs(values - case.truth(0)[0])
    assert 0.9 < np.mean(misses <= widths) < 1
    assert np.mean(misses <= customary) < 0.75
