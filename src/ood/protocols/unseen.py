"""Which classes a probe has met in training, for the protocols that test on others."""

from collections.abc import Sequence

import numpy as np

from ood.datasets.names import spelling
from ood.errors import OodError, unknown
from ood.probes.tuning import held_out_folds
from ood.protocols.classifiers import Classifier
from ood.protocols.data import Data
from ood.protocols.request import called


def method(classifier: Classifier, known: Sequence[str], option: str) -> str:
    if not called(classifier, *known):
        raise unknown(f"classifier for {option}", str(classifier), known)
    return classifier.lower()


def without_classes(train: Data, tests: Sequence[Data], names: Sequence[str]) -> Data:
    """The training data less the classes `names`, each of which must be there to be tested."""
    for data in (train, *tests):
        data.single_labels("a test on unknown classes")
    classes = np.unique(train.labels).tolist()
    for name in names:
        if name not in classes:
            raise unknown(f"class of {train.title}", name, classes)
        if not any(name in test.labels for test in tests):
            raise OodError(f"--unknown {name}: no test set has a sample of that class.")
    if len(left := {*classes} - {*names}) < 2:
        raise OodError(f"{train.title} needs two or more classes to train on; it has {len(left)}.")
    return train.without(np.isin(train.labels, names), "held_out")


def seen(test: Data, classes: np.ndarray) -> np.ndarray:
    """Which test samples are of training classes. A second spelling would pass for a new class."""
    spelt = {spelling(name): name for name in classes.tolist()}
    for name in np.setdiff1d(test.labels, classes).tolist():
        if spelling(name) in spelt:
            raise OodError(
                f"The class {name!r} of {test.title} is the training class "
                f"{spelt[spelling(name)]!r}, spelt another way. Rename it or leave it out, "
                "as a benchmark file can."
            )
    return np.isin(test.labels, classes)


def divided(data: Data, names: Sequence[str], seed: int) -> tuple[Data, Data]:
    """A training and a test set from one set.

    The test set has a fifth of every class's groups, all groups that hold only `names`, and at
    least one group of each of those. The training set keeps the others, for `without_classes`
    to count.
    """
    labels = data.single_labels("a test on unknown classes")
    classes, truth = np.unique(labels, return_inverse=True)
    for name in set(names) - set(classes.tolist()):
        raise unknown(f"class of {data.title}", name, classes.tolist())
    # Copies of a file go together under the first one's id, which every encoder's store shares.
    order = np.argsort(data.ids)
    _, first, copy_of = np.unique(data.digests[order], return_index=True, return_inverse=True)
    originals = data.ids[order][first][copy_of][np.argsort(order)]
    units, new = np.where(data.groups == "", originals, data.groups), np.isin(labels, names)
    if not (folds := held_out_folds(units, truth, seed)):
        raise OodError(f"{data.title} has one group in each class; give --train and --test.")
    tested = folds[0] | ~np.isin(units, units[~new])
    for name in sorted(set(names) - set(labels[tested].tolist())):
        tested |= units == min(units[labels == name].tolist())
    test = data.part(tested | new).without(~tested[tested | new], "beside_training")
    return data.part(~tested | new), test
