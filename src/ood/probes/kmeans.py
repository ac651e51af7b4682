"""k-means with seeded restarts, and the matching of clusters to classes."""

import numpy as np

from ood.errors import OodError
from ood.probes.device import on_gpu
from ood.probes.rows import open_rows
from ood.probes.spectrum import sample_rows, spectrum

MAX_PASSES = 300
MAX_SWEEPS = 30
MOVES_A_SWEEP = 2000
CHUNK = 4096


def kmeans(
    x: np.ndarray, k: int, *, restarts: int = 10, seed: int = 0, device: str = "auto"
) -> tuple[np.ndarray, float]:
    """The cluster of every row of `x` (rows, dim), and the summed squared distance to its mean.

    The restarts search in the leading principal directions, where clusters differ and a pass is
    cheap. Each seeds spare centres and merges them away, which escapes most poor minima.
    The best of them, judged in all dimensions, is then finished there.
    """
    if not 1 <= k <= len(x) or restarts < 1:
        raise OodError(f"Cannot make {k} clusters of {len(x)} rows in {restarts} restarts.")
    gpu = on_gpu(device)
    with open_rows(x) as data:
        x = np.subtract(x, x.mean(axis=0, dtype=np.float64).astype(np.float32), dtype=np.float32)
        if gpu:
            labels = _on_gpu(x, k, restarts, seed)
        else:
            leading = _project(x, max(128, 2 * k))

            def restart(rng: np.random.Generator) -> tuple[float, np.ndarray]:
                many = min(k + k // 10 + 6, len(x))
                found = _Clusters(leading, _seed(leading, many, rng), many).lloyd(10).merged(k)
                found = _Clusters(leading, found, k).lloyd().labels
                return _Clusters(x, found, k).explained(), found

            runs = data.each(restart, np.random.default_rng(seed).spawn(restarts))
            labels = max(runs, key=lambda run: run[0])[1]
    clusters = _Clusters(x, labels, k).lloyd().hartigan()
    return clusters.labels, clusters.inertia()


def match_clusters(assignments: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Predictions in `truth`'s codes under the best one-to-one matching; -1 in spare clusters."""
    from scipy.optimize import linear_sum_assignment

    clusters, cluster = np.unique(assignments, return_inverse=True)
    classes, code = np.unique(truth, return_inverse=True)
    table = np.zeros((len(clusters), len(classes)), int)
    np.add.at(table, (cluster, code), 1)
    matched, to = linear_sum_assignment(table, maximize=True)
    names = np.full(len(clusters), -1)
    names[matched] = classes[to]
    return names[cluster]


def _on_gpu(x: np.ndarray, k: int, restarts: int, seed: int) -> np.ndarray:
    import faiss

    model = faiss.Kmeans(
        x.shape[1],
        k,
        nredo=restarts,
        niter=100,
        seed=seed,
        gpu=True,
        max_points_per_centroid=len(x),
    )
    model.train(x)
    return model.assign(x)[1]


def _project(x: np.ndarray, rank: int) -> np.ndarray:
    """Centred rows in their `rank` leading directions, if that is a real saving."""
    lengths = np.vecdot(x, x)
    if 2 * rank > min(x.shape) or not lengths.any():
        return x
    # Far rows are drawn more often, so that a small but distant cluster keeps its direction.
    positions, shares = sample_rows(lengths)
    sample = x[positions] * np.sqrt(shares / lengths[positions])[:, None]
    return x @ spectrum(sample, rank).basis.T.astype(np.float32)


def _seed(x: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Labels from greedy k-means++: each centre is the best of a few, drawn by squared distance."""
    lengths = np.vecdot(x, x)
    labels, nearest = np.zeros(len(x), np.intp), np.full(len(x), np.inf, np.float32)
    drawn = rng.integers(len(x), size=1)
    for cluster in range(k):
        distances = np.maximum(
            (x @ (-2 * x[drawn].T)).T + lengths + lengths[drawn, None], 0, order="C"
        )
        best = distances[np.minimum(distances, nearest).sum(axis=1).argmin()]
        labels[best < nearest] = cluster
        nearest = np.minimum(nearest, best)
        cumulative = np.cumsum(nearest, dtype=np.float64)
        drawn = np.searchsorted(cumulative, rng.random(2 + int(np.log(k))) * cumulative[-1])
    return labels


class _Clusters:
    """A labelling of centred rows, with each cluster's size and sum kept up as rows move."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, k: int) -> None:
        self.x, self.labels = x, labels.copy()
        self.sizes = np.bincount(labels, minlength=k)
        self.sums = np.zeros((k, x.shape[1]))
        for cluster, rows in enumerate(np.split(np.argsort(labels), np.cumsum(self.sizes)[:-1])):
            for start in range(0, len(rows), 256):
                self.sums[cluster] += x[rows[start : start + 256]].sum(axis=0)

    def lloyd(self, passes: int = MAX_PASSES) -> "_Clusters":
        """Send every row to its nearest centre, again and again, until none moves."""
        for _ in range(passes):
            centres = self._centres()
            nearest = np.concatenate(
                [self._costs(part, centres).argmin(1) for part in self._parts()]
            )
            moved = np.flatnonzero(nearest != self.labels)
            if not len(moved):
                break
            for start in range(0, len(moved), CHUNK):
                rows = moved[start : start + CHUNK]
                self._move(rows, nearest[rows])
        return self

    def merged(self, k: int) -> np.ndarray:
        """Labels for `k` clusters, from joining again and again the pair that costs least.

        Joining sizes m and n at squared distance d adds d·mn/(m + n) to the inertia (Ward).
        """
        centres, sizes = self._centres(), self.sizes + 1e-9
        owner, alive = np.arange(len(sizes)), np.ones(len(sizes), bool)

        def prices(a: int) -> np.ndarray:
            gaps = centres - centres[a]
            price = np.vecdot(gaps, gaps) * sizes * sizes[a] / (sizes + sizes[a])
            return np.where(alive & (np.arange(len(sizes)) != a), price, np.inf)

        table = np.array([prices(a) for a in range(len(sizes))])
        for _ in range(len(sizes) - k):
            a, b = divmod(int(table.argmin()), len(sizes))
            sizes[a] += sizes[b]
            centres[a] += (centres[b] - centres[a]) * (sizes[b] / sizes[a])
            owner[owner == b], alive[b] = a, False
            table[b] = table[:, b] = np.inf
            table[a] = table[:, a] = prices(a)
        return (np.cumsum(alive) - 1)[owner[self.labels]]

    def hartigan(self) -> "_Clusters":
        """Move single rows wherever that lowers the inertia, which Lloyd's method can overlook.

        Centres shift with a row: at squared distance d, leaving a cluster of n saves
        d·n/(n - 1), and joining one costs d·n/(n + 1). This also fills empty clusters.
        """
        lengths = np.vecdot(self.x, self.x)[:, None]
        for _ in range(MAX_SWEEPS):
            centres = self._centres()
            offers = [
                self._best_moves(self._costs(part, centres) + lengths[part], self.labels[part])
                for part in self._parts()
            ]
            gains, targets = (np.concatenate(column) for column in zip(*offers, strict=True))
            best = np.argsort(-gains)[: min(np.count_nonzero(gains > 0), MOVES_A_SWEEP)]
            if not sum(self._try_move(row, targets[row]) for row in best):
                break
        return self

    def explained(self) -> float:
        """Σ size·|centre|². The inertia is a constant less this."""
        return float(np.vecdot(self.sums, self.sums) @ (1 / np.maximum(self.sizes, 1)))

    def inertia(self) -> float:
        centres = self._centres()
        gaps = (self.x[part] - centres[self.labels[part]] for part in self._parts())
        return float(sum(np.vecdot(gap, gap).sum(dtype=np.float64) for gap in gaps))

    def _best_moves(self, distances: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at, size = (np.arange(len(own)), own), self.sizes[own]
        saved = distances[at] * size / np.maximum(size - 1, 1) * (size > 1)
        distances *= self.sizes / (self.sizes + 1)
        distances[at] = np.inf
        return saved - distances.min(axis=1), distances.argmin(axis=1)

    def _try_move(self, row: int, target: int) -> bool:
        """Make the move if it still pays after those before it."""
        pair = [self.labels[row], target]
        sizes = self.sizes[pair]
        gaps = self.sums[pair] / np.maximum(sizes, 1)[:, None] - self.x[row]
        here, there = np.vecdot(gaps, gaps) * sizes
        if sizes[0] == 1 or there / (sizes[1] + 1) >= here / (sizes[0] - 1):
            return False
        self.sums[pair] += [-self.x[row], self.x[row]]
        self.sizes[pair] += [-1, 1]
        self.labels[row] = target
        return True

    def _move(self, rows: np.ndarray, targets: np.ndarray) -> None:
        flow = np.zeros((len(self.sizes), len(rows)), np.float32)
        flow[self.labels[rows], np.arange(len(rows))] = -1
        flow[targets, np.arange(len(rows))] = 1
        self.sums += flow @ self.x[rows]
        self.sizes += flow.sum(axis=1).astype(int)
        self.sums[self.sizes == 0] = 0
        self.labels[rows] = targets

    def _costs(self, part: slice, centres: np.ndarray) -> np.ndarray:
        """Squared distances less |row|², which is the same for every centre."""
        costs = self.x[part] @ (-2 * centres.T)
        costs += np.vecdot(centres, centres)
        return costs

    def _centres(self) -> np.ndarray:
        return (self.sums / np.maximum(self.sizes, 1)[:, None]).astype(np.float32)

    def _parts(self) -> list[slice]:
        return [slice(start, start + CHUNK) for start in range(0, len(self.x), CHUNK)]
