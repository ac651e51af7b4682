"""Findings, arranged with the best of each contest marked."""

from collections.abc import Callable, Sequence

from ood.report.differences import STANDING
from ood.report.naming import unique
from ood.report.parts import Sheet
from ood.report.tables import Table
from ood.results.record import Row

SAMPLE_INTERVAL = (
    "± is half a 95% interval that covers the choice of test samples, by whole groups; "
    "it does not cover the choice of training samples."
)
EPISODE_INTERVALS = (
    "± is half the customary 95% interval, which covers only the draw of episodes; "
    "(±) covers the choice of samples too."
)
_FIRST = (
    "model",
    "probe",
    "dataset",
    "split",
    "metric",
    "class",
    "value",
    "ci95",
    "ci95_data",
    "sd",
)
_MOST_LINES_UNFOLDED = 40


def pivot(
    name: Sequence[str],
    title: str,
    rows: Sequence[Row],
    lines: dict[str, Callable[[Row], str]],
    column: Callable[[Row], str],
    notes: Sequence[str] = (),
    cell: Callable[[Row], str] | None = None,
) -> Sheet:
    """`lines` gives the leading columns of text, and `column` the heading above a row's figure.

    Two rows that want one cell get a line each, so none is hidden.
    """
    columns = unique(map(column, rows))
    uneven = len({row["runs"] for row in rows} - {1}) > 1
    grid: dict[tuple[tuple[str, ...], int], dict[str, Row]] = {}
    for row in rows:
        start, repeat = tuple(text(row) for text in lines.values()), 0
        while column(row) in grid.setdefault((start, repeat), {}):
            repeat += 1
        grid[start, repeat][column(row)] = row
    body: list[list[str]] = []
    marks = {}
    for (start, _), found in grid.items():
        texts = list(start)
        for one in map(found.get, columns):
            if one and not cell and one.get("standing") in ("best", "tied"):
                marks[len(body), len(texts)] = one["standing"]
            texts.append("" if one is None else cell(one) if cell else _figure(one, uneven))
        body.append(texts)
    notes = [*notes, *([] if cell else _seed_notes(rows, uneven))]
    if marks:
        notes += ["Bold is the best, and italics cannot be told from it.", STANDING]
    if untested := unique(
        row["model"] for row in rows if row["standing"] == "untested" and not cell
    ):
        notes.append(f"Unmarked in places only for lack of a paired test: {', '.join(untested)}.")
    table = Table(title, [*lines, *columns], body, len(lines), unique(notes))
    tidy = [{key: row[key] for key in _FIRST if key in row} | row for row in rows]
    return Sheet(name, table, tidy, marks, folded=len(body) > _MOST_LINES_UNFOLDED)


def model(row: Row) -> str:
    return row["model"]


def _figure(row: Row, count_seeds: bool) -> str:
    if row["value"] is None:
        return "undefined"
    text = f"{row['value']:z.2f}"
    text += f" ± {row['ci95']:.2f}" if row["ci95"] is not None else ""
    text += f" (± {row['ci95_data']:.2f})" if row.get("ci95_data") is not None else ""
    if row.get("sd") is not None:
        text += f" sd {row['sd']:.2f}" + f", n={row['runs']}" * count_seeds
    return text


def _seed_notes(rows: Sequence[Row], uneven: bool) -> list[str]:
    repeated = [row["runs"] for row in rows if row["runs"] > 1]
    if not repeated:
        return []
    return [
        f"A figure with sd is the mean over {'n' if uneven else repeated[0]} seeds, and sd is "
        "their standard deviation; its interval is that of a single run."
    ]
