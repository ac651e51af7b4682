"""The few-shot classifiers as plain loops over episodes, to test and time the fast ones against."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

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
    return nearest(np.stack([support[labels == way].mean(0) for way in np.unique(labels)]), query)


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


ON_UNIT_ROWS = {"proto": proto, "nn": nn, "cc": cc, "lr": lr, "svm-ovo": svm}


def predict_in_a_loop(features, episodes, classifier, *, seed=10, first=None, exact=False):
    """Predictions for the `first` episodes (default all), by a name or a function like `lr`.

    `exact` works in float64 and runs L-BFGS to the optimum, where by default it stops early.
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
        else:
            predictions.append(predict(unit(support), labels, unit(query)))
    return np.array(predictions)
