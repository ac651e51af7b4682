import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

from ood.errors import OodError
from ood.probes import neighbours
from ood.probes.neighbours import knn_scores, nn_scores, proto_scores

rng = np.random.default_rng(0)
TRAIN, TEST = (rng.normal(1, 3, (rows, 16)).astype(np.float32) for rows in (300, 150))
TRAIN.flags.writeable = TEST.flags.writeable = False
Y = rng.choice([0, 1, 3], 300)
MEMBERS = Y[:, None] == np.arange(4)
COSINES = normalize(TEST.astype(float)) @ normalize(TRAIN.astype(float)).T


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(neighbours, "TILE", 32)


def brute_force(cosines, members, k):
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
    weights = np.exp(np.take_along_axis(cosines, nearest, 1) / 0.07)
    return np.einsum("qk,qkc->qc", weights, members[nearest]) / weights.sum(1, keepdims=True)


@pytest.mark.parametrize("rows", [None, np.arange(299, 100, -3)])
@pytest.mark.parametrize("multi", [False, True])
def test_knn_equals_brute_force(rows, multi):
    ks, kept = [20, 1, 1000, 5], slice(None) if rows is None else rows
    members = TRAIN[:, :4] > 1 if multi else MEMBERS
    results = knn_scores(TRAIN, members if multi else Y, 4, TEST, ks, rows=rows)
    for k, scores in zip(ks, results, strict=True):
        assert_allclose(scores, brute_force(COSINES[:, kept], members[kept], k), atol=1e-5)


def test_the_first_of_equal_rows_wins_whatever_else_is_asked():
    train = np.tile(np.eye(2, dtype=np.float32), (50, 1))
    for ks in ([1], [1, 7]):
        assert knn_scores(train, np.arange(100), 100, train[1:2], ks)[0].argmax() == 1


def test_nn_is_the_best_cosine_of_each_class():
    scores = nn_scores(TRAIN, Y, 4, TEST)
    for code in (0, 1, 3):
        assert_allclose(scores[:, code], COSINES[:, code == Y].max(1), atol=1e-6)
    assert_array_equal(scores.argmax(1), Y[COSINES.argmax(1)])


def test_proto_is_minus_the_squared_distance():
    scores = proto_scores(TRAIN, Y, 4, TEST)
    for code in (0, 1, 3):
        gaps = normalize(TEST) - normalize(TRAIN[code == Y]).mean(0)
        assert_allclose(scores[:, code], -(gaps**2).sum(1), atol=1e-5)
    assert 2 not in scores.argmax(1)


def test_the_gpu_branch_on_a_stand_in_index(monkeypatch):
    expected = knn_scores(TRAIN, Y, 4, TEST, [5])[0], nn_scores(TRAIN, Y, 4, TEST)
    moved = []
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "index_cpu_to_all_gpus", lambda index: moved.append(1) or index)
    assert_allclose(knn_scores(TRAIN, Y, 4, TEST, [5])[0], expected[0], atol=1e-5)
    assert_allclose(nn_scores(TRAIN, Y, 4, TEST), expected[1], atol=1e-5)
    assert len(moved) == 4


def test_bad_requests_are_refused(monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    with pytest.raises(OodError, match="faiss-gpu in place of faiss-cpu"):
        knn_scores(TRAIN, Y, 4, TEST, [1], device="cuda")
    with pytest.raises(OodError, match="at least 1"):
        knn_scores(TRAIN, Y, 4, TEST, [0])
    with pytest.raises(OodError, match="NaN"):
        knn_scores(TRAIN, Y, 4, TEST * np.nan, [1])
