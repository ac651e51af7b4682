"""The error of a mean over episodes when the samples, too, might have been others.

Episodes that share no group are independent once the classes are fixed. So the variance of their
mean is the customary one, plus the covariance of each pair of episodes through each group that
they share. Call a group's part in an episode a cell: as queries, its own outcomes' deviation from
their class's mean; as support, the whole episode's deviation. The covariances through a group
are then the square of its cells' sum, less the cells' own squares. This is the infinitesimal
jackknife with its Monte Carlo bias removed (Wager, Hastie and Efron, JMLR 2014).
"""

from collections.abc import Mapping

import numpy as np

from ood.probes.paired import Mean, estimate, group_codes


class Overlap:
    """Which groups the episodes share. `arrays` are a result's; one draw serves any outcomes."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        codes, support, truth = group_codes(arrays["groups"]), arrays["support"], arrays["truth"]
        self.sizes = np.bincount(codes)
        self.truth = truth.astype(np.intp).ravel()
        count, groups, classes = len(truth), len(self.sizes), len(arrays["classes"])
        taught = np.repeat(arrays["episode_classes"], support.shape[2], axis=1).ravel()
        as_query, as_support = codes[arrays["query"]], codes[support].reshape(count, -1)

        # The groups of each class. A group that spans classes counts in each of them.
        label = np.zeros(len(codes), np.intp)
        label[arrays["query"].ravel()], label[support.ravel()] = self.truth, taught
        pairs = np.unique_counts(codes * classes + label).values  # `unique` alone imports numpy.ma
        pair_group, pair_class = np.divmod(pairs, classes)
        members = np.bincount(pair_class, minlength=classes)

        if groups < len(codes):
            episode = np.arange(count)[:, None] * groups
            asked, self.cell = np.unique((episode + as_query).ravel(), return_inverse=True)
            shown, first = np.unique((episode + as_support).ravel(), return_index=True)
            self.query_only = ~np.isin(asked, shown, assume_unique=True)
            self.query_group, taught = asked % groups, taught[first]
            self.episode, self.support_group = np.divmod(shown, groups)
        else:  # the same, without sorting
            self.cell, self.query_only = np.arange(truth.size), np.ones(truth.size, bool)
            self.query_group, self.support_group = as_query.ravel(), as_support.ravel()
            self.episode = np.repeat(np.arange(count), as_support.shape[1])
        self.taught = taught.astype(np.intp)

        def of_group(of_class: np.ndarray) -> np.ndarray:
            return np.bincount(pair_group, of_class[pair_class]) / np.bincount(pair_group)

        # An outcome rests on its query and on s support groups of the n in its class, so the
        # jackknife leaves out (s + 1) / n of the outcomes with each group.
        met = np.bincount(arrays["episode_classes"].ravel(), minlength=classes)
        s, n = np.bincount(taught, minlength=classes) / np.maximum(met, 1), members
        self.query_scale = of_group(n / np.maximum(n - 1, 1))
        self.scale = of_group(n * np.maximum(n - 1, 1) / np.maximum(n - s - 1, 1) ** 2)
        # Centring on a class's mean takes more from the square of a sum than from its terms'.
        times, of = np.bincount(self.support_group, minlength=groups), of_group(met)
        self.centring = np.clip((of - times) / np.maximum(of - 1, 1), 0, 1)
        self.freedom = max(1, min(groups - 1, len(pairs) - int(np.count_nonzero(members))))

    def mean(self, outcomes: np.ndarray) -> Mean:
        """`outcomes` (episodes, queries) is 1 where right, or one model's less another's."""
        count, queries = outcomes.shape
        by_episode = outcomes.mean(axis=1)
        value = float(by_episode.mean())
        if count < 2:
            return Mean(value, np.nan, 0)
        deviations = _centred(outcomes.ravel().astype(np.float64), self.truth) / queries
        asked = np.bincount(self.cell, deviations)
        shown = _centred(deviations.reshape(count, -1).sum(axis=1)[self.episode], self.taught)

        total, own = self._sums(self.query_group, asked)
        of_queries = max(self.query_scale @ (total**2 - own), 0) / count**2
        if not self.query_only.all():  # the episode's deviation already holds these
            total, own = self._sums(self.query_group, asked * self.query_only)
        support_total, support_own = self._sums(self.support_group, shown)
        both = self.scale @ ((total + support_total) ** 2 - own - self.centring * support_own)

        # With many shots the support adds little, yet its estimate is mostly noise. It is
        # therefore weighted by how the rest of the variance compares with that noise.
        sampler = by_episode.var(ddof=1) / count
        known = sampler + of_queries
        noise = 2 * np.sum((self.scale * self.centring * support_own / count**2) ** 2)
        weight = known**2 / (known**2 + noise) if known else 0
        data = of_queries + weight * max(both / count**2 - of_queries, 0)

        # Satterthwaite's degrees of freedom, from the noise of the three parts.
        spread = sampler**2 / (count - 1) + data**2 / self.freedom + weight**2 * noise / 2
        freedom = max(1, round((sampler + data) ** 2 / spread)) if spread else self.freedom
        return estimate(value, sampler + data, freedom, self.sizes)

    def _sums(self, groups: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = len(self.sizes)
        return np.bincount(groups, cells, size), np.bincount(groups, cells * cells, size)


def _centred(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return values - (np.bincount(classes, values) / np.maximum(np.bincount(classes), 1))[classes]
