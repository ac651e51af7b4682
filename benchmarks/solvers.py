"""Train/test probes and k-means beside scikit-learn: `python -m benchmarks.solvers [PART ...]`."""

import argparse
import warnings

import numpy as np

from benchmarks.clock import header, report, timed
from benchmarks.inputs import enlarged, eurosat_features, many_classes
from benchmarks.limits import counting, product_rate
from ood.probes.kmeans import kmeans
from ood.probes.linear import fit_lr, fit_svm
from ood.probes.neighbours import TEMPERATURE, knn_scores

COSTS = [1e-4, 1e-3, 1e-2, 0.1, 1]
TEST_ROWS = 2000


def ten_classes(rows):
    """EuroSAT's ResNet50 features, enlarged. No test row derives from a training image."""
    features, names = eurosat_features()
    codes = np.unique(names, return_inverse=True)[1]
    held = np.arange(len(codes)) % 5 == 0
    return (
        *enlarged(features[~held], codes[~held], rows),
        *enlarged(features[held], codes[held], rows // 4),
    )


def split_classes(classes, rows, dim=768):
    x, y = many_classes(classes, rows + TEST_ROWS, dim)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def shape(x, y):
    return f"{len(x):,} x {x.shape[1]}, {y.max() + 1} classes"


def hinge(x, y, cost, weights, bias):
    signs = np.where(y[:, None] == np.arange(len(bias)), 1.0, -1.0)
    slack = np.maximum(1 - signs * (x @ weights.astype(np.float32) + bias), 0)
    return ((weights**2).sum() + bias @ bias) / 2 + cost * (slack**2).sum()


def entropy(x, y, cost, weights, bias):
    logits = (x @ weights + bias).astype(float)
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(y)), y]
    return (weights**2).sum() / 2 + cost * losses.sum()


def sweep(name, fit, make_peer, objective, data, target, costs=COSTS):
    """Peers keep their default tolerance, so they can stop short and predict differently."""
    x, y, test, _ = data
    ours, models = timed(lambda: fit(x, y, y.max() + 1, costs))
    with counting() as operations:
        fit(x, y, y.max() + 1, costs)
    least = sum(operations) / product_rate()
    theirs, peers = timed(lambda: [make_peer(cost).fit(x, y) for cost in costs])
    excess, equal = [], []
    for cost, model, peer in zip(costs, models, peers, strict=True):
        value = objective(x, y, cost, model.weights, model.bias)
        excess.append(value / objective(x, y, cost, peer.coef_.T, peer.intercept_) - 1)
        equal.append(np.mean(model.scores(test).argmax(1) == peer.predict(test)))
    note = f"worst C: objective {max(excess):+.3%}, {min(equal):.1%} equal predictions"
    title = f"{name}, {len(costs)} C, {shape(x, y)}"
    report(title, ours, theirs, "scikit-learn", target, note, least)


def svm(data, target, costs=COSTS):
    from sklearn.svm import LinearSVC

    sweep("svm", fit_svm, lambda cost: LinearSVC(C=cost), hinge, data, target, costs)


def lr(data):
    from sklearn.linear_model import LogisticRegression

    sweep("lr", fit_lr, lambda cost: LogisticRegression(C=cost, max_iter=1000), entropy, data, 4)


def clusters(model, rows, k):
    from sklearn.cluster import KMeans

    x, _ = enlarged(*eurosat_features(model), rows)
    ours, (_, inertia) = timed(lambda: kmeans(x, k, device="cpu"))
    theirs, peer = timed(lambda: KMeans(k, n_init=10, random_state=0).fit(x))
    note = f"inertia {inertia / peer.inertia_ - 1:+.3%}"
    report(f"k-means, {rows:,} x {x.shape[1]}, k = {k}", ours, theirs, "scikit-learn", 2, note)


def knn():
    """scikit-learn has two routes to the same votes, and an exact search needs one full product."""
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import normalize

    x, y, test, _ = ten_classes(21_600)
    ours, (scores,) = timed(lambda: knn_scores(x, y, 10, test, [20], device="cpu"), 2)
    least = 2 * x.size * len(test) / product_rate()
    x, test = normalize(x), normalize(test)
    for metric, weights in (
        ("euclidean", lambda distance: np.exp(-(distance**2) / 2 / TEMPERATURE)),
        ("cosine", lambda distance: np.exp(-distance / TEMPERATURE)),
    ):
        peer = KNeighborsClassifier(20, metric=metric, weights=weights)
        theirs, expected = timed(lambda peer=peer: peer.fit(x, y).predict(test))
        equal = np.mean(scores.argmax(1) == expected)
        note = f"{equal:.1%} equal predictions"
        name = f"knn, {len(test):,} in {len(x):,} x 2048, {metric}"
        report(name, ours, theirs, "scikit-learn", 2.5, note, least)


def full_size():
    """The size of Mimetics50's training set, where LinearSVC is too slow to wait for."""
    x, y, test, truth = split_classes(50, 340_000)
    with counting() as operations:
        seconds, models = timed(lambda: fit_svm(x, y, 50, COSTS))
    best = max(np.mean(model.scores(test).argmax(1) == truth) for model in models)
    note = f"the features take {x.nbytes / 2**20:,.0f} MB; test accuracy {best:.1%}"
    report(f"svm, 5 C, {shape(x, y)}", seconds, note=note, least=sum(operations) / product_rate())


PARTS = {
    "full": full_size,
    # Without C = 1, at which LinearSVC alone takes minutes on these rows.
    "svm50": lambda: svm(split_classes(50, 6_750), 20, COSTS[:-1]),
    "svm10": lambda: svm(ten_classes(4_800), 6),
    "svm400": lambda: svm(split_classes(400, 4_000, 384), None, COSTS[:-2]),
    "svm4096": lambda: svm(split_classes(10, 2_000, 4096), None, COSTS[:-1]),
    "lr400": lambda: lr(split_classes(400, 8_000, 384)),
    "lr4096": lambda: lr(split_classes(10, 2_000, 4096)),
    "lr50": lambda: lr(split_classes(50, 4_500)),
    "lr10": lambda: lr(ten_classes(4_800)),
    "kmeans10": lambda: clusters("resnet50", 13_500, 10),
    "kmeans100": lambda: clusters("dino-small", 7_200, 100),
    "knn": knn,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    wanted = parser.parse_args().parts or list(PARTS)
    if set(wanted) - set(PARTS):
        parser.error(f"choose parts from {', '.join(PARTS)}")
    warnings.filterwarnings("ignore", "Liblinear failed to converge")
    header()
    for name, part in PARTS.items():
        if name in wanted:
            part()
