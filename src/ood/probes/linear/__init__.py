"""Linear probes for a training and a test set. docs/solvers.md gives objectives and guarantees."""

from ood.probes.linear.logistic import fit_lr
from ood.probes.linear.model import Linear
from ood.probes.linear.ovo import OVO_MAX_ROWS, OneVsOne, fit_svm_ovo
from ood.probes.linear.svm import fit_svm

__all__ = ["OVO_MAX_ROWS", "Linear", "OneVsOne", "fit_lr", "fit_svm", "fit_svm_ovo"]
