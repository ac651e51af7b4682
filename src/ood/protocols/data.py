"""What a protocol sees of a store, or of plain arrays."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xxhash

from ood.datasets.arrays import as_features, as_names, as_unique_ids
from ood.datasets.catalog.benchmarks import Selection
from ood.datasets.samples import WHOLE, segment_digest
from ood.digests import checksum, fingerprint
from ood.errors import OodError, some
from ood.probes.paired import group_codes
from ood.results.record import Row
from ood.store.header import Header
from ood.store.read import Store

log = logging.getLogger("ood")


class Unsuited(OodError):
    """A store's samples cannot serve the protocol asked for, though another store's might."""


class Arrays(Store):
    """Features in memory, behind a store's interface."""

    def __init__(
        self, features: Any, labels: Any, ids: Any = None, groups: Any = None, split: str = "all"
    ) -> None:
        with np.errstate(over="ignore"):
            self.features = np.ascontiguousarray(as_features(features), np.float32)
        rows, views, dim = self.features.shape
        if not np.isfinite([self.features.min(), self.features.max()]).all():
            bad = np.flatnonzero(~np.isfinite(self.features).all(axis=(1, 2)))
            raise OodError(f"features must be finite, and are not in row {some(bad)}.")
        if labels is None:
            raise OodError("Plain features need their labels: ood.probe(features, labels).")
        self.labels = as_names(labels, "labels", rows, several=True)
        self.ids = as_unique_ids(ids, rows)
        self.groups = np.full(rows, "") if groups is None else as_names(groups, "groups", rows)
        self._describe(
            Header(
                model="features",
                model_id="features",
                dataset="arrays",
                split=split,
                source="arrays",
                generated_ids=ids is None,
                recipe={"imported": {"model": "features", "dim": dim}},
                precision=None,
                made_with={},
                rows=rows,
                views=views,
                dim=dim,
                chunk_rows=rows,
                absent=0,
                columns=[{"name": "label"}],
                revision=checksum(self.features, self.labels, self.ids, self.groups),
            )
        )

    @property
    def id(self) -> str:
        return str(self.revision)[:8]

    @cached_property
    def digests(self) -> np.ndarray:
        return np.array([xxhash.xxh3_64_intdigest(row) for row in self.features], np.uint64)

    def read(self, keep: np.ndarray | None = None, *, average: bool = False) -> np.ndarray:
        features = self.features if keep is None or keep.all() else self.features[keep]
        if average:
            return features[:, 0] if self.views == 1 else features.mean(axis=1)
        return features


@dataclass(frozen=True)
class Data:
    """The samples of a store that take part, with their labels as the protocol names them."""

    store: Store
    keep: np.ndarray  # a mask over the store's samples
    named: np.ndarray  # the labels of all the store's samples
    selection: dict[str, Any]  # how these differ from the store's own samples and labels
    variant: str = ""
    role: str | None = None

    @classmethod
    def of(cls, store: Store, label: str | None = None, chosen: Selection | None = None) -> Self:
        label = label or (chosen.label if chosen else None)
        named = store.label_column(label)
        keep = np.ones(len(named), bool) if named.ndim == 2 else named != ""
        if not keep.all():
            log.warning("%s: left out %d samples that have no label.", store.dataset, sum(~keep))
        selection: dict[str, Any] = (
            {"label": label} if label not in (None, store.columns[0]) else {}
        )
        if chosen is not None:
            for column, wanted in chosen.subset(store.columns).items():
                values = store.label_column(column)
                if store.header.subset is None:  # else they were checked when it was extracted
                    chosen.check_names(column, wanted, np.unique(values).tolist())
                keep &= np.isin(values, wanted).reshape(len(keep), -1).any(axis=1)
            if chosen.classes is not None:
                own, codes = np.unique(named, return_inverse=True)
                named = np.array([chosen.classes.get(name, "") for name in own.tolist()])[codes]
            selection |= {
                key: getattr(chosen, key) for key in ("classes", "where") if getattr(chosen, key)
            }
        elif store.header.subset:  # named by the user: the row must say that it is only a part
            selection["where"] = store.header.subset
        if not keep.any():
            raise OodError(
                f"{store.header.title} has no labelled samples in the classes asked for."
            )
        return cls(store, keep, named, selection, role=chosen.role if chosen else None)

    @property
    def title(self) -> str:
        return self.store.header.title

    @cached_property
    def ids(self) -> np.ndarray:
        return self.store.ids[self.keep]

    @cached_property
    def labels(self) -> np.ndarray:
        return self.named[self.keep]

    @cached_property
    def groups(self) -> np.ndarray:
        return self.store.groups[self.keep]

    @property
    def digests(self) -> np.ndarray:
        return self.store.digests[self.keep]

    @cached_property
    def segments(self) -> np.ndarray:
        return self.store.segments[self.keep]

    def files(self) -> np.ndarray:
        """The digest of each sample's whole file."""
        files, cut = self.digests, (self.segments != WHOLE).any(axis=1)
        files[cut] ^= np.array([segment_digest(*one) for one in self.segments[cut].tolist()], "u8")
        return files

    @property
    def multi_label(self) -> bool:
        return self.named.ndim == 2

    def single_labels(self, purpose: str) -> np.ndarray:
        if self.multi_label:
            raise Unsuited(
                f"{self.title}: it is multi-label, and {purpose} needs one label a sample."
            )
        return self.labels

    def group_codes(self) -> np.ndarray:
        return group_codes(self.groups)

    def read(self, *, average: bool = False) -> np.ndarray:
        return self.store.read(self.keep, average=average)

    def without(self, dropped: np.ndarray, why: str) -> Self:
        """Leave out the samples where `dropped` is true; `why` counts them in the result's rows."""
        if not dropped.any():
            return self
        keep = self.keep.copy()
        keep[self.keep] = ~dropped
        selection = {**self.selection, why: int(dropped.sum()), "kept": checksum(keep)}
        return replace(self, keep=keep, selection=selection)

    def part(self, kept: np.ndarray) -> Self:
        """The samples where `kept` is true. The others serve elsewhere, so are not left out."""
        moved = {"elsewhere": self.selection.get("elsewhere", 0) + int((~kept).sum())}
        part = self.without(~kept, "elsewhere")
        return self if part is self else replace(part, selection=part.selection | moved)

    def provenance(self) -> dict[str, Any]:
        """What a result keeps of its store."""
        header = self.store.header
        kept = (
            "model model_id dataset split source generated_ids revision recipe precision made_with"
        )
        return {
            **{key: getattr(header, key) for key in kept.split()},
            "variant": self.variant,
            "selection": self.selection,
            "listing": self._listing() if header.precision else None,
            **self.coverage(),
        }

    def _listing(self) -> str:
        """Equal for two encoders' stores where they hold the same files under the same labels."""
        names, codes = np.unique(self.labels, return_inverse=True)
        return checksum(self.digests, codes, fingerprint(names.tolist()).encode())

    def coverage(self) -> dict[str, Any]:
        header = self.store.header
        return {
            "samples": int(self.keep.sum()),
            "skipped": header.skipped,
            "absent": header.absent,
            "excluded": int((~self.keep).sum()) - self.selection.get("elsewhere", 0),
            "coverage": 100 * len(self.store) / (header.rows + header.absent),
        }

    def row(self, classifier: str, metric: str, figure: Sequence[float], **settings: Any) -> Row:
        value, ci95 = (float(number) if np.isfinite(number) else None for number in figure)
        store = self.store
        return {
            "model": store.model,
            "dataset": store.dataset,
            "split": store.split,
            "classifier": classifier,
            "metric": metric,
            "value": value,
            "ci95": ci95,
            **settings,
            **{
                key: self.selection[key]
                for key in ("label", "where", "part", "unshared")
                if key in self.selection
            },
            **{key: store.recipe[key] for key in ("perturbation",) if key in store.recipe},
            "variant": self.variant,
            "store": store.id,
            **self.coverage(),
        }
