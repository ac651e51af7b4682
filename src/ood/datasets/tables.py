"""Annotation files and manifests, as people save them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from ood.datasets.tree import SUFFIXES
from ood.errors import OodError, some
from ood.workspace import many

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines; titles and notes may stand above it
_LISTED = re.compile(
    rf"""["']?(.+?\.(?:{"|".join(SUFFIXES)}))["']?(?:[\s{_SEPARATORS}]+(.*))?""", re.IGNORECASE
)
PARQUET = (".parquet", ".pq")

Column = str | tuple[str, ...]  # a name, or the names that a column may go by


@dataclass(frozen=True)
class Row:
    """One line of a table. Cells are stripped, and found by their column's `column_key`."""

    path: Path
    line: int
    cells: dict[str, str]
    titles: Sequence[str] = ()  # the header as it is written

    @property
    def place(self) -> str:
        return f"{'row' if self.path.suffix.lower() in PARQUET else 'line'} {self.line}"

    def error(self, problem: str) -> OodError:
        return OodError(f"{self.path}, {self.place}: {problem}")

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

    def seconds(self, column: str) -> float:
        """A time, as a number of seconds or as `[H:]MM:SS[.fraction]`."""
        if clock := re.fullmatch(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)", self[column]):
            minutes = 60 * int(clock[1] or 0) + int(clock[2])
            return round(60 * minutes + float(clock[3].replace(",", ".")), 9)
        if (value := self.number(column)) < 0:
            raise self.error(f"{column} is a time in seconds and cannot be {self[column]}.")
        return value


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """`Youtube ID`, `youtube_id` and `YouTubeId` name one column."""
    return re.sub(r"[\W_]+", "", name).casefold()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise OodError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8.") from None
    except OSError as error:
        raise OodError(f"{path} cannot be read: {error.strerror}.") from None


def read_list(path: Path) -> Iterator[Row]:
    """A list without a header: on each line a media `file`, and perhaps a `value` after it."""
    begun = False
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (line := line.strip(f" {_SEPARATORS}\xa0\ufeff")) or line.strip('"') == "":
            continue
        if match := _LISTED.fullmatch(line):
            begun = True
            value = re.split(f"[{_SEPARATORS}]", match[2] or "")[0].strip("\"' ")
            yield Row(path, number, {"file": match[1].strip().replace("\\", "/"), "value": value})
        elif begun:
            raise Row(path, number, {}).error(f"expected a file's name, not {line[:80]!r}.")
    if not begun:
        raise OodError(f"{path} lists no image or video files.")


def read_table(path: Path, required: Sequence[Column]) -> Iterator[Row]:
    """The rows below the first line that names every `required` column; or a Parquet file's."""
    if path.suffix.lower() in PARQUET:
        yield from _read_parquet(path, required)
        return
    lines = io.StringIO(read_text(path)).readlines()
    skipped, separator, titles = _find_header(path, lines, required)
    header = _keys(path, titles)
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=False)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or _is_header(cells, header):
                continue
            row = Row(
                path, skipped + reader.line_num, dict(zip(header, cells, strict=False)), titles
            )
            if any(cells[len(header) :]):
                raise row.error(
                    f"{len(cells)} fields under a header of {len(header)}; "
                    f"put quotes around text that holds {separator!r}."
                )
            if any("\n" in cell and cell.count(separator) >= len(header) - 1 for cell in cells):
                raise row.error("a quote opened above this line is not closed.")
            yield row
    except csv.Error as error:
        raise OodError(f"{path}, line {skipped + reader.line_num}: {error}.") from None


def _is_header(cells: list[str], header: list[str]) -> bool:
    return column_key(cells[0]) == header[0] and [column_key(cell) for cell in cells] == header


def _find_header(
    path: Path, lines: list[str], required: Sequence[Column]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            if _has_columns(cells, required):
                return number, separator, [cell.strip() for cell in cells]
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise OodError(
        f"{path} has no header line with the columns {_named(required)}; it begins {first!r}."
    )


def _has_columns(titles: Sequence[str], required: Sequence[Column]) -> bool:
    keys = set(map(column_key, titles))
    return not any(keys.isdisjoint(map(column_key, many(column))) for column in required)


def _named(required: Sequence[Column]) -> str:
    return ", ".join(many(column)[0] for column in required)


def _keys(path: Path, titles: Sequence[str]) -> list[str]:
    keys = [column_key(title) for title in titles]
    if twice := sorted({key for key in keys if key and keys.count(key) > 1}):
        raise OodError(f"{path}: two columns are called {twice[0]!r}.")
    return keys


def _read_parquet(path: Path, required: Sequence[Column]) -> Iterator[Row]:
    import polars as pl

    try:
        frame = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise OodError(f"{path} cannot be read as Parquet: {error}") from None
    titles = frame.columns
    if not _has_columns(titles, required):
        raise OodError(f"{path} needs the columns {_named(required)}; it has {some(titles)}.")
    keys = _keys(path, titles)
    # By way of text, a float32 0.1 stays 0.1.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    for number, values in enumerate(frame.iter_rows(), 1):
        if any(cells := [_as_cell(value) for value in values]):
            yield Row(path, number, dict(zip(keys, cells, strict=True)), titles)


def _as_cell(value: Any) -> str:
    """A Parquet value as a CSV file would hold it."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, list):
        return json.dumps([_as_cell(item) for item in value], ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes | dict):  # embedded media, which no reader takes
        return f"<{type(value).__name__}>"
    return "" if value is None or value != value else str(value).strip()
