"""`ood catalog`."""

from collections import defaultdict
from textwrap import wrap
from typing import Annotated, Any

import typer

from ood.cli.options import Json
from ood.cli.output import show
from ood.workspace import many


def catalog(
    name: Annotated[
        str | None, typer.Argument(help="One entry to show in full, or a benchmark file to check.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the datasets, benchmarks and models known by name."""
    from ood.datasets.catalog.listing import catalog_rows
    from ood.report.tables import Table

    def tables(rows: list[dict[str, Any]]) -> list[Table]:
        if name:
            return [Table("", [row["kind"], row["name"]], _details(row), 2) for row in rows]
        kinds = defaultdict(list)
        for row in rows:
            kinds[row["kind"]].append([row["name"], row["summary"]])
        return [Table("", [kind, ""], body, 2) for kind, body in kinds.items()]

    show(catalog_rows(name), as_json, tables)


def _details(row: dict[str, Any]) -> list[list[str]]:
    return [
        ["" if number else key.replace("_", " "), line]
        for key, value in row.items()
        if value and key not in ("kind", "name", "summary")
        for item in many(value)
        for number, line in enumerate(
            wrap(str(item), 84, break_long_words=False, break_on_hyphens=False)
        )
    ]
