"""`ood ls`, `ood info` and `ood import`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ood
from ood.cli.options import Datasets, Json, Models, Splits, WorkspaceOption, flag, option
from ood.cli.output import show
from ood.errors import some
from ood.workspace import Workspace

if TYPE_CHECKING:
    from ood.report.tables import Table

log = logging.getLogger("ood")

StoreNames = Annotated[
    list[str] | None, typer.Argument(help="Ids or paths of stores.", metavar="[STORE]...")
]


def ls(
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    superseded: Annotated[bool, flag("--all", "List superseded revisions too.")] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """List the stores in the workspace."""
    rows = ood.list_stores(
        model=model, dataset=dataset, split=split, superseded=superseded, workspace=workspace
    )
    if not rows:
        log.info("No stores found in %s. `ood extract` makes them.", Workspace.at(workspace).path)
    show(rows, as_json, store_table)


def store_table(rows: list[dict[str, Any]]) -> list["Table"]:
    from ood.report.tables import Table

    texts = ["store", "model", "dataset", "split", "precision"]
    counts = ["samples", "skipped", "absent", "views", "dim"]
    body = []
    for row in rows:
        state = ["unfinished"] * (not row["complete"]) + ["superseded"] * row.get(
            "superseded", False
        )
        note = " ".join([*state, row.get("variant", "")]).strip()
        cells = [row[key] or "-" for key in texts]
        cells[1] += f" ({note})" if note else ""
        body.append(cells + [f"{row[key]:,}" for key in counts])
    return [Table("", texts + counts, body, len(texts))] if rows else []


def info(
    names: StoreNames = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Show a store's recipe, classes and unreadable files."""
    from ood.report.tables import Table
    from ood.store.find import Shelf

    def tables(rows: list[dict[str, Any]]) -> list[Table]:
        return [Table("", ["store", row["store"]], _lines(row), 2) for row in rows]

    stores = Shelf(Workspace.at(workspace)).chosen(names, model, dataset, split)
    show([store.details() for store in stores], as_json, tables)


def _lines(row: dict[str, Any]) -> list[list[str]]:
    lines = []
    for key, value in row.items():
        if key == "recipe":
            lines += [[f"recipe {part}", json.dumps(value[part])] for part in value]
        elif key == "classes":
            for column, sizes in value.items():
                listed = some((f"{name} ({size:,})" for name, size in sizes.items()), 6)
                lines.append([f"classes ({column})", f"{len(sizes):,}: {listed}"])
        elif key == "unreadable":
            lines += [[key, f"{id}: {reason}"] for id, reason in value.items()]
        elif isinstance(value, dict):
            lines.append([key, ", ".join(f"{name} {item}" for name, item in value.items())])
        elif key != "store" and value is not None:
            lines.append([key, str(value)])
    return lines


def import_file(
    file: Annotated[Path, typer.Argument(help="Features (.npz) or predictions (.csv, .tsv).")],
    model: Annotated[str, option("What to call the model.", "NAME")],
    dataset: Annotated[str, option("What to call the dataset.", "NAME")],
    split: Annotated[str, option("[default: all]", "NAME")] = "all",
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Bring in features or predictions made elsewhere.

    An .npz holds `features`, `labels` and optionally `ids` and `groups`. A table of predictions
    has the columns `id` and `prediction`.
    """
    names: dict[str, Any] = {"model": model, "dataset": dataset, "split": split}
    if file.suffix.lower() in (".csv", ".tsv", ".txt"):
        record = ood.import_predictions(file, **names, workspace=workspace)
        count = len(record.arrays["ids"])
        log.info("Imported %s predictions; `ood compare` now includes %s.", f"{count:,}", model)
        show([{**names, "samples": count, "path": str(record.path)}], as_json, lambda _: [])
    else:
        store = ood.import_features(file, **names, workspace=workspace)
        show([store.summary()], as_json, store_table)
