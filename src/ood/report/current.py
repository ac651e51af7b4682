"""Which saved results still stand."""

import logging
from collections.abc import Sequence

from ood.datasets.catalog.benchmarks import builtin, load_benchmarks
from ood.errors import some
from ood.report.contests import columns, doubts
from ood.results.record import Record, saved_records
from ood.store.find import Shelf
from ood.workspace import PathLike, Workspace

log = logging.getLogger("ood")


def current_records(workspace: Workspace, benchmarks: Sequence[PathLike] = ()) -> list[Record]:
    """Oldest first, without those whose store, benchmark or name vectors have changed since.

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
    current = _latest_vectors(current)
    for doubt in dict.fromkeys(doubts(current)):
        log.warning("%s", doubt)
    return current


def _latest_vectors(records: list[Record]) -> list[Record]:
    """On one training set, a text encoder's name stands for the vectors last probed under it."""

    def title(record: Record) -> str:
        asked = columns(record)
        return repr([asked.get(key) for key in ("text_encoder", "benchmark", "train", "label")])

    named = [record for record in records if "text_digest" in record.settings]
    latest = {title(record): record.settings["text_digest"] for record in named}
    old = {r.key: r for r in named if r.settings["text_digest"] != latest[title(r)]}
    if old:
        log.warning(
            "Left out %d zero-shot results whose name vectors were replaced since: %s.",
            len(old),
            some(sorted({r.settings["text_encoder"] for r in old.values()})),
        )
    return [record for record in records if record.key not in old]
