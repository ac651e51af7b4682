from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier

from ood.errors import OodError
from ood.probes.episodes import draw_episodes
from ood.probes.fewshot import CLASSIFIERS, is_transductive, predict_episodes
from ood.protocols import fewshot
from ood.protocols.data import Data
from tests.support import blobs, imported

TRANSDUCTIVE = ["bd-cspn", "laplacianshot", "pt-map", "tim"]
VIEWS, LABELS = blobs(classes=8, each=90, dim=48, spread=1.8)
X, IDS = VIEWS[:, 0], np.arange(len(LABELS))
EPISODES = draw_episodes(IDS, LABELS, None, shots=1, episodes=30)


def accuracies(features, names, episodes=EPISODES):
    return [np.mean(p == episodes.truth) for p in predict_episodes(features, episodes, names)]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_exactly_the_marked_classifiers_depend_on_other_queries(name):
    (together,) = predict_episodes(X, EPISODES, [name])
    (apart,) = predict_episodes(X, replace(EPISODES, query=EPISODES.query[:, :20]), [name])
    assert (together[:, :20] != apart).any() == is_transductive(name) == (name in TRANSDUCTIVE)


@pytest.mark.parametrize("features", [X, X[IDS % 7]], ids=["distinct", "full of ties"])
def test_neither_the_order_of_queries_nor_their_truth_reaches_a_classifier(features):
    classifiers = [*TRANSDUCTIVE, DummyClassifier(strategy="uniform")]
    order = np.random.default_rng(0).permutation(75)
    shuffled = replace(EPISODES, query=EPISODES.query[:, order], truth=None)
    expected = np.array(predict_episodes(features, EPISODES, classifiers))[..., order]
    assert_array_equal(predict_episodes(features, shuffled, classifiers), expected)


def test_rows_outside_an_episode_play_no_part():
    one = draw_episodes(IDS, LABELS, None, episodes=1)
    features = np.where(np.isin(IDS, [*one.support.flat, *one.query.flat])[:, None], X, np.nan)
    assert_array_equal(*(predict_episodes(x, one, list(CLASSIFIERS)) for x in (X, features)))


@pytest.mark.parametrize(
    "features",
    [X, np.maximum(X, 0), -np.abs(X + 3), X + 10],
    ids=["signed", "non-negative", "negative", "nearly parallel"],
)
def test_the_queries_help(features):
    proto, *others = accuracies(features, ["proto", *TRANSDUCTIVE])
    assert min(others) > proto + 0.02, (proto, others)


def test_a_huge_common_offset_does_no_harm():
    names = ["simpleshot", "bd-cspn", "laplacianshot", "pt-map"]
    offset = 1000 * np.random.default_rng(0).normal(size=X.shape[1])
    proto, simpleshot, *others = accuracies(X + offset, ["proto", *names])
    assert simpleshot == pytest.approx(proto, abs=0.005) and min(others) > proto + 0.1


def test_uneven_queries_cost_the_methods_that_assume_even_ones():
    uneven = draw_episodes(IDS, LABELS, None, shots=1, episodes=30, imbalance=2)
    names = ["proto", "pt-map", "tim"]
    proto, *others = np.subtract(accuracies(X, names), accuracies(X, names, uneven))
    assert abs(proto) < 0.04 and min(others) > 0.08


def test_too_many_queries_are_refused():
    many = replace(EPISODES, query=np.zeros((30, 5001), np.int32))
    with pytest.raises(OodError, match="5,001, and the limit for tim is 5,000"):
        predict_episodes(X, many, ["proto", "tim"])


def test_records_say_what_is_transductive_and_uneven(tmp_path):
    data = Data.of(imported(tmp_path, X, LABELS, ids=IDS.astype(str)))

    def evaluate(**more):
        settings = {"ways": 5, "shots": [1], "queries": None, "episodes": 5, "seed": 10, **more}
        classifiers = ["ridge", "PT-MAP", DummyClassifier()]
        return fewshot.evaluate(data, classifiers, {}, ignore_groups=False, **settings)

    even, uneven = evaluate(), evaluate(imbalance=2)
    assert [record.rows[0]["transductive"] for record in even] == [False, True, False]
    assert not {"imbalance", "capped"} & {*even[0].settings, *even[0].rows[0]}
    assert even[0].key != uneven[0].key == evaluate(imbalance=2.0)[0].key
    row, arrays = uneven[1].rows[0], uneven[1].arrays
    assert (row["imbalance"], row["capped"], row["queries"]) == (2, 0, 15)
    assert row["value"] == pytest.approx(100 * np.mean(arrays["predictions"] == arrays["truth"]))
    assert_array_equal(
        arrays["classes"][arrays["truth"]], LABELS[arrays["ids"][arrays["query"]].astype(int)]
    )
