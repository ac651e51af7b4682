"""Telling unknown classes from known ones: tables, ROC curves and openness curves."""

from collections.abc import Callable, Iterator

import numpy as np

from ood.report.figures.curves import Line, curves
from ood.report.findings import Findings
from ood.report.naming import (
    class_list,
    grouped,
    metric_name,
    training_key,
    training_name,
    with_commas,
)
from ood.report.parts import Chart, Part
from ood.report.pivot import SAMPLE_INTERVAL, model, pivot
from ood.results.record import Record, Row
from ood.results.result import set_name

_MOST_POINTS = 400


def detection(findings: Findings) -> Iterator[Part]:
    for rows in grouped(findings.of("open-set"), training_key):
        first = rows[0]
        saved = findings.behind([first])[0].arrays
        names = class_list(np.unique(saved["labels"][saved["unknown"]]).tolist())
        title = with_commas(
            first.get("benchmark"),
            f"open set, {training_name(first)}",
            f"known samples of {first['known']}",
            f"{first['unknown_classes']} unknown classes of {set_name(first)} ({names})",
        )
        name = [first.get("benchmark") or first["train"], set_name(first)]
        headlines = [row for row in rows if row["headline"]]
        seed = " Curves are those of the first seed." * any(row["runs"] > 1 for row in rows)
        yield Chart(
            ["roc", *name],
            f"{title}. ROC curves for finding the unknowns; the diagonal is chance.{seed}",
            curves,
            _lines(findings, headlines, _roc)
            | {"x": "knowns rejected (%)", "y": "unknowns rejected (%)", "diagonal": True},
        )
        yield Chart(
            ["openness", *name],
            f"{title}. Macro-F1 as unknown classes join the test set.{seed}",
            curves,
            _lines(findings, headlines, _openness)
            | {"x": "openness (%)", "y": "open macro-F1 (%)"},
        )
        sheet = pivot(
            ["open-set", *name],
            f"{title} (%)",
            rows,
            {"score": lambda row: row["probe"], "encoder": model},
            lambda row: metric_name(row),
            [SAMPLE_INTERVAL, "Lower is better only for the FPR.", *findings.notes(rows)],
        )
        sheet.folded = False
        yield sheet


def _lines(findings: Findings, rows: list[Row], line: Callable[[Record], Line]) -> Row:
    lines: dict[str, dict[str, Line]] = {}
    for row in rows:
        lines.setdefault(row["probe"], {})[row["model"]] = line(findings.behind([row])[0])
    return {"lines": lines, "looks": findings.looks}


def _roc(record: Record) -> Line:
    """Equal scores move together, so a tie is a straight piece."""
    unknown = record.arrays["unknown"]
    levels = np.unique(-record.arrays["scores"], return_inverse=True)[1]
    counts = np.array([np.bincount(levels, side) for side in (~unknown, unknown)]).cumsum(axis=1)
    rates = 100 * np.pad(counts, ((0, 0), (1, 0))) / counts[:, -1:]
    along = rates.sum(axis=0)  # rises strictly; points are kept at even steps of it
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MOST_POINTS)))
    kept = np.union1d(kept, np.maximum(kept - 1, 0))
    return Line(*rates[:, kept].round(3).tolist())


def _openness(record: Record) -> Line:
    return Line(record.arrays["openness"].tolist(), record.arrays["open_f1"].tolist())
