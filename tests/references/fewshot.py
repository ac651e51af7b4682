"""The few-shot classifiers as plain loops over episodes, to test and time the fast ones against."""

from functools import partial

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from ood.probes.fewshot.sgd import batch_orders, initial_weights


def unit(rows):
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def first_least(values):
    """Each row's first minimum, where values that differ only by rounding tie."""
    return np.argmax(values <= values.min(axis=1, keepdims=True) + 1e-14, axis=1)


def nearest(candidates, query):
    return first_least(np.stack([((candidates - row) ** 2).sum(axis=1) for row in query]))


def proto(support, labels, query):
    return nearest(class_means(support, labels), query)


def nn(support, labels, query):
    return labels[nearest(support, query)]


def cc(support, labels, query):
    return labels[first_least(-query @ support.T)]


def lr(support, labels, query, tol=1e-4):
    model = LogisticRegression(C=1, max_iter=1000, random_state=0, tol=tol)
    return model.fit(support, labels).predict(query)


def svm(support, labels, query):
    model = make_pipeline(StandardScaler(), SVC(kernel="linear", C=1))
    return model.fit(support, labels).predict(query)


def lc(support, labels, query, seed, episode):
    import torch

    ways, dim = labels.max() + 1, support.shape[1]
    start = torch.from_numpy(initial_weights(seed, episode, ways, dim))
    support, labels, query = map(torch.from_numpy, (support, labels, query))
    layer = torch.nn.Linear(dim, ways, dtype=support.dtype)
    layer.load_state_dict({"weight": start[:, :-1], "bias": start[:, -1]})
    optimiser = torch.optim.SGD(
        layer.parameters(), lr=0.01, momentum=0.9, dampening=0.9, weight_decay=0.001
    )
    for order in torch.from_numpy(batch_orders(seed, episode, len(support)).astype(np.int64)):
        for batch in order.split(4):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(layer(support[batch]), labels[batch]).backward()
            optimiser.step()
    return layer(query).argmax(dim=1).numpy()


def svm_ovr(support, labels, query):
    model = LinearSVC(C=1, random_state=0, max_iter=100_000)
    return model.fit(support, labels).predict(query)


def exact_svm_ovr(support, labels, query):
    """The dual as non-negative least squares. `LinearSVC` stops short of it on long rows."""
    support, query = (np.pad(x, ((0, 0), (0, 1)), constant_values=1) for x in (support, query))
    slack = np.eye(len(support)) / np.sqrt(2)
    target = np.append(np.zeros(support.shape[1]), np.full(len(support), np.sqrt(2)))
    scores = []
    for way in np.unique(labels):
        signed = support.T * np.where(labels == way, 1, -1)
        scores.append(query @ signed @ nnls(np.concatenate([signed, slack]), target)[0])
    return np.argmax(scores, axis=0)


def ridge(support, labels, query):
    return RidgeClassifier(alpha=1).fit(support, labels).predict(query)


def class_means(support, labels):
    return np.stack([support[labels == way].mean(0) for way in np.unique(labels)])


def simpleshot(support, labels, query):
    return first_least(-query @ unit(class_means(support, labels)).T)


def rectified(support, labels, query):
    directions = unit(class_means(support, labels))
    shifted = query + support.mean(0) - query.mean(0)
    rows = np.concatenate([support, shifted])
    guessed = np.append(labels, first_least(-shifted @ directions.T))
    members = [rows[guessed == way] for way in np.unique(labels)]
    return np.stack([softmax(unit(m) @ d) @ m for m, d in zip(members, directions, strict=True)])


def bd_cspn(support, labels, query):
    return first_least(-query @ unit(rectified(support, labels, query)).T)


def centred(rows):
    rows = rows - rows.mean(0)
    return unit(rows * (np.abs(rows).max(axis=1, keepdims=True) > 1e-12))


def laplacianshot(support, labels, query):
    support, query = np.split(centred(np.concatenate([support, query])), [len(support)])
    distances = cdist(query, rectified(support, labels, query), "sqeuclidean")
    links = np.zeros((len(query), len(query)))
    for i, row in enumerate(cdist(query, query)):
        links[i, [j for j in np.argsort(row) if j != i][:2]] = 1
    soft = softmax(-distances, axis=1)
    for _ in range(20):
        soft = softmax(0.7 * links @ soft - distances, axis=1)
    return soft.argmax(axis=1)


def pt_map(support, labels, query):
    power = 0.5 if min(support.min(), query.min()) >= 0 else 1
    support, query = (centred(unit(rows**power)) for rows in (support, query))
    means = class_means(support, labels)
    share = len(query) / len(means)
    for _ in range(21):
        plan = np.exp(-10 * cdist(query, means, "sqeuclidean"))
        for _ in range(1000):
            plan /= plan.sum(axis=1, keepdims=True)
            excess = plan.sum(axis=0) / share
            plan /= excess
            if np.abs(excess - 1).max() < 1e-6:
                break
        members = np.concatenate([np.eye(len(means))[labels], plan]).T
        target = members @ np.concatenate([support, query]) / members.sum(axis=1, keepdims=True)
        means += 0.2 * (target - means)
    return plan.argmax(axis=1)


def tim(support, labels, query):
    import torch
    from torch.nn.functional import cross_entropy, normalize
    from torch.special import entr

    weights = torch.tensor(class_means(support, labels), requires_grad=True)
    support, labels, query = map(torch.from_numpy, (support, labels, query))
    optimiser = torch.optim.Adam([weights], lr=1e-3)
    for _ in range(100):
        optimiser.zero_grad()
        layer = 15 * normalize(weights).T
        p = (query @ layer).softmax(dim=1)
        information = entr(p.mean(0)).sum() - 0.1 * entr(p).sum(1).mean()
        (0.1 * cross_entropy(support @ layer, labels) - information).backward()
        optimiser.step()
    return (query @ normalize(weights).T).argmax(dim=1).numpy()


ON_UNIT_ROWS = {
    "proto": proto,
    "nn": nn,
    "cc": cc,
    "lr": lr,
    "svm-ovo": svm,
    "simpleshot": simpleshot,
    "ridge": ridge,
    "bd-cspn": bd_cspn,
    "laplacianshot": laplacianshot,
    "pt-map": pt_map,
    "tim": tim,
}


def predict_in_a_loop(features, episodes, classifier, *, seed=10, first=None, exact=False):
    """Predictions for the `first` episodes (default all), by a name or a function like `lr`.

    `exact` works in float64 and runs solvers to the optimum, where by default they stop early.
    """
    _, ways, shots = episodes.support.shape
    labels = np.repeat(np.arange(ways), shots)
    predict = ON_UNIT_ROWS.get(classifier, classifier)
    if exact and classifier == "lr":
        predict = partial(lr, tol=1e-12)
    predictions = []
    for e in range(len(episodes.support[:first])):
        support, query = features[episodes.support[e].ravel()], features[episodes.query[e]]
        if exact:
            support, query = support.astype(np.float64), query.astype(np.float64)
        if classifier == "lc":
            predictions.append(lc(support, labels, query, seed, e))
        elif classifier == "svm-ovr":
            predictions.append((exact_svm_ovr if exact else svm_ovr)(support, labels, query))
        else:
            predictions.append(predict(unit(support), labels, unit(query)))
    return np.array(predictions)
