"""What a store still needs: nothing, the rest of a draft, or a new revision."""

import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ood.datasets.samples import WHOLE, Sample, Samples
from ood.digests import checksum, fingerprint
from ood.extract.encoders.spec import Description, ModelSpec
from ood.extract.options import PRECISIONS, Running, Sampling
from ood.store import claims
from ood.store.claims import Claim
from ood.store.draft import Draft, Table, discard
from ood.store.find import Shelf
from ood.store.header import Subject
from ood.store.read import Store
from ood.workspace import Workspace

log = logging.getLogger("ood")

CHUNK_ROWS = {"image": 256, "video": 32}


def claim_of(samples: Samples) -> Claim:
    """How the files and labels look now. No file is read."""
    stamps = np.fromiter((_stamp(samples.root, row) for row in samples.rows), np.uint64)
    table = xxhash.xxh3_128(repr((samples.columns, samples.expected)).encode())
    for row in samples.rows:
        table.update(repr((row.id, row.labels, row.group)).encode())
    listing = checksum(table.digest(), stamps)
    root = str(samples.root) if samples.splits else ""
    return Claim(str(samples.origin), listing, stamps, root, samples.edited)


def _stamp(root: Path, row: Sample) -> int:
    path = f"{root}/{row.path}"
    try:
        status = os.stat(path)  # noqa: PTH116
        state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    except OSError:
        state = "unreadable"
    return xxhash.xxh3_64_intdigest(os.fsencode(f"{path} {row[4:]} {state}"))


@dataclass
class Plan:
    """One model's store of one split."""

    workspace: Workspace
    spec: ModelSpec
    description: Description
    samples: Samples
    claim: Claim
    sampling: Sampling
    running: Running

    def __post_init__(self) -> None:
        samples = self.samples
        self.recipe = self.sampling.recipe(self.description, samples.media)
        self.subject = Subject(
            model=self.spec.shown,
            model_id=self.spec.id,
            dataset=samples.dataset,
            split=samples.split,
            source=samples.source,
            subset=samples.subset,
            recipe=self.recipe,
        )
        asked = self.running.precision
        self.precisions = PRECISIONS[1:] if asked == "auto" else (asked,)
        if samples.splits:
            self._warn_of_lost_splits()

    @property
    def title(self) -> str:
        return self.subject.title + (f" ({self.sampling.perturb})" if self.sampling.perturb else "")

    def finished(self, retried: bool = False) -> Store | None:
        """A sound store of exactly these files and labels. The most precise one comes first."""
        for store in self._kin(Shelf(self.workspace).current):
            wanted = store.header.skipped and self.running.retry_skipped and not retried
            if store.complete and not wanted and self._claimed(store) and not store.damage():
                shutil.rmtree(
                    store.path / "receipts", ignore_errors=True
                )  # if sealing was cut short
                return store
        return None

    def draft(self) -> Draft | None:
        """The draft that an earlier or a concurrent run of this job began."""
        shelf = Shelf(self.workspace)
        paths = {store.path for store in shelf.all if not store.complete}
        mine = (self._draft_path(shelf, precision) for precision in self.precisions)
        return next((Draft(self.workspace, path) for path in mine if path in paths), None)

    def settled_precision(self) -> str | None:
        """The precision asked for, or else that of rows which this store may reuse."""
        if len(self.precisions) == 1:
            return self.precisions[0]
        related = [s for s in self.same_recipe() if s.header.source == self.samples.source]
        best = max(related, key=lambda s: (s.header.key == self.subject.key, len(s)), default=None)
        return best.precision if best else None

    def same_recipe(self, precision: str | None = None) -> list[Store]:
        wanted = (precision,) if precision else self.precisions
        stores = Shelf(self.workspace).all
        return [s for s in stores if s.precision in wanted and s.recipe == self.recipe]

    def begin(self, precision: str, made_with: dict[str, Any]) -> Draft | None:
        """A new draft, unless another process has begun or even finished this job meanwhile."""
        rows = self.samples.rows
        cut = any(row.segment != WHOLE for row in rows)
        table = Table(
            [row.id for row in rows],
            {name: [row.labels[i] for row in rows] for i, name in enumerate(self.samples.columns)},
            [row.group for row in rows],
            self.samples.expected - len(rows),
            [row.segment for row in rows] if cut else (),
        )
        with self.workspace.lock():
            if (draft := self.draft()) or self.finished():
                return draft
            path = self._draft_path(Shelf(self.workspace), precision)
            if path.exists():  # its header is damaged, or `draft` would have found it
                discard(path)
            claims.save(self.workspace, path, self.claim)
            return Draft.create(
                self.workspace,
                path,
                self.subject,
                table,
                precision=precision,
                made_with=made_with,
                views=self.recipe.get("views", {}).get("clips", 1),
                dim=self.description.dim,
                chunk_rows=CHUNK_ROWS[self.samples.media],
            )

    def _warn_of_lost_splits(self) -> None:
        """No extraction renews the store of a split that the dataset no longer has."""
        for store in Shelf(self.workspace).current:
            ours = store.dataset == self.samples.dataset and store.recipe == self.recipe
            if ours and store.split not in (*self.samples.splits, "all"):
                origins = [claim.origin for claim in claims.of(self.workspace, store.path)]
                if self.claim.origin in origins:
                    log.warning(
                        "%s is out of date: %s no longer has that split. `ood rm %s` removes it.",
                        *(store.header.title, self.claim.origin, store.id),
                    )

    def _kin(self, stores: list[Store]) -> list[Store]:
        key = self.subject.key
        same = [store for store in stores if store.header.key == key]
        return [s for precision in self.precisions for s in same if s.precision == precision]

    def _claimed(self, store: Store) -> bool:
        return any(claim[:2] == self.claim[:2] for claim in claims.of(self.workspace, store.path))

    def _draft_path(self, shelf: Shelf, precision: str) -> Path:
        """The same for every process given this job, and never the name of an earlier revision."""
        earlier = [s for s in self._kin(shelf.all) if s.complete and s.precision == precision]
        taken = {store.path.name for store in earlier}
        digest = fingerprint([self.subject.key, self.claim.listing, precision])
        while any(name.endswith(f"--{digest[:12]}.zarr") for name in taken):
            digest = fingerprint(digest)
        begun = (s.path for s in shelf.all if s.path.name.endswith(f"--{digest[:12]}.zarr"))
        return next(begun, self.workspace.stores / self.subject.folder(digest))
