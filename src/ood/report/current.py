"""Which saved results still stand."""

import logging
from collections.abc import Sequence

from ood.datasets.catalog.benchmarks import builtin, load_benchmarks
from ood.report.contests import doubts
from ood.results.record import Record, saved_records
from ood.store.find import Shelf
from ood.workspace import PathLike, Workspace

log = logging.getLogger("ood")


def current_records(workspace: Workspace, benchmarks: Sequence[PathLike] = ()) -> list[Record]:
    """Oldest first, without those whose store or benchmark has changed since they were made.

    With `benchmarks`, only their results and imported predictions are given. A result whose store
    is not in this workspace at all, as when a teammate shared only results, still stands.
    """
    shelf, records = Shelf(workspace), saved_records(workspace)
    definitions = {
        r.settings["benchmark"]: r.settings["definition"]
        for r in records
        if "benchmark" in r.settings
    }
    definitions |= {name: builtin()[name].definition for name in definitions if name in builtin()}
    if benchmarks:
        wanted: dict[str, str] = {}
        for name in benchmarks:
            known = str(name) in definitions  # a file's benchmark can be named without the file
            found = {} if known else {one.name: one.definition for one in load_benchmarks(name)}
            wanted |= found or {str(name): definitions[str(name)]}
        definitions = wanted
        records = [
            r for r in records if r.protocol == "imported" or r.settings.get("benchmark") in wanted
        ]
    current = [
        record
        for record in records
        if not any(map(shelf.outdates, record.stores.values()))
        and record.settings.get("definition") == definitions.get(record.settings.get("benchmark"))
    ]
    if stale := len(records) - len(current):
        log.info("Left out %d results whose store or benchmark has changed since.", stale)
    for doubt in dict.fromkeys(doubts(current)):
        log.warning("%s", doubt)
    return current
