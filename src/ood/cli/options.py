"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


WorkspaceOption = Annotated[
    Path | None, option("Stores and results. [default: $OOD_WORKSPACE or ./ood-workspace]", "DIR")
]
Json = Annotated[bool, flag("--json", "Print one JSON array on stdout, and nothing else.")]
Models = Annotated[list[str] | None, option("Only this model; repeats.", "NAME")]
Datasets = Annotated[list[str] | None, option("Only this dataset; repeats.", "NAME")]
Splits = Annotated[list[str] | None, option("Only this split; repeats.", "NAME")]
Benchmarks = Annotated[
    list[str] | None, option("A catalogue name, FILE.toml or FILE.toml:NAME; repeats.", "NAME")
]
