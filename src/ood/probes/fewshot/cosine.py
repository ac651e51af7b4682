"""Cosine to class prototypes: SimpleShot (Wang et al. 2019) and BD-CSPN (Liu et al. 2020).

A prototype is a weighted sum of unit rows. The rows' inverse lengths go into those weights, which
spares dividing the rows themselves, the larger part of the work.
"""

import numpy as np

from ood.probes.fewshot.arithmetic import dots, inverse, weighted_sums
from ood.probes.fewshot.batch import Batch, Classifier, already_solved


def _directions(prototypes: np.ndarray) -> np.ndarray:
    """The first prototype at unit length, then the others' offsets from it at unit length.

    Products with the offsets rank the ways as cosines do, and stay accurate in float32 when all
    rows point nearly the same way.
    """
    wide = prototypes.astype(np.float64)
    wide *= inverse(np.sqrt(np.vecdot(wide, wide)))[..., None]
    wide[:, 1:] -= wide[:, :1].copy()
    return wide.astype(np.float32)


def _class_sums(batch: Batch, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(episodes, ways, dim): each way's support rows times their `scale`, added up."""
    shape = len(rows), batch.ways, batch.shots
    support = batch.sides(rows)[0].reshape(*shape, -1)
    return np.einsum("ews,ewsd->ewd", batch.sides(scale)[0].reshape(shape), support)


def rectified_prototypes(batch: Batch, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """BD-CSPN's prototypes, (episodes, ways, dim), for the unit rows `rows * scale[..., None]`.

    The queries are shifted onto the support's mean, and each joins the way of highest cosine.
    A way's prototype is then the mean of its rows, weighted by the exponential of that cosine.
    """
    n, query = batch.n_support, batch.sides(rows)[1]
    sums = _class_sums(batch, rows, scale)
    shift = sums.sum(axis=1, keepdims=True) / n - scale[:, None, n:] @ query / query.shape[1]

    axes = np.concatenate([_directions(sums), shift], axis=1)
    products, of_shift = dots(rows, axes) * scale[..., None], shift @ axes.mT
    squares = (scale[:, n:] > 0) + 2 * products[:, n:, -1] + of_shift[..., -1]
    products[:, n:] += of_shift
    products[:, n:] *= inverse(np.sqrt(np.maximum(squares, 1e-12)))[..., None]

    to_first = products[..., :1].copy()
    products[..., 0] = 0
    way = products[..., :-1].argmax(axis=2)
    way[:, :n] = np.arange(n) // batch.shots
    joins = way[..., None] == np.arange(batch.ways)
    weights = (joins * np.exp(products[..., :-1] + to_first)).mT
    weights /= weights.sum(axis=2, keepdims=True)
    prototypes = weighted_sums(np.multiply(weights, scale[:, None], order="C"), rows)
    prototypes += weights[..., n:].sum(axis=2, keepdims=True) * shift
    return prototypes


def _highest_cosine(batch: Batch, rows: np.ndarray, prototypes: np.ndarray) -> tuple[np.ndarray]:
    with np.errstate(invalid="ignore"):
        scores = dots(batch.sides(rows)[1], _directions(prototypes))
    if not np.isfinite(scores).all():
        batch.lengths(rows)  # names the row at fault
    scores[..., 0] = 0
    return (scores.argmax(axis=2),)


def _simpleshot(batch: Batch) -> tuple[np.ndarray]:
    rows = batch.gather()  # a query's length does not change which cosine is highest
    scale = inverse(batch.lengths(batch.sides(rows)[0]))
    return _highest_cosine(batch, rows, _class_sums(batch, rows, scale))


def _bd_cspn(batch: Batch) -> tuple[np.ndarray]:
    rows = batch.raw()
    return _highest_cosine(batch, rows, rectified_prototypes(batch, rows, inverse(batch.norms)))


SIMPLESHOT = Classifier(_simpleshot, already_solved)
BD_CSPN = Classifier(_bd_cspn, already_solved, transductive=True)
