"""`ood rm`."""

import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ood.errors import OodError
from ood.results.record import Record
from ood.store import lineage, records
from ood.store.find import among
from ood.store.header import stem
from ood.store.holdings import Copy, Holdings
from ood.store.places import Folder
from ood.store.read import Store
from ood.store.revisions import remove
from ood.store.wanted import Wanted, nothing
from ood.workspace import OneOrMany, PathLike, Workspace, many

log = logging.getLogger("ood")

Row = dict[str, Any]
_ABANDONED_AFTER = 24 * 3600  # seconds


def remove_stores(
    store: OneOrMany[PathLike] = None,
    *,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    superseded: bool = False,
    revert: bool = False,
    results: bool = False,
    yes: bool | Callable[[list[Row]], bool] = False,
    workspace: PathLike | None = None,
) -> list[Row]:
    """Remove the stores named by id or path, or those that match; gives a row for each thing.

    A store's older revisions go with it, unless `revert` makes the latest of them current.
    `superseded` removes only older revisions. Results stay, unless `results` is set or they are
    stale. Removing several stores that were not all named takes `yes`, or a function that asks.
    """
    home = Workspace.at(workspace)
    holdings = Holdings(Folder(home.path))
    broken = {n: _unreadable(holdings, n) for n in many(store) if _unreadable(holdings, n)}
    wanted = Wanted([name for name in many(store) if name not in broken], model, dataset, split)
    if not (wanted or broken or superseded):
        raise OodError("Say what to remove: ids from `ood ls`, --model, --dataset or --superseded.")
    if any(not one.folder for one in holdings.all):
        raise OodError(f"{home.path} is a store, not a workspace.")
    before = holdings.current
    chosen = [] if broken and not wanted.store else wanted.stores(holdings, superseded)
    if dataset:  # a path means that folder, and not its namesakes
        meant = among([Store(home.path / one.folder) for one in chosen], None, dataset, None)
        chosen = [one for one in chosen if one.folder in {f"stores/{s.path.name}" for s in meant}]
    if chosen and not results and (unmet := wanted.unmet(chosen, [])):
        raise nothing(holdings, unmet[0])
    if superseded:
        chosen = [one for one in chosen if one not in before]
    doomed = list(chosen)
    while not revert and (revived := _revived(holdings, doomed)):
        doomed += revived
    files, kept = _results(holdings, wanted, doomed, results and not superseded, superseded)
    if not (doomed or broken or files or superseded):
        raise nothing(holdings, str(wanted))
    rows = [_row(one, one not in before) for one in doomed]
    rows += [{"kind": "store", "path": str(home.path / str(name))} for name in broken.values()]
    rows += [{"kind": "result", "path": str(home.path / name)} for name in files]
    unnamed = len(doomed) > max(1, len(many(wanted.store))) or (len(files) > 1 and not doomed)
    if unnamed and not superseded and not (yes(rows) if callable(yes) else yes):
        raise OodError(f"Nothing was removed. To remove all this, add --yes:\n{listing(rows)}")
    restored = _revived(holdings, doomed)
    for one in restored:
        log.warning("%s: %s is current again.", one.header.title, one.id)
    stems = {stem(str(folder)) for folder in broken.values()}
    for one in before:
        if stem(one.folder) in stems and one not in doomed:
            log.warning("%s: %s is now current, and may be older.", one.header.title, one.id)
    if rows:
        with home.lock():
            for name in files:
                (home.path / name).unlink(missing_ok=True)
            for one in restored:  # so that it also wins wherever the reverted revision still is
                undone = [
                    old.header for old in doomed if one.header.revision in old.header.supersedes
                ]
                lineage.succeeding(one.header, undone, undone).save(home.path / one.folder)
            for one in sorted(doomed, key=lambda one: len(one.header.supersedes)):  # oldest first
                remove(home, home.path / one.folder)
            for folder in broken.values():
                remove(home, home.path / str(folder))
    if kept:
        log.info("Kept %d results of these stores; --results removes results too.", kept)
    return rows + (_sweep(home) if superseded and not wanted else [])


def listing(rows: list[Row]) -> str:
    """One line a store, and a count of the results."""
    lines = [
        f"  {row['store']}  {row['title']}{'  (superseded)' * row['superseded']}"
        if "store" in row
        else f"  {row['path']}"
        for row in rows
        if row["kind"] != "result"
    ]
    count = sum(row["kind"] == "result" for row in rows)
    return "\n".join(lines + [f"  {count:,} result{'s' * (count > 1)}"] * bool(count))


def _row(store: Copy, old: bool) -> Row:
    names = {key: getattr(store.header, key) for key in ("model", "dataset", "split", "title")}
    return {"kind": "store", **names, "store": store.id, "superseded": old, "path": store.shown}


def _unreadable(holdings: Holdings, name: PathLike) -> str | None:
    """A store that does not open has no id, so it is named by its folder."""
    for folder in filter(None, holdings.unreadable):
        path = Path(holdings.place.show(folder))
        if str(name) == path.name or Path(name).expanduser().resolve() == path.resolve():
            return folder
    return None


def _revived(holdings: Holdings, doomed: list[Copy]) -> list[Copy]:
    """The superseded stores that would be current without the `doomed`."""
    left, before = [one for one in holdings.all if one not in doomed], holdings.current
    old = lineage.superseded([one.header for one in left])
    return [one for place, one in enumerate(left) if place not in old and one not in before]


def _results(
    holdings: Holdings, wanted: Wanted, doomed: list[Copy], asked: bool, all_stale: bool
) -> tuple[list[str], int]:
    """The results that go, and how many of the doomed stores' results stay."""
    left = [one.header for one in holdings.all if one not in doomed]
    gone = {one.header.revision for one in doomed} - {header.revision for header in left}
    stale, going, kept = holdings.staleness(), [], 0

    def orphaned(record: Record) -> bool:
        revisions = {store["revision"] for store in record.stores.values()}
        forgotten = {old for one in doomed for old in one.header.supersedes}
        forgotten -= {header.revision for header in left}
        return bool(revisions & gone or (revisions & forgotten and stale(record)))

    for name, size in holdings.place.results().items():
        try:
            record = records.peek(holdings.place, name, size)
        except OodError:
            continue
        matched = not many(wanted.store) and wanted.result(record, doomed)
        outdated = stale(record) and (orphaned(record) or (matched and all_stale))
        if outdated or (asked and (orphaned(record) or (matched and wanted))):
            going.append(name)
        else:
            kept += orphaned(record)
    return going, kept


def _sweep(home: Workspace) -> list[Row]:
    """Delete what killed processes left behind, once no live one can still be using it."""
    rows = []
    for pattern in ("stores/.*.partial", "stores/.*.incoming", "results/.*.partial"):
        for path in home.path.glob(pattern):
            touched = max(one.lstat().st_mtime for one in (path, *path.rglob("*")))
            if time.time() - touched > _ABANDONED_AFTER:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
                rows.append({"kind": "leftover", "path": str(path)})
    return rows
