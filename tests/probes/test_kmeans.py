import faiss
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans

from ood.errors import OodError
from ood.probes.kmeans import kmeans, match_clusters


def blobs(rows, dim, k):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(k, dim))[rng.integers(k, size=rows)] + rng.normal(size=(rows, dim))
    x = (x / np.arange(1, dim + 1) ** 0.5 + 50).astype(np.float32)
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(("rows", "dim", "k"), [(600, 16, 10), (500, 300, 8), (400, 12, 100)])
def test_inertia_is_true_and_as_low_as_scikit_learns(rows, dim, k):
    x = blobs(rows, dim, k)
    labels, inertia = kmeans(x, k)
    means = np.stack([x[labels == code].mean(0, dtype=float) for code in range(k)])
    distances = ((x[:, None] - means) ** 2).sum(2)
    assert_array_equal(labels, distances.argmin(1))
    assert inertia == pytest.approx(distances.min(1).sum(), rel=1e-5)
    worst = max(KMeans(k, n_init=10, random_state=seed).fit(x).inertia_ for seed in range(5))
    assert inertia <= 1.001 * worst


def test_the_seed_decides_the_result():
    x = blobs(300, 8, 20)
    assert_array_equal(kmeans(x, 20, seed=1)[0], kmeans(x, 20, seed=1)[0])
    assert (kmeans(x, 20, seed=1)[0] != kmeans(x, 20, seed=2)[0]).any()


@pytest.mark.parametrize(("copies", "distinct", "k"), [(1, 5, 5), (4, 3, 5), (6, 1, 2), (2, 1, 1)])
def test_no_more_distinct_rows_than_clusters(copies, distinct, k):
    labels, inertia = kmeans(np.tile(blobs(distinct, 4, 2), (copies, 1)), k)
    assert len(set(labels[:distinct])) == distinct
    assert inertia == pytest.approx(0, abs=1e-9)


def test_the_gpu_branch_with_faiss_on_the_cpu(monkeypatch):
    x, real, asked = blobs(400, 16, 4), faiss.Kmeans, []
    expected = kmeans(x, 4)[1]
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "Kmeans", lambda *a, gpu, **kw: asked.append(gpu) or real(*a, **kw))
    assert kmeans(x, 4)[1] == pytest.approx(expected, rel=1e-3)
    assert asked == [True]


def test_more_clusters_than_rows_is_refused():
    with pytest.raises(OodError, match="4 clusters of 3 rows"):
        kmeans(blobs(3, 2, 2), 4)


def test_matching_is_optimal_and_one_to_one():
    assignments = np.array([5, 5, 5, 5, 5, 1, 1, 9])
    truth = np.array([7, 7, 7, 2, 2, 7, 7, 7])
    assert_array_equal(match_clusters(assignments, truth), [2, 2, 2, 2, 2, 7, 7, -1])
