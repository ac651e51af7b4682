"""Do the intervals cover a known truth, and do the paired tests keep their level and power?

    python -m benchmarks.coverage [REPLICATES [CASE_NUMBER ...]]

Each replicate draws a new dataset of the same classes, and three encoders' features of it: A, an
equally good B, and C, which is B with enough added noise to lose three standard errors.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ood.probes import metrics
from ood.probes.episodes import draw_episodes
from ood.probes.overlap import Overlap
from ood.probes.paired import mean_and_influence, over_groups

DIM = 4
POOL = 40  # times as many episodes come from the real sampler as a replicate draws
CLASS_SPREAD = 1.3


class Episodic:
    """Prototypes of Gaussian classes. The truth is their accuracy on samples never used twice."""

    def __init__(self, classes, each, shots, episodes, group=1, ignore_groups=False, queries=15):
        self.title = (
            f"{classes} x {each} samples, {shots}-shot, {episodes} episodes"
            + f", groups of {group}" * (group > 1)
            + " ignored" * ignore_groups
        )
        rows = np.arange(classes * each)
        self.labels, self.groups, self.count = rows // each, rows // group, episodes
        self.grouped = group > 1
        self.names = self.groups.astype(str) if group > 1 else np.full(len(rows), "")
        self.centres = np.float32(
            CLASS_SPREAD * np.random.default_rng(0).normal(size=(classes, DIM))
        )
        self.pool = draw_episodes(
            rows.astype(str),
            np.char.zfill(self.labels.astype(str), 3),
            None if ignore_groups else self.names,
            shots=shots,
            queries=queries,
            episodes=POOL * episodes,
        )

    def features(self, rng, labels, groups):
        """A's, B's, and B's own noise. Half of the noise is common, and half is a group's."""
        noise = rng.standard_normal((3, len(labels), DIM), np.float32) * np.float32(0.5**0.5)
        if self.grouped:
            shared = rng.standard_normal((3, groups.max() + 1, DIM), np.float32)
            noise = noise * np.float32(0.5**0.5) + shared.take(groups, axis=1) / 2
        base = self.centres.take(labels, axis=0) + noise[0]
        return base + noise[1], base + noise[2], noise[2]

    def outcomes(self, features, support, query):
        """Queries are listed way by way, so their own prototypes lie along a diagonal."""
        count, ways, shots = support.shape
        means = np.einsum("ewsd->ewd", features.take(support, axis=0)) / shots
        scores = means @ features.take(query, axis=0).transpose(0, 2, 1)
        scores -= np.einsum("ewd,ewd->ew", means, means)[..., None] / 2
        own = np.einsum("ewwq->ewq", scores.reshape(count, ways, ways, -1)).reshape(count, -1)
        return (own >= scores.max(axis=1)).view(np.int8)

    @cached_property
    def unshared(self):
        """B's features and noise, and the pool's episodes, each with samples of its own."""
        pool, shown = self.pool, self.pool.support[0].size
        rows = np.concatenate([pool.support.reshape(len(pool.query), -1), pool.query], axis=1)
        groups = self.groups[rows] + (self.groups[-1] + 1) * np.arange(len(rows))[:, None]
        places = np.arange(rows.size).reshape(rows.shape)
        _, *b = self.features(np.random.default_rng(1), self.labels[rows].ravel(), groups.ravel())
        return *b, places[:, :shown].reshape(pool.support.shape), places[:, shown:]

    def truth(self, harm):
        """B's and C's accuracy."""
        b, noise, *episodes = self.unshared
        return [self.outcomes(b + float(h) * noise, *episodes).mean() for h in (0, harm)]

    def draw(self, rng):
        chosen = rng.integers(len(self.pool.query), size=self.count)
        features = self.features(rng, self.labels, self.groups)
        return chosen, self.pool.support[chosen], self.pool.query[chosen], *features

    def gap(self, rng, harm):
        _, *episodes, a, b, noise = self.draw(rng)
        return np.mean(self.outcomes(a, *episodes) - self.outcomes(b + harm * noise, *episodes))

    def replicate(self, rng, harm):
        """A's accuracy, its half-width, the customary one, and A - B and A - C."""
        chosen, support, query, a, b, noise = self.draw(rng)
        a, b, c = (self.outcomes(one, support, query) for one in (a, b, b + harm * noise))
        pool, truth = self.pool, self.pool.truth[chosen]
        used = np.zeros(len(self.labels), bool)
        used[support], used[query] = True, True
        place = np.cumsum(used) - 1
        overlap = Overlap(
            {
                "groups": self.names[used],
                "classes": pool.class_names,
                "episode_classes": pool.classes[chosen],
                "support": place[support],
                "query": place[query],
                "truth": np.take_along_axis(pool.classes[chosen], truth, axis=1),
            }
        )
        own, customary = overlap.mean(a), 1.96 * a.mean(axis=1).std() / np.sqrt(self.count)
        return own.value, own.half_width, customary, overlap.mean(a - b), overlap.mean(a - c)


@dataclass
class Trained:
    """A trained probe is right where a standard normal difficulty is below its threshold."""

    samples: int
    group: int = 1
    threshold = 0.8

    @property
    def title(self):
        return f"train/test, {self.samples} samples" + f", groups of {self.group}" * (
            self.group > 1
        )

    def truth(self, harm):
        return [NormalDist().cdf(self.threshold - loss) for loss in (0, harm)]

    def gap(self, rng, harm):
        return self.replicate(rng, harm)[4].value

    def replicate(self, rng, harm):
        groups = np.arange(self.samples) // self.group
        common, a, b = (
            rng.normal(size=(3, self.samples)) + rng.normal(size=(3, len(groups)))[:, groups]
        ) / 2
        a, b, c = (common + own < self.threshold for own in (a, b, b + harm))
        value, width = metrics.single_label(None, a, np.ones_like(a), groups)["accuracy"]
        gaps = (over_groups(*mean_and_influence(1.0 * a - other), groups) for other in (b, c))
        return value / 100, width / 100, np.nan, *gaps


CASES = [
    lambda: Episodic(10, 20, 1, 600),
    lambda: Episodic(10, 20, 5, 600),
    lambda: Episodic(10, 40, 5, 30),
    lambda: Episodic(5, 100, 1, 1500, queries=5),
    lambda: Episodic(10, 1000, 1, 50),
    lambda: Episodic(10, 1000, 5, 600),
    lambda: Episodic(50, 72, 50, 100),
    lambda: Episodic(10, 100, 1, 200, group=5),
    lambda: Episodic(10, 100, 5, 200, group=5),
    lambda: Episodic(10, 100, 5, 200, group=5, ignore_groups=True),
    lambda: Trained(150),
    lambda: Trained(5000),
    lambda: Trained(400, group=10),
]


def calibrated(case, rng):
    """The harm that costs three standard errors, as a pilot run measures them."""
    harm = 0.2
    for pilots in (30, 100, 700):
        error = np.std([case.gap(rng, harm) for _ in range(pilots)], ddof=1)
        good, harmed = case.truth(harm)
        harm *= float(3 * error / (good - harmed)) ** 0.9
    return harm


def simulate(case, replicates, rng):
    """Print the case's row, and say whether it meets every target."""
    harm = calibrated(case, rng)
    good, harmed = case.truth(harm)
    values, widths, customary, equal, unequal = zip(
        *(case.replicate(rng, harm) for _ in range(replicates)), strict=True
    )
    misses = np.abs(np.array(values) - good)
    covered = 100 * np.mean(misses <= widths)
    gap_covered = 100 * np.mean([abs(d.value - good + harmed) <= d.half_width for d in unequal])
    level = 100 * np.mean([d.p < 0.05 for d in equal])
    power = 100 * np.mean([d.p < 0.05 and d.value > 0 for d in unequal])
    errors = (good - harmed) / np.std([d.value for d in unequal], ddof=1)
    met = all(92 <= share <= 98 for share in (covered, gap_covered)) and level <= 7 and power >= 75
    old = "" if np.isnan(customary[0]) else f"{100 * np.mean(misses <= customary):.1f}"
    print(
        f"{case.title:<62}{old:>9}{covered:8.1f}{gap_covered:8.1f}{level:7.1f}{power:7.1f}"
        f"{errors:8.2f}  {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def main():
    replicates, *numbers = map(int, sys.argv[1:] or ["1000"])
    print(f"{replicates} replicates. Targets (%): covered 92-98, level <= 7, power >= 75.")
    print(f"{'':<62}customary covered gap cov.  level  power  gap/SE")
    met = [
        simulate(CASES[number](), replicates, np.random.default_rng([7, number]))
        for number in numbers or range(len(CASES))
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
