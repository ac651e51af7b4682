"""Few-shot tables, accuracy against shots, and the comparison of classifiers."""

from collections.abc import Iterator

from ood.report.figures.curves import Line, curves
from ood.report.figures.grids import heat_map
from ood.report.findings import Findings
from ood.report.naming import grouped, with_commas
from ood.report.parts import Chart, Part
from ood.report.pivot import EPISODE_INTERVALS, model, pivot
from ood.report.published import SPEED
from ood.report.scores import scores
from ood.report.sections.comparisons import matrix, sheets
from ood.report.summaries import classifier_statistics
from ood.results.record import Row
from ood.results.result import set_name

_SAMPLER = ("benchmark", "ways", "episodes", "ignore_groups", "imbalance")


def episodes(findings: Findings) -> Iterator[Part]:
    for rows in grouped(findings.of("episodes"), lambda r: (set_name(r), *map(r.get, _SAMPLER))):
        first = rows[0]
        how = f"{first['ways']}-way, {first['episodes']} episodes"
        title = with_commas(first.get("benchmark"), set_name(first), how)
        title += ", groups ignored" * first["ignore_groups"]
        title += f", imbalance {first['imbalance']:g}" if "imbalance" in first else ""
        name = [*filter(None, [first.get("benchmark")]), set_name(first), f"{first['ways']}-way"]
        if len(shots := sorted({row["shots"] for row in rows})) > 1:
            yield Chart(
                ["shots", *name],
                f"{title}. Accuracy against shots; bars are 95% intervals that cover the choice of "
                "samples as well as of episodes.",
                curves,
                {
                    "lines": _lines(rows),
                    "looks": findings.looks,
                    "x": "shots",
                    "y": "accuracy (%)",
                    "ticks": {count: str(count) for count in shots},
                    "log": True,
                },
            )
        ordered = sorted(rows, key=lambda row: (row["shots"], row["queries"]))
        sheet = pivot(
            ["few-shot", *name],
            f"{title}, accuracy (%)",
            ordered,
            {"classifier": lambda row: row["probe"], "encoder": model},
            lambda row: f"{row['shots']}-shot\n{row['queries']} queries",
            [EPISODE_INTERVALS, *findings.notes(rows)],
        )
        sheet.folded = False
        yield sheet


def _lines(rows: list[Row]) -> dict[str, dict[str, Line]]:
    """Where shots were run with several numbers of queries, the curve takes the largest."""
    lines: dict[str, dict[str, Line]] = {}
    for line in grouped(rows, lambda row: (row["probe"], row["model"])):
        at = {r["shots"]: r for r in sorted(line, key=lambda r: (r["shots"], r["queries"]))}
        lines.setdefault(line[0]["probe"], {})[line[0]["model"]] = Line(
            list(at), [r["value"] for r in at.values()], [r.get("ci95_data") for r in at.values()]
        )
    return lines


def classifiers(findings: Findings) -> Iterator[Part]:
    rows = classifier_statistics(scores([r for r in findings.records if r.protocol == "episodes"]))
    for alike in grouped(rows, _table):
        kind, task, *compared = _table(alike[0])
        shown = [row for row in alike if row["metric"] != "z" and row["value"] is not None]
        if kind == "capability" and shown:
            yield Chart(
                ["classifiers", kind],
                "Capability: a classifier's mean accuracy over encoders, minus the mean of the "
                "classifiers shown. Blue is better.",
                heat_map,
                matrix(shown, "dataset", "classifier")
                | {"label": "points of accuracy", "decimals": 1, "centred": True},
            )
        elif kind == "variation" and shown:
            yield Chart(
                ["classifiers", kind],
                "How much an encoder's accuracy depends on the classifier: its standard deviation "
                f"over {', '.join(compared)}, divided by its mean.",
                heat_map,
                matrix(shown, "model_a", "dataset")
                | {"label": "coefficient of variation", "decimals": 3},
            )
        yield from sheets(["classifiers", kind, task], alike, folded=kind != "capability")


def _table(row: Row) -> tuple[str, ...]:
    """Equal for the rows of one table of `ood compare`."""
    if row["metric"] == SPEED:
        return "speed", row["dataset"]
    return "variation" if row["metric"] == "cv" else "capability", "", *row["classifiers"]
