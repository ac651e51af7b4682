"""Tables and JSON on stdout; notes on stderr."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ood.progress import printable

if TYPE_CHECKING:
    from ood.report.tables import Table


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)  # a progress bar may have swapped it


def show(
    rows: Sequence[dict[str, Any]], as_json: bool, tables: Callable[[Any], Iterable["Table"]]
) -> None:
    if as_json:
        print(json.dumps(rows, indent=1, allow_nan=False))
    else:
        print_tables(tables(rows))


def print_tables(tables: Iterable["Table"]) -> None:
    """Cells are never cut short or wrapped: a figure must survive a narrow window or a pipe."""
    from rich.cells import cell_len

    bold, plain = ("\x1b[1m", "\x1b[0m") if sys.stdout.isatty() else ("", "")
    for place, table in enumerate(tables):
        stacks = [name.split("\n") for name in table.header]
        depth = max(map(len, stacks))
        header = list(zip(*([""] * (depth - len(stack)) + stack for stack in stacks), strict=True))
        lines = [
            [printable(cell).replace("\n", "\\n") for cell in row] for row in header + table.body
        ]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        lines.insert(depth, ["-" * width for width in widths])
        if place:
            print()
        if table.title:
            print(bold + printable(table.title) + plain)
        for row in lines:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = (
                cell + gap if column < table.text_columns else gap + cell
                for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
            )
            print("  ".join(cells).rstrip())
        for note in table.notes:
            print(printable(note))
