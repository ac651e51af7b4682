import csv
from itertools import product

import numpy as np
import pytest
from scipy.stats import beta, chisquare, kstest

from ood.errors import OodError
from ood.probes.episodes import draw, draw_episodes, randomness, sampler


def samples(classes):
    """ids, labels and groups from {class: {group: size}}."""
    rows = [
        (f"{label}/{group}/{i}", label, group)
        for label, groups in classes.items()
        for group, size in groups.items()
        for i in range(size)
    ]
    return tuple(np.array(column) for column in zip(*rows, strict=True))


def ungrouped(sizes):
    return samples({f"c{c:02}": {"": size} for c, size in enumerate(sizes)})


def from_counts(counts):
    """Samples from a (classes, groups) table of sizes."""
    return samples(
        {f"c{c:02}": {f"g{g}": n for g, n in enumerate(row)} for c, row in enumerate(counts)}
    )


def assert_valid(drawn, ids, labels, groups, balanced=True):
    names = drawn.class_names[drawn.classes]
    assert (labels[drawn.support] == names[..., None]).all()
    assert (labels[drawn.query] == np.take_along_axis(names, drawn.truth, axis=1)).all()
    groups = np.where(groups == "", ids, groups)
    for classes, support, query, truth in zip(
        drawn.classes, drawn.support, drawn.query, drawn.truth, strict=True
    ):
        assert len(set(classes)) == len(classes)
        assert len({*support.ravel(), *query}) == support.size + query.size
        assert set(groups[support.ravel()]).isdisjoint(groups[query])
        assert len(truth) == len(classes) * drawn.queries
        assert not balanced or (np.bincount(truth) == drawn.queries).all()


rng = np.random.default_rng(0)
LAYOUTS = {
    "no groups": ungrouped([20, 25, 30, 40, 50, 200]),
    "few large groups": samples(
        {f"c{c}": {f"c{c}g{g}": int(rng.integers(4, 8)) for g in range(6)} for c in range(8)}
    ),
    "subjects in every class": from_counts(rng.integers(2, 9, (8, 8))),
    "subjects in some classes": from_counts(rng.integers(0, 3, (12, 30))),
    "no sample to spare": from_counts(np.ones((6, 20), int)),
    "one exact split": samples(
        {f"c{c}": {f"c{c}g{g}": n for g, n in enumerate([2, 3, 4, 4, 7])} for c in range(6)}
    ),
    "one giant group": samples({f"c{c}": {"giant": 300, "": 6} for c in range(6)}),
}


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return LAYOUTS[request.param]


def test_episodes_are_valid(layout):
    drawn = draw_episodes(*layout, episodes=200)
    assert drawn.support.shape == (200, 5, 5)
    assert drawn.query.shape == drawn.truth.shape == (200, 75)
    assert {a.dtype.name for a in (drawn.classes, drawn.support, drawn.query)} == {"int32"}
    assert (drawn.left_out, drawn.redrawn) == ((), 0)
    assert_valid(drawn, *layout)


def test_row_order_run_length_and_block_size_change_nothing(layout, monkeypatch):
    ids = layout[0]
    long = draw_episodes(*layout, episodes=80)
    order = np.random.default_rng(1).permutation(len(ids))
    monkeypatch.setattr(draw, "BLOCK", 700)
    monkeypatch.setattr(sampler, "BLOCK", 700)
    short = draw_episodes(*(column[order] for column in layout), episodes=30)
    assert (ids[order][short.support] == ids[long.support[:30]]).all()
    assert (ids[order][short.query] == ids[long.query[:30]]).all()
    assert (draw_episodes(*layout, episodes=80, seed=11).support != long.support).any()


def test_known_draws():
    # SplitMix64's published first output for seed 0.
    assert randomness.mix(np.zeros(1, np.uint64), 0)[0] == 0xE220A8397B1DCDAF
    plain = draw_episodes(*ungrouped([9, 9, 9]), ways=2, shots=2, queries=1, episodes=2)
    assert (plain.support.tolist(), plain.query.tolist()) == (
        [[[8, 4], [13, 9]], [[7, 2], [22, 19]]],
        [[6, 15], [1, 18]],
    )
    grouped = from_counts([[1, 1, 1, 1, 1, 1], [2, 1, 1, 1, 1, 0], [1, 1, 2, 0, 1, 1]])
    tight = draw_episodes(*grouped, ways=3, shots=2, queries=4, episodes=2)
    assert tight.support.tolist() == [[[1, 4], [11, 8], [16, 13]], [[5, 0], [17, 12], [6, 7]]]


def test_any_string_type_and_absent_groups_give_the_same_episodes():
    ids, labels, groups = LAYOUTS["no groups"]
    expected = draw_episodes(ids, labels, groups, episodes=5).query
    for kind in (object, np.dtypes.StringDType()):
        drawn = draw_episodes(ids.astype(kind), labels.astype(kind), None, episodes=5)
        assert (drawn.query == expected).all()


def test_without_groups_every_choice_is_uniform():
    ids, labels, _ = ungrouped([6, 6, 9, 30])
    drawn = draw_episodes(ids, labels, None, ways=2, shots=2, queries=2, episodes=40_000)
    _, class_pairs = np.unique(drawn.classes, axis=0, return_counts=True)
    assert len(class_pairs) == 12 and chisquare(class_pairs).pvalue > 1e-3
    rows = np.concatenate([drawn.support, drawn.query.reshape(-1, 2, 2)], axis=2)
    _, sequences = np.unique(rows[drawn.classes == 0], axis=0, return_counts=True)
    assert len(sequences) == 6 * 5 * 4 * 3 and chisquare(sequences).pvalue > 1e-3
    for position in rows[drawn.classes == 3].T:
        assert chisquare(np.bincount(position)[21:]).pvalue > 1e-3


def test_equal_groups_reach_the_support_equally_often():
    ids, labels, groups = LAYOUTS["no sample to spare"]
    drawn = draw_episodes(ids, labels, groups, ways=2, episodes=2000)
    _, counts = np.unique(groups[drawn.support[:, 0]], return_counts=True)
    assert len(counts) == 20 and chisquare(counts).pvalue > 1e-3


def test_a_request_is_refused_exactly_when_no_split_exists():
    rng = np.random.default_rng(2)
    splits = np.array(list(product([0, 1], repeat=6)))
    outcomes = []
    for _ in range(120):
        counts = rng.integers(0, 4, (3, 6)) + np.eye(3, 6, dtype=int)
        shots, queries = rng.integers(2, 6, 2)
        fits = (splits @ counts.T >= shots) & ((1 - splits) @ counts.T >= queries)
        data, settings = from_counts(counts), {"shots": shots, "queries": queries, "episodes": 4}
        outcomes.append((fits.all(axis=1).any(), fits.any(axis=0).all()))
        if outcomes[-1][0]:
            assert_valid(draw_episodes(*data, ways=3, **settings), *data)
        else:
            with pytest.raises(OodError, match="share groups" if outcomes[-1][1] else "Each class"):
                draw_episodes(*data, ways=3, **settings)
    assert len(set(outcomes)) == 3


def test_default_queries_are_what_nine_classes_in_ten_supply():
    data = ungrouped([3, 8, 12, *[14] * 17])
    drawn = draw_episodes(*data, episodes=50)
    assert (drawn.queries, drawn.left_out) == (7, ("c00", "c01"))
    assert drawn.class_names.tolist() == [f"c{c:02}" for c in range(2, 20)]
    assert_valid(drawn, *data)
    assert draw_episodes(*data, ways=19, episodes=1).queries == 3


def test_supply_counts_whole_groups():
    data = samples({f"c{c}": {f"a{c}": 12, f"b{c}": 9} for c in range(5)})
    assert draw_episodes(*data, episodes=1).queries == 12
    with pytest.raises(OodError, match=r"needs 20 samples.*c0 has 21 in 2 group.*supply 12"):
        draw_episodes(*data, queries=15)


def test_classes_too_small_are_named():
    with pytest.raises(OodError, match=r"needs 20 samples.*c03 has 19\."):
        draw_episodes(*ungrouped([30, 30, 30, 19, *[30] * 20]), queries=15)
    with pytest.raises(OodError, match=r"needs 6 samples.*c00 has 4, c01 has 5\..*fewer shots"):
        draw_episodes(*ungrouped([4, 5, *[30] * 8]))


def test_classes_that_cannot_meet():
    clash = {"a": {"x": 5, "y": 15}, "b": {"x": 15, "y": 5}}
    with pytest.raises(OodError, match="classes a, b share groups"):
        draw_episodes(*samples(clash), ways=2, queries=15)
    assert draw_episodes(*samples(clash), ways=2, episodes=5).queries == 5

    data = samples(clash | {"c": {"": 20}})
    drawn = draw_episodes(*data, ways=2, queries=15, episodes=90)
    assert_valid(drawn, *data)
    assert 15 < drawn.redrawn < 45


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ways": 1}, "ways must"),
        ({"ways": 7}, "need 7 classes"),
        ({"shots": 0}, "shots must"),
        ({"shots": 2.5}, "shots must"),
        ({"shots": True}, "shots must"),
        ({"queries": 0}, "queries must"),
        ({"episodes": 0}, "episodes must"),
        ({"seed": -1}, "seed must"),
        ({"seed": 2**64}, "seed must"),
        ({"episodes": 10**9}, "limit"),
        ({"shots": 1500}, "limit"),
        *(({"imbalance": bad}, "imbalance must") for bad in (0, -2, np.nan, np.inf, "2", True)),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(OodError, match=message):
        draw_episodes(*LAYOUTS["no groups"], **settings)


def test_bad_columns():
    ids, labels, groups = LAYOUTS["no groups"]
    with pytest.raises(OodError, match="labels must"):
        draw_episodes(ids, labels[1:], groups)
    with pytest.raises(OodError, match="groups must"):
        draw_episodes(ids, labels, groups[:, None])
    with pytest.raises(OodError, match="unique"):
        draw_episodes(labels, labels, groups)
    with pytest.raises(OodError, match="have 0"):
        draw_episodes(ids[:0], labels[:0], groups[:0])


@pytest.mark.parametrize("ways", [5, 40])
def test_mimetics(real_data, ways):
    with (real_data / "annotations/mimetics/mimetics_v1.0.csv").open() as file:
        rows = list(csv.DictReader(file))
    ids = np.array([f"{r['youtube_id']}_{r['time_start']}_{r['time_end']}" for r in rows])
    labels, groups = (np.array([r[column] for r in rows]) for column in ("label", "youtube_id"))
    drawn = draw_episodes(ids, labels, groups, ways=ways)
    assert len(rows) == 713 and len(drawn.support) == 600
    assert len(drawn.class_names) + len(drawn.left_out) == 50 and len(drawn.left_out) <= 5
    assert_valid(drawn, ids, labels, groups)


def test_a_search_that_runs_out_says_so(monkeypatch):
    monkeypatch.setattr(sampler, "_SEARCH_STEPS", (0,))
    with pytest.raises(OodError, match="search found none"):
        draw_episodes(*LAYOUTS["one exact split"], queries=15)


def query_counts(drawn):
    return (drawn.truth[..., None] == np.arange(drawn.classes.shape[1])).sum(axis=1)


def test_uneven_episodes_are_valid_and_keep_the_balanced_support(layout, monkeypatch):
    monkeypatch.setattr(draw, "MOST_MOVED", 1)
    drawn = draw_episodes(*layout, episodes=60, imbalance=2)
    assert_valid(drawn, *layout, balanced=False)
    assert (drawn.support == draw_episodes(*layout, episodes=60).support).all()

    ids = layout[0]
    order = np.random.default_rng(1).permutation(len(ids))
    monkeypatch.setattr(draw, "BLOCK", 2000)
    short = draw_episodes(*(column[order] for column in layout), episodes=25, imbalance=2)
    assert (ids[order][short.query] == ids[drawn.query[:25]]).all()


@pytest.mark.parametrize("concentration", [0.05, 0.5, 2, 300, 1e6])
def test_shares_are_dirichlet(concentration):
    keys = randomness.mix(np.ones(1, np.uint64), np.arange(40_000)).reshape(-1, 5)
    weights = randomness.gamma_weights(keys, concentration)
    shares = weights / weights.sum(axis=1, keepdims=True)
    assert kstest(shares[:, 0], beta(concentration, 4 * concentration).cdf).pvalue > 1e-3


def test_counts_follow_the_shares():
    data = ungrouped([80] * 6)
    drawn = draw_episodes(*data, episodes=3000, imbalance=2)
    counts = query_counts(drawn)
    assert drawn.capped == 0 and counts.min() == 0
    assert counts.mean(axis=0) == pytest.approx(15, abs=0.6)
    assert counts.std() == pytest.approx(75 * beta(2, 8).std(), rel=0.02)
    assert (query_counts(draw_episodes(*data, episodes=50, imbalance=1e6)) == 15).all()
    assert (query_counts(draw_episodes(*data, imbalance=0.01)).max(axis=1) == 75).mean() > 0.7


def test_uneven_queries_are_uniform_outside_the_supports_groups():
    ids, labels, groups = from_counts(np.full((2, 8), 3))
    drawn = draw_episodes(ids, labels, groups, ways=2, shots=2, queries=3, imbalance=1)
    assert len(np.unique(drawn.query)) == 48
    assert chisquare(np.bincount(drawn.query.ravel())).pvalue > 1e-3


def test_known_uneven_draw():
    drawn = draw_episodes(*ungrouped([9, 9]), ways=2, shots=1, queries=3, episodes=3, imbalance=2)
    assert (drawn.query.tolist(), drawn.truth.tolist()) == (
        [[15, 9, 10, 11, 1, 3], [3, 0, 10, 9, 12, 14], [13, 12, 11, 0, 8, 2]],
        [[0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1]],
    )


def test_a_small_class_gives_all_it_has_and_the_others_the_rest():
    settings = {"queries": 15, "episodes": 300, "imbalance": 2}
    wanted = query_counts(draw_episodes(*ungrouped([80] * 5), **settings))
    drawn = draw_episodes(*ungrouped([25, 80, 80, 80, 80]), **settings)
    counts, small = query_counts(drawn), drawn.classes == 0
    over = wanted[small] > 20
    assert drawn.capped == over.sum() > 30
    assert (counts[small][over] == 20).all() and (counts[~over] == wanted[~over]).all()
    others, asked = (each[~small].reshape(-1, 4)[over] for each in (counts, wanted))
    assert np.abs(others - 55 * asked / asked.sum(axis=1, keepdims=True)).max() < 2.5


def test_classes_too_small_to_be_uneven():
    data = ungrouped([20] * 6)
    with pytest.raises(OodError, match=r"imbalance 2 .*c00 has 20.*fewer queries"):
        draw_episodes(*data, queries=15, imbalance=2)
    drawn = draw_episodes(*data, imbalance=2)
    assert 5 <= drawn.queries <= 9
    assert query_counts(drawn).std() > 0.85 * 5 * drawn.queries * beta(2, 8).std()
    with pytest.raises(OodError, match="fewer shots"):
        draw_episodes(*ungrouped([6] * 6), imbalance=2)
