import numpy as np
import pytest

import ood
from ood.protocols import cka
from ood.store.read import Store
from tests.support import blobs, cli, imported

IDS = np.array([f"s{n:03}" for n in range(180)])


def hsic(x, y, debiased):
    """From Gram matrices: Gretton et al.'s estimate, or equation 5 of Song et al."""
    k, m, n = x @ x.T, y @ y.T, len(x)
    if not debiased:
        centring = np.eye(n) - 1 / n
        return np.trace(k @ centring @ m @ centring)
    k, m = k - np.diag(np.diag(k)), m - np.diag(np.diag(m))
    return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)


def test_blocks_joined_by_id_match_gram_matrices(tmp_path, monkeypatch):
    (x, labels), y = blobs(views=2), blobs(seed=1, dim=40)[0] + 1000
    part = np.random.default_rng(0).permutation(180)[:150]
    imported(tmp_path, x, labels, "a", ids=IDS)
    imported(tmp_path, y[part], labels[part], "b", ids=IDS[part])
    monkeypatch.setattr(cka, "BLOCK_BYTES", 4 * 40 * 32)
    sizes, read = [], Store.read
    monkeypatch.setattr(Store, "read", lambda s, k, **o: sizes.append(k.sum()) or read(s, k, **o))
    rows = cli("compare", "--statistic", "cka", "--json").rows
    x, y = (one[part].mean(axis=1, dtype=float) for one in (x, y - 1000))
    for row, debiased in zip(rows, (False, True), strict=True):
        expected = hsic(x, y, debiased) / np.sqrt(hsic(x, x, debiased) * hsic(y, y, debiased))
        assert (row["value"], row["samples"]) == (pytest.approx(100 * expected, abs=1e-3), 150)
    assert max(sizes) == 32

    sizes.clear()
    assert ood.cka().rows == rows
    assert not sizes
    assert "Nothing to compare" in cli("compare").err
    assert cli("verify").status == 0


def test_a_rotated_and_scaled_copy_is_fully_aligned(tmp_path):
    x, labels = blobs()
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0]
    for model, features in (("a", x), ("b", 1e25 * x @ rotation)):
        imported(tmp_path, features, labels, model, ids=IDS)
    values = [row["value"] for row in ood.cka().rows]
    assert values == [pytest.approx(100)] * 2
    assert "100.00" in cli("compare", "--statistic", "cka").out


@pytest.mark.parametrize(
    ("ids", "words"), [({}, "without `ids`"), ({"ids": IDS + "x"}, "share 0 sample ids")]
)
def test_stores_that_cannot_be_joined_say_why(tmp_path, ids, words):
    imported(tmp_path, *blobs(), "a", ids=IDS)
    assert "takes two stores" in cli("compare", "--statistic", "cka").err
    imported(tmp_path, *blobs(seed=1), "b", **ids)
    assert words in cli("compare", "--statistic", "cka").err
