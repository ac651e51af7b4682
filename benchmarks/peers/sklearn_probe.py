"""A probe as scikit-learn's users write it: tune on a fifth of the training set, refit, test."""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

COSTS = {"C": [1e-4, 1e-3, 1e-2, 0.1, 1]}
name, folder = sys.argv[1:]
train, test = (dict(np.load(f"{folder}/{split}.npz")) for split in ("train", "test"))
if name == "knn":
    train["features"], test["features"] = normalize(train["features"]), normalize(test["features"])
    model = KNeighborsClassifier(20, weights=lambda distance: np.exp(-(distance**2) / 2 / 0.07))
else:
    model = LinearSVC() if name == "svm" else LogisticRegression(max_iter=1000)
    model = GridSearchCV(model, COSTS, cv=StratifiedShuffleSplit(1, test_size=0.2, random_state=0))
print(100 * model.fit(train["features"], train["labels"]).score(test["features"], test["labels"]))
