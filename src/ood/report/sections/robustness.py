"""Accuracy against the severity of a perturbation, and against resolution."""

from collections.abc import Iterator

from ood.report.figures.curves import Line, curves
from ood.report.findings import Findings
from ood.report.naming import grouped, metric_name, with_commas
from ood.report.parts import Chart, Part
from ood.report.pivot import EPISODE_INTERVALS, SAMPLE_INTERVAL, model, pivot
from ood.report.sections.comparisons import sheets
from ood.report.summaries import resolution_robustness
from ood.results.record import Row
from ood.results.result import set_name

_SETTINGS = (
    *("protocol", "benchmark", "train", "classifier", "probe", "metric", "restarts"),
    *("ways", "shots", "queries", "episodes", "ignore_groups", "imbalance"),
)


def perturbations(findings: Findings) -> Iterator[Part]:
    headlines = (row for row in findings.rows if row["headline"])
    for rows in grouped(headlines, _curve):
        clean = [row | {"level": 0} for row in rows if "perturbation" not in row]
        levels = [_levelled(row) for row in rows if "perturbation" in row]
        levels.sort(key=lambda row: (row["kind"], row["level"]))
        if severities := [row for row in levels if row["kind"] != "resolution"]:
            kinds = grouped(severities, lambda row: row["kind"])
            both = [row | {"kind": kind[0]["kind"]} for kind in kinds for row in (*clean, *kind)]
            yield from _parts(findings, both, "severity", {0: "clean"})
        if sizes := [row for row in levels if row["kind"] == "resolution"]:
            yield from _parts(findings, sizes, "resolution", {})
    for rows in grouped(resolution_robustness(findings.records), _curve):
        yield from sheets(["resolution-robustness", _clean_set(rows[0])], rows)


def _curve(row: Row) -> str:
    return str([_clean_set(row), *map(row.get, _SETTINGS)])


def _clean_set(row: Row) -> str:
    return set_name(row | {"perturbation": None})


def _levelled(row: Row) -> Row:
    kind, _, level = row["perturbation"].partition(":")
    return row | {"kind": kind, "level": int(level)}


def _parts(findings: Findings, rows: list[Row], x: str, ticks: dict[int, str]) -> Iterator[Part]:
    first, pixels = rows[0], x == "resolution"
    shots = f"{first['ways']}-way {first['shots']}-shot" if "shots" in first else ""
    words = [*filter(None, [first.get("benchmark"), _clean_set(first), first["probe"], shots])]
    title = with_commas(*words, f"trained on {first['train']}" if "train" in first else "")
    y = f"{metric_name(first) if 'train' in first else first['metric']} (%)"
    ticks = {n: ticks.get(n, str(n)) for n in sorted({row["level"] for row in rows})}
    covers = "episodes and samples" if shots else "test samples"
    lines: dict[str, dict[str, Line]] = {}
    for line in grouped(rows, lambda row: (row["kind"], row["model"])):
        panel = lines.setdefault("" if pixels else line[0]["kind"].replace("_", " "), {})
        panel[line[0]["model"]] = Line(
            [row["level"] for row in line],
            [row["value"] for row in line],
            [row.get("ci95_data" if shots else "ci95") for row in line],
        )
    if len(ticks) > 1:
        axis = "short side (pixels)" if pixels else x
        yield Chart(
            [x, *words],
            f"{title}. Bars are 95% intervals over {covers}.",
            curves,
            {"lines": lines, "looks": findings.looks, "x": axis, "y": y, "ticks": ticks},
        )
    kind = {} if pixels else {"perturbation": lambda row: row["kind"].replace("_", " ")}
    yield pivot(
        [x, *words],
        f"{title}, {y} by {x}",
        rows,
        kind | {"encoder": model},
        lambda row: f"{'pixels' if pixels else x}\n{ticks[row['level']]}",
        [EPISODE_INTERVALS if shots else SAMPLE_INTERVAL, *findings.notes(rows)],
    )
