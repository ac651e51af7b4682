"""Encoders against each other: the overview, decision similarity and CKA."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ood.report.comparison_tables import comparison_tables, overview_metrics
from ood.report.figures.grids import heat_map
from ood.report.findings import Findings
from ood.report.naming import grouped, test_set_name, unique, with_commas
from ood.report.parts import Chart, Part, Sheet
from ood.report.scores import scores
from ood.report.sections.shift import described, experiments, subject
from ood.report.similarity import similarities
from ood.report.summaries import adjusted, overview
from ood.report.tables import Table, similarity_tables
from ood.results.record import Row
from ood.results.result import set_name


def sheets(
    name: Sequence[str],
    rows: list[Row],
    tables: Callable[[list[Row]], list[Table]] = comparison_tables,
    folded: bool = False,
) -> list[Sheet]:
    """The tables that `ood compare` prints."""
    return [Sheet(name, table, rows, folded=folded) for table in tables(rows)] if rows else []


def matrix(rows: list[Row], down: str, across: str) -> dict[str, Any]:
    lines, columns = (unique(row[key] for row in rows) for key in (down, across))
    values = {(row[down], row[across]): row["value"] for row in rows}
    cells = [[values.get((line, column)) for column in columns] for line in lines]
    return {"matrices": {"": cells}, "rows": lines, "columns": columns}


def summary(findings: Findings) -> Iterator[Part]:
    rows = [row for row in overview(scores(findings.records)) if row["value"] is not None]
    if len({row["model_a"] for row in rows}) > 1:
        yield Chart(
            ["overview"],
            "Each score, InD ones aside, divided by the best of its experiment and averaged within "
            "a kind of shift, a benchmark or a dataset. 1 means best in every experiment. "
            + overview_metrics(rows),
            heat_map,
            matrix(rows, "model_a", "dataset") | {"label": "share of the best", "decimals": 2},
        )
        yield from sheets(["overview"], rows)
    found = scores(findings.behind(row for rows in experiments(findings) for row in rows))
    for rows in grouped(
        adjusted(found), lambda row: (row["dataset"], row["classifier"], row["ind_set"])
    ):
        yield from sheets(
            ["adjusted", rows[0]["dataset"], rows[0]["classifier"]], rows, folded=True
        )


def similarity(findings: Findings) -> Iterator[Part]:
    imported = [record for record in findings.records if record.protocol == "imported"]
    for rows in experiments(findings):
        records = findings.behind(rows)
        seeds = Counter(record.settings.get("seed") for record in records)
        seed = seeds.most_common(1)[0][0]
        records = [record for record in records if record.settings.get("seed") == seed]
        alike = [row for row in similarities(records + imported) if "train" in row]
        title = with_commas(described(rows[0]), f"seed {seed}" * (len(seeds) > 1))
        for measure in grouped(alike, lambda row: row["metric"]):
            name, shown = (
                [measure[0]["metric"], *subject(rows[0])],
                measure[0]["metric"] == "agreement",
            )
            if shown:
                caption = f"{title}. The share of test samples on which two encoders decide alike."
                yield Chart(name, caption, heat_map, _triangles(measure, "agreement (%)", 0))
            yield from sheets(name, measure, similarity_tables, folded=True)


def representations(findings: Findings) -> Iterator[Part]:
    rows = [row for record in findings.records if record.protocol == "cka" for row in record.rows]
    for alike in grouped(rows, set_name):
        name = ["cka", set_name(alike[0])]
        if linear := [row for row in alike if row["metric"] == "cka" and row["value"] is not None]:
            caption = f"Linear CKA between the encoders' features of {name[1]}."
            yield Chart(name, caption, heat_map, _triangles(linear, "CKA (%)", 0))
        for measure in grouped(alike, lambda row: row["metric"]):
            yield from sheets([measure[0]["metric"], name[1]], measure, folded=True)


def _triangles(rows: list[Row], label: str, decimals: int) -> dict[str, Any]:
    """For each test set, the lower half of a symmetric matrix of encoders."""
    models = unique(row[key] for row in rows for key in ("model_a", "model_b"))
    matrices = {}
    for block in grouped(rows, test_set_name):
        values = {frozenset((row["model_a"], row["model_b"])): row["value"] for row in block}
        matrices[test_set_name(block[0])] = [
            [values.get(frozenset((a, b))) if n <= m else None for n, b in enumerate(models[:-1])]
            for m, a in enumerate(models[1:])
        ]
    names = {"rows": models[1:], "columns": models[:-1]}
    return {"matrices": matrices, **names, "label": label, "decimals": decimals}
