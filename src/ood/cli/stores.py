"""`ood ls`, `ood info`, `ood import`, `ood export` and `ood rm`."""

import json
import logging
import sys
from pathlib import Path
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
from ood.errors import OodError, some
from ood.progress import printable
from ood.workspace import Workspace

if TYPE_CHECKING:
    from ood.report.tables import Table

log = logging.getLogger("ood")

StoreNames = Annotated[
    list[str] | None, typer.Argument(help="Ids or paths of stores.", metavar="[STORE]...")
]


def ls(
    remote: Annotated[
        str | None, typer.Argument(help="A folder, a .zip or a URL.", metavar="[REMOTE]")
    ] = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    benchmark: Benchmarks = None,
    superseded: Annotated[bool, flag("--all", "List superseded revisions too.")] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """List the stores in the workspace, or in a remote."""
    options = dict(locals())
    del options["as_json"]
    if not (rows := ood.list_stores(**options)):
        from ood.store.urls import public

        where = public(remote or Workspace.at(workspace).path)
        log.info(
            "No stores found in %s. `ood %s` adds them.", where, "push" if remote else "extract"
        )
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
    file: Annotated[
        Path,
        typer.Argument(
            help="Features (.npz, .npy, .pt, .safetensors, .parquet) or predictions (.csv, .tsv)."
        ),
    ],
    model: Annotated[str, option("What to call the model.", "NAME")],
    dataset: Annotated[str, option("What to call the dataset.", "NAME")],
    split: Annotated[str, option("[default: all]", "NAME")] = "all",
    labels: Annotated[
        Path | None, option("A table of label[,id,path,group,split], or an .npy.", "FILE")
    ] = None,
    key: Annotated[str | None, option("The array or column of features.", "NAME")] = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Bring in features or predictions made elsewhere.

    A file of features holds `features`, `labels` and optionally `ids` and `groups`; the last three
    may come from --labels instead. A table of predictions has the columns `id` and `prediction`.
    """
    names: dict[str, Any] = {"model": model, "dataset": dataset, "split": split}
    if file.suffix.lower() in (".csv", ".tsv", ".txt"):
        if labels or key:
            raise OodError(f"--labels and --key go with features; {file} is read as predictions.")
        record = ood.import_predictions(file, **names, workspace=workspace)
        count = len(record.arrays["ids"])
        log.info("Imported %s predictions; `ood compare` now includes %s.", f"{count:,}", model)
        show([{**names, "samples": count, "path": str(record.path)}], as_json, lambda _: [])
    else:
        store = ood.import_features(file, **names, labels=labels, key=key, workspace=workspace)
        show([store.summary()], as_json, store_table)


def export(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="A store's id or path, then the file.", metavar="[STORE] FILE"),
    ] = None,
    out: Annotated[str | None, option("The file, as an option.", "FILE", "--out", "-o")] = None,
    model: Annotated[str | None, option("Find the store by its model.", "NAME")] = None,
    dataset: Annotated[str | None, option("Find the store by its dataset.", "NAME")] = None,
    split: Annotated[str | None, option("Find the store by its split.", "NAME")] = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace the file if it exists.")] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Write one store's features, labels, ids and groups to an .npz or .parquet file."""
    given = [*(names or ()), *([out] if out else ())]
    if len(given) not in (1, 2):
        raise OodError("Name one file, as in `ood export --model M --dataset D features.npz`.")
    name = given[0] if len(given) == 2 else None
    store = ood.open_store(name, model=model, dataset=dataset, split=split, workspace=workspace)
    path = ood.export_features(given[-1], store, overwrite=overwrite)
    log.info("Wrote %s to %s.", store.header.title, path)
    show([store.summary() | {"file": str(path)}], as_json, lambda _: [])


def rm(
    store: StoreNames = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    superseded: Annotated[bool, flag("--superseded", "Remove only older revisions.")] = False,
    revert: Annotated[bool, flag("--revert", "Keep older revisions; one becomes current.")] = False,
    results: Annotated[bool, flag("--results", "Remove their results too.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Remove several without asking.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Remove stores from the workspace, each with its older revisions."""
    options = dict(locals())
    del options["as_json"]
    from ood.store.removing import listing

    def ask(rows: list[dict[str, Any]]) -> bool:
        return typer.confirm(f"{printable(listing(rows))}\nRemove all this?", abort=True, err=True)

    if not yes and sys.stdin and sys.stdin.isatty():
        options["yes"] = ask
    rows = ood.remove_stores(**options)
    log.info("%s", f"Removed:\n{listing(rows)}" if rows else "Nothing is superseded.")
    show(rows, as_json, lambda _: [])
