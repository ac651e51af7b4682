"""`ood report` and `ood plot`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import ood
from ood.cli.options import Benchmarks, Datasets, Json, Models, WorkspaceOption, option
from ood.progress import printable


def report(
    out: Annotated[Path, option("The report's folder. [default: ./report]", "DIR")] = Path(
        "report"
    ),
    model: Models = None,
    dataset: Datasets = None,
    benchmark: Benchmarks = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Write saved results as one HTML page, with figures and tables for a paper.

    Each figure also comes as PDF and PNG, and each table as CSV, Markdown and LaTeX.
    """
    options = dict(locals())
    del options["as_json"]
    _print_path(ood.write_report(**options), as_json)


def plot(
    ids: Annotated[
        list[str] | None,
        typer.Argument(help="One or two stores' ids or paths.", metavar="[STORE]..."),
    ] = None,
    model: Annotated[str | None, option("The encoder.", "NAME")] = None,
    dataset: Annotated[list[str] | None, option("Once, or twice.", "NAME[:SPLIT]")] = None,
    split: Annotated[list[str] | None, option("Once, or twice.", "NAME")] = None,
    store: Annotated[list[str] | None, option("The same as STORE.", "ID")] = None,
    label: Annotated[str | None, option("The label column. [default: the first]", "NAME")] = None,
    out: Annotated[
        Path | None, option("A .png, .pdf or .svg. [default: tsne--MODEL--DATASET.png]", "FILE")
    ] = None,
    samples: Annotated[int, option("The most to draw. [default: 2000]", "N")] = 2000,
    perplexity: Annotated[float, option("[default: 30]", "X")] = 30,
    seed: Annotated[int, option("[default: 10]", "N")] = 10,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Draw a t-SNE of one store by class, or of two stores by domain."""
    options = dict(locals())
    del options["as_json"], options["ids"], options["store"]
    _print_path(ood.plot([*(ids or ()), *(store or ())], **options), as_json)


def _print_path(path: Path, as_json: bool) -> None:
    print(json.dumps([{"path": str(path)}]) if as_json else printable(str(path)))
