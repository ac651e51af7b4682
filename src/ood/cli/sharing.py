"""`ood push`, `ood pull` and `ood verify`."""

import logging
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ood
from ood.cli.options import (
    Benchmarks,
    Datasets,
    Json,
    Models,
    Splits,
    WorkspaceOption,
    flag,
    option,
)
from ood.cli.output import show
from ood.errors import DamagedError, some

if TYPE_CHECKING:
    from ood.report.tables import Table

log = logging.getLogger("ood")

Remote = Annotated[str, typer.Argument(help="A folder, a .zip or a URL such as s3://lab/stores.")]
StoreIds = Annotated[list[str] | None, option("Only the store with this id; repeats.", "ID")]
NoResults = Annotated[bool, flag("--no-results", "Stores only.")]


def push(
    remote: Remote,
    store: StoreIds = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    benchmark: Benchmarks = None,
    no_results: NoResults = False,
    check: Annotated[bool, flag("--check", "Read back what a URL has, and mend it.")] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Copy stores and results to a folder, a zip or a URL."""
    options = dict(locals())
    del options["as_json"], options["no_results"]
    show(ood.push(**options, results=not no_results), as_json, _transfer_table)


def pull(
    remote: Remote,
    store: StoreIds = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    benchmark: Benchmarks = None,
    no_results: NoResults = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Fetch stores and results, checking each before it can be used."""
    options = dict(locals())
    del options["as_json"], options["no_results"]
    show(ood.pull(**options, results=not no_results), as_json, _transfer_table)


def _transfer_table(rows: list[dict[str, Any]]) -> list["Table"]:
    from ood.report.tables import Table

    varied = ["variant"] * any(row.get("variant") for row in rows)
    texts = ["store", "model", *varied, "dataset", "split", "action"]
    body = [
        [*(row[key] for key in texts), f"{row['bytes'] / 1e6:,.1f}"]
        for row in rows
        if row["kind"] == "store"
    ]
    actions = Counter(row["action"] for row in rows if row["kind"] == "result")
    if actions:
        log.info("Results: %s.", ", ".join(f"{count:,} {what}" for what, count in actions.items()))
    if any(row["action"] == "outdated" for row in rows):
        log.info("A store is outdated, and is not copied, where its successor already is.")
    return [Table("", [*texts, "MB"], body, len(texts))] if body else []


def verify(
    path: Annotated[
        list[str] | None,
        typer.Argument(help="A store, result, workspace, zip or URL.", metavar="[PATH]..."),
    ] = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Check every byte of stores and results, and name any damage."""
    rows = ood.verify(path, model=model, dataset=dataset, split=split, workspace=workspace)
    show(rows, as_json, _verdict_table)
    if broken := [row for row in rows if not row["ok"]]:
        lines = [
            f"{row['path']}: {some(row['problems'], 20)}." if "store" in row else row["problems"][0]
            for row in broken
        ]
        if any("store" in row for row in broken):
            from ood.store.arrays import REPAIR

            lines.append(REPAIR)
        count = f"{len(broken):,} of {len(rows):,} stores and results are not sound."
        raise DamagedError("\n".join([count, *lines]))
    kinds = Counter(row["kind"] for row in rows)
    log.info("Sound: %s.", ", ".join(f"{n:,} {kind}{'s' * (n > 1)}" for kind, n in kinds.items()))


def _verdict_table(rows: list[dict[str, Any]]) -> list["Table"]:
    from ood.report.tables import Table

    texts = ["store", "model", "dataset", "split"]
    body = [
        [*(row[key] for key in texts), some(row["problems"], 2) or "sound"]
        for row in rows
        if "store" in row
    ]
    return [Table("", [*texts, "state"], body, len(texts) + 1)] if body else []
