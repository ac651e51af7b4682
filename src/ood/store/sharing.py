"""`ood push`, `ood pull` and `ood ls`."""

import logging
from typing import Any

from ood.errors import DamagedError, OodError
from ood.progress import progress
from ood.results.record import Record
from ood.store import records
from ood.store.header import stem
from ood.store.holdings import Copy, Flaw, Holdings
from ood.store.places import Folder, Place
from ood.store.reaching import reach
from ood.store.read import in_parallel, summarise
from ood.store.transfer import Transfer
from ood.store.variants import variants
from ood.store.wanted import Wanted, nothing
from ood.workspace import OneOrMany, PathLike, Workspace

log = logging.getLogger("ood")

Row = dict[str, Any]
_NAMES = ("model", "dataset", "split")


def push(
    remote: PathLike,
    *,
    store: OneOrMany[PathLike] = None,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    results: bool = True,
    check: bool = False,
    workspace: PathLike | None = None,
) -> list[Row]:
    """Copy finished, current stores and their results to a folder, a `.zip` or an fsspec URL.

    Gives a row for each, whose `action` is `copied`, `mended`, `restored`, `present` or
    `outdated`. With `check`, files that a URL already has are read back, and mended if damaged.
    """
    wanted = Wanted(store, model, dataset, split, benchmark)
    errand = _Errand(Folder(Workspace.at(workspace).path), wanted, results)
    with reach(remote, writing=True) as place:
        rows = errand.deliver(place, check)
    return errand.concluded(rows, "Repair it with the `ood extract` or `ood pull` that made it.")


def pull(
    remote: PathLike,
    *,
    store: OneOrMany[str] = None,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    results: bool = True,
    workspace: PathLike | None = None,
) -> list[Row]:
    """Copy stores and results into the workspace, each checked before it can be seen.

    Gives rows as `push` does. What is sound arrives even if something else raises an error.
    """
    with reach(remote) as place:
        errand = _Errand(place, Wanted(store, model, dataset, split, benchmark), results)
        rows = errand.deliver(Folder(Workspace.at(workspace).path), check=True)
    return errand.concluded(rows, "Ask its maker to run `ood push --check`.")


def list_stores(
    remote: PathLike | None = None,
    *,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    superseded: bool = False,
    workspace: PathLike | None = None,
) -> list[Row]:
    """A row for each store of the workspace, or of a folder, zip or URL, as `ood ls` prints them.

    `superseded` adds older revisions.
    """
    if remote is None:
        holdings = Holdings(Folder(Workspace.at(workspace).path))
    else:
        with reach(remote) as place:
            holdings = Holdings(place)
    for problem in holdings.unreadable.values():
        log.warning("%s", problem)
    stores = Wanted(None, model, dataset, split, benchmark).stores(holdings, superseded)
    current = holdings.current
    return [
        {**summarise(one.header, one.shown), "variant": note, "superseded": one not in current}
        for one, note in zip(stores, variants([one.header for one in stores]), strict=True)
    ]


class _Errand:
    """What is to leave a place. One damaged store or result does not hold back the others."""

    def __init__(self, source: Place, wanted: Wanted, results: bool) -> None:
        self.source, self.wanted = Holdings(source), wanted
        self.problems: list[OodError] = []
        chosen = wanted.stores(self.source)
        self.stores = [one for one in chosen if one.header.revision]
        for one in chosen:
            if not one.header.revision:
                log.warning("Left out %s, which is unfinished.", one.header.title)
        stems = {stem(one.folder) for one in self.stores}
        for folder, problem in self.source.unreadable.items():
            self._note(problem, not wanted or not chosen or stem(folder) in stems)
        self.held = set() if wanted.store else self._hold_back()
        self.results = self._results(chosen) if results else {}
        unmet = wanted.unmet(chosen, [record for record, _ in self.results.values()])
        if unmet or not (self.stores or self.results):
            if self.problems:
                raise self._failure([str(one) for one in self.problems])
            if chosen and not unmet:
                raise OodError("No finished store matches. `ood extract` resumes unfinished ones.")
            raise nothing(self.source, unmet[0] if unmet and chosen else str(wanted))

    def deliver(self, place: Place, check: bool) -> list[Row]:
        target = Holdings(place)
        if "" in (*target.unreadable, *(one.folder for one in target.all)):
            raise OodError(f"{place.shown} is a store; name a folder to hold stores.")
        rows = []
        notes = variants([one.header for one in self.stores])
        for one, note in zip(self.stores, notes, strict=True):
            try:
                rows.append(self._store(one, target, check) | {"variant": note})
            except Flaw as problem:
                self.problems.append(problem)
        stale = target.staleness()
        there = {records.file_name(name): (name, size) for name, size in place.results().items()}
        fresh = [name for name, (record, _) in self.results.items() if not stale(record)]
        sent = in_parallel(
            lambda name: self._result(name, place, there, check), fresh, place.workers
        )
        return rows + [row for row in sent if row]

    def concluded(self, rows: list[Row], advice: str) -> list[Row]:
        if not self.problems:
            return rows
        lines = [f"{one} {advice}" if isinstance(one, Flaw) else str(one) for one in self.problems]
        rest = [f"The other {len(rows):,} stores and results arrived."] if rows else []
        raise self._failure(lines + rest)

    def _failure(self, lines: list[str]) -> OodError:
        kind = DamagedError if isinstance(self.problems[0], DamagedError) else OodError
        return kind("\n".join(lines))

    def _hold_back(self) -> set[str | None]:
        """Drop the stores whose successor may be one that does not open; gives their revisions."""
        doubts = {one: doubt for one in self.stores if (doubt := self.source.doubt(one))}
        self.stores = [one for one in self.stores if one not in doubts]
        self.problems += [
            OodError(
                f"Held back {one.header.title}: {self.source.place.show(folder)} does not open, "
                "and may be a later revision. Repair or remove it, or finish its push; "
                f"--store {one.id} takes this one all the same."
            )
            for one, folder in doubts.items()
        ]
        return {one.header.revision for one in doubts}

    def _note(self, problem: OodError, matters: bool) -> None:
        """What does not open cannot be filtered; it fails a command only if it may be wanted."""
        if matters:
            self.problems.append(problem)
        else:
            log.warning("%s", problem)

    def _results(self, stores: list[Copy]) -> dict[str, tuple[Record, int]]:
        place, stale = self.source.place, self.source.staleness()
        sizes = place.results()

        def peek(name: str) -> Record | None:
            try:
                return records.peek(place, name, sizes[name])
            except OodError as problem:
                self._note(problem, not self.wanted)
                return None

        return {
            name: (record, sizes[name])
            for name, record in zip(sizes, in_parallel(peek, sizes, place.workers), strict=True)
            if record and self.wanted.result(record, stores) and not stale(record)
            if self.held.isdisjoint(store["revision"] for store in record.stores.values())
        }

    def _store(self, store: Copy, target: Holdings, check: bool) -> Row:
        transfer, header = Transfer(store, target, check), store.header
        before = target.current
        if transfer.outdated and not self.wanted.store:
            action, path = "outdated", None
        else:
            with progress(header.title, len(transfer.files), "files") as advance:
                action, arrived = transfer.run(advance)
            path = arrived.shown
            if action == "present" and arrived not in before and arrived in target.current:
                action = "restored"
        for old in set(before) - set(target.current):
            log.info("%s: %s supersedes %s.", header.title, store.id, old.id)
        names = {key: getattr(header, key) for key in _NAMES}
        done = {"action": action, "bytes": transfer.sent, "path": path}
        return {"kind": "store", **names, "store": store.id, **done}

    def _result(
        self, name: str, place: Place, there: dict[str, tuple[str, int]], check: bool
    ) -> Row | None:
        record, size = self.results[name]
        to, held = there.get(records.file_name(name), (f"results/{records.file_name(name)}", None))
        action = "copied" if held is None else "present"
        if held is not None and (check or place.near or held != size):
            try:
                records.sound(place, to, held)
            except DamagedError:
                action = "mended"
        if action != "present":
            try:
                data = records.sound(self.source.place, name, size)
            except DamagedError as problem:
                self.problems.append(problem)
                return None
            place.write(to, data)
        test = record.stores["test"]
        done = {"action": action, "bytes": size * (action != "present"), "path": place.show(to)}
        names = {key: test[key] for key in _NAMES}
        return {"kind": "result", **names, "store": test["revision"][:8], **done}
