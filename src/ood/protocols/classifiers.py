"""What users call classifiers, in each protocol."""

import hashlib
import pickle
from collections.abc import Collection
from typing import Any

from ood.errors import OodError, unknown

Classifier = Any  # a name, or a scikit-learn estimator


def resolve(classifier: Classifier, known: Collection[str], svm: str, protocol: str) -> Classifier:
    """`svm` is each paper's own variant: `svm-ovo` in episodes and `svm-ovr` otherwise."""
    if not isinstance(classifier, str):
        if isinstance(classifier, type) or not hasattr(classifier, "fit"):
            raise OodError(
                f"A classifier is a name or a scikit-learn estimator instance, not {classifier!r}."
            )
        return classifier
    name = svm if classifier.lower() == "svm" else classifier.lower()
    if name not in known:
        raise unknown(f"classifier for {protocol}", classifier, ["svm", *known])
    return name


def identity(classifier: Classifier) -> dict[str, str]:
    """A result's settings for a classifier. An estimator is known by its name and parameters."""
    if isinstance(classifier, str):
        return {"classifier": classifier}
    settings = {"classifier": " ".join(repr(classifier).split())}
    try:  # the name above cuts long parameters short
        return {**settings, "estimator": hashlib.sha256(pickle.dumps(classifier)).hexdigest()[:16]}
    except (pickle.PicklingError, AttributeError, TypeError):
        return settings


def weights_by_class(estimator: Any) -> dict[str, dict[Any, float]]:
    """An estimator's `class_weight` settings that name classes, by parameter."""
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return {k: v for k, v in settings.items() if k.endswith("class_weight") and type(v) is dict}
