"""Annotation files and manifests, as people save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ood.errors import OodError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines; titles and notes may stand above it


@dataclass(frozen=True)
class Row:
    """One line of a table. Cells are stripped, and found by their column's `column_key`."""

    path: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> OodError:
        return OodError(f"{self.path}, line {self.line}: {problem}")

    def get(self, column: str) -> str:
        return self.cells.get(column_key(column), "")

    def __getitem__(self, column: str) -> str:
        if not (text := self.get(column)):
            raise self.error(f"the column {column!r} is empty.")
        return text

    def number(self, column: str) -> float:
        text = self[column]
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"{column} {text!r} could be thousands or decimals; remove the comma.")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} must be a number, not {text!r}.")
        return value


def column_key(name: str) -> str:
    """`Youtube ID`, `youtube_id` and `YouTubeId` name one column."""
    return re.sub(r"[\W_]+", "", name).casefold()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise OodError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8.") from None


def read_table(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """The rows below the first line that names every `required` column."""
    lines = io.StringIO(read_text(path)).readlines()
    skipped, separator, header = _find_header(path, lines, required)
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=False)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or _is_header(cells, header):
                continue
            row = Row(path, skipped + reader.line_num, dict(zip(header, cells, strict=False)))
            if any(cells[len(header) :]):
                raise row.error(
                    f"{len(cells)} fields under a header of {len(header)}; "
                    f"put quotes around text that holds {separator!r}."
                )
            if sum(cell.count("\n") and cell.count(separator) >= len(header) - 1 for cell in cells):
                raise row.error("a quote opened above this line is not closed.")
            yield row
    except csv.Error as error:
        raise OodError(f"{path}, line {skipped + reader.line_num}: {error}.") from None


def _is_header(cells: list[str], header: list[str]) -> bool:
    return column_key(cells[0]) == header[0] and [column_key(cell) for cell in cells] == header


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    wanted = {column_key(name) for name in required}
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            header = [column_key(cell) for cell in cells]
            if wanted <= set(header):
                if twice := sorted({key for key in header if key and header.count(key) > 1}):
                    raise OodError(f"{path}, line {number}: two columns are called {twice[0]!r}.")
                return number, separator, header
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise OodError(
        f"{path} has no header line with the columns {', '.join(required)}; it begins {first!r}."
    )
