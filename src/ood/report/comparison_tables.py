"""The rows of `ood compare`, arranged as tables."""

from collections.abc import Callable, Sequence
from typing import Any

from ood.report.differences import standings
from ood.report.naming import grouped, metric_name, setting_names, test_set_name, with_commas
from ood.report.published import SPEED
from ood.report.summaries import FULL_RESOLUTION
from ood.report.tables import Table, similarity_tables
from ood.results.record import Row
from ood.results.result import set_name

_OF_A_PAIR = {"model_a", "model_b", "value", "value_a", "value_b", "ci95", "p", "p_holm"}
_OF_A_PAIR |= {"distinct", "samples", "unshared", "repeats", "covers", "seed"}
_NO_INTERVAL = "These figures have no interval."


def comparison_tables(rows: Sequence[Row]) -> list[Table]:
    def of(*metrics: str) -> list[Row]:
        return [row for row in rows if row["metric"] in metrics]

    def by(chosen: list[Row], *keys: str) -> list[list[Row]]:
        return grouped(chosen, lambda row: repr([row.get(key) for key in keys]))

    def but(chosen: list[Row], own: set[str]) -> list[list[Row]]:
        return grouped(chosen, lambda row: repr(sorted(i for i in row.items() if i[0] not in own)))

    curve = {"model_a", "resolution", "accuracy", "value"}
    return [
        *similarity_tables(of("agreement", "kappa", "error_consistency")),
        *map(_differences, but([row for row in rows if "p_holm" in row], _OF_A_PAIR)),
        *map(
            _adjusted, by(of("adjusted_ood_difference"), "dataset", "classifier", "of", "ind_set")
        ),
        *map(_overview, by(of("overview"))),
        *map(_variation, by(of("cv"), "classifiers")),
        *map(_capability, by(of("capability", "z"), "classifiers")),
        *map(_speed, by(of(SPEED), "dataset")),
        *map(_resolution, but(of("resolution_robustness"), curve)),
        *map(_cka, by(of("cka", "cka_debiased"), "dataset", "split", "metric")),
    ]


def _differences(rows: list[Row]) -> Table:
    first, figures = rows[0], dict[str, float]()
    for row in rows:
        figures.setdefault(row["model_a"], row["value_a"])
        figures.setdefault(row["model_b"], row["value_b"])
    ranked = standings(figures, rows)
    notes = [
        f"{words}: {', '.join(names)}."
        for standing, words in (("best", "Best"), ("tied", "Cannot be told from the best"))
        if (names := [name for name, row in ranked.items() if row["standing"] == standing])
    ]
    if partial := [row for row in rows if row["unshared"]]:
        if len(rows) > 1:  # the pairs' figures are of different samples
            notes = ["No best is named, since the pairs are not all compared on every sample."]
        notes += [
            f"{row['model_a']} and {row['model_b']} are compared on the {row['samples']:,} of "
            f"{row['samples'] + row['unshared']:,} samples that they share."
            for row in partial
        ]
    notes += [f"± covers {covers}." for covers in dict.fromkeys(row["covers"] for row in rows)]
    if (family := first["family"]) > 1:
        notes.append(f"Holm's correction is over these {family} pairs; ± is for one pair alone.")
    if (repeats := max(row["repeats"] for row in rows)) > 1:
        notes.append(f"Figures are means over up to {repeats} seeds.")
    body = [
        [
            row["model_a"],
            row["model_b"],
            _number(row["value_a"]),
            _number(row["value_b"]),
            f"{row['value']:+z.2f}" + (f" ± {row['ci95']:.2f}" if row["ci95"] else ""),
            *(_p(row[key]) for key in ("p", "p_holm")),
            "untested" if row["p"] is None else "yes" if row["distinct"] else "no",
        ]
        for row in rows
    ]
    metric = first["metric"].removesuffix("_difference")
    metric = {"map": "mAP", "auroc": "AUROC"}.get(metric, metric)
    title = with_commas(*_question(first), f"paired differences in {metric} (%) ± 95% interval")
    header = ["model a", "model b", "a", "b", "a - b", "p", "Holm p", "told apart"]
    return Table(title, header, body, 2, notes)


def _adjusted(rows: list[Row]) -> Table:
    first = rows[0]
    title = with_commas(
        first["dataset"],
        first["ind_set"] and f"InD {first['ind_set']}",
        first["classifier"],
        f"adjusted OoD difference in {metric_name({'metric': first['of']})}, row over column",
    )
    table = _matrix(title, rows, lambda row: f"{row['value']:+z.2f}")
    table.notes = [
        f"Above 0, the row is the more robust. Slope {first['slope']:.2f}, from {first['models']} "
        f"models (fitted {first['fitted_slope']:.2f}, kept within 0 to 1).",
        "1.96 standard errors over the row's repeats are taken off; the choice of samples is not "
        "covered.",
    ]
    if once := list(dict.fromkeys(row["model_a"] for row in rows if row["repeats"] < 2)):
        everyone = len(once) == first["models"]
        table.notes.append(
            f"Without repeats nothing is taken off: {'all rows' if everyone else ', '.join(once)}."
        )
    return table


def overview_metrics(rows: list[Row]) -> str:
    """A sentence that names the metric of each of the overview's columns."""
    named = []
    for alike in grouped(rows, lambda row: tuple(row["metrics"])):
        metrics = " and ".join(
            "100 - " * (name == "fpr95") + metric_name({"metric": name})
            for name in alike[0]["metrics"]
        )
        columns = "; ".join(dict.fromkeys(row["dataset"] for row in alike))
        named.append(metrics if len(alike) == len(rows) else f"{metrics} ({columns})")
    return f"Shares are of {', '.join(named)}."


def _overview(rows: list[Row]) -> Table:
    def cell(row: Row) -> str:
        part = f" ({row['experiments']}/{row['of']})" if row["experiments"] < row["of"] else ""
        return _number(row["value"], 3) + part

    table = _pivot("Overview, mean share of each experiment's best score", rows, "dataset", cell)
    table.notes.insert(0, overview_metrics(rows))
    if any(row["experiments"] < row["of"] for row in rows):
        table.notes.append("(n/m): the mean is over n of the group's m experiments.")
    return table


def _variation(rows: list[Row]) -> Table:
    title = f"Coefficient of variation over {', '.join(rows[0]['classifiers'])}"
    return _pivot(title, rows, "dataset", lambda row: _number(row["value"], 4))


def _capability(rows: list[Row]) -> Table:
    lines = [
        {**one, "z": z["value"], "task": f"{one['dataset']}\n{one['models']} models"}
        for one, z in zip(rows[::2], rows[1::2], strict=True)
    ]
    title = f"Capability of {', '.join(rows[0]['classifiers'])}: points above their mean (z-score)"
    return _pivot(
        title,
        lines,
        "task",
        lambda row: f"{row['value']:+z.2f} ({_number(row['z'])})",
        "classifier",
    )


def _speed(rows: list[Row]) -> Table:
    lines = [{**row, "model_a": row["model_a"] or row["source"]} for row in rows]
    table = _pivot(
        f"{rows[0]['dataset']}, episodes per second",
        lines,
        "classifier",
        lambda row: (
            "≥ " * bool(row["timed_with"]) + f"{row['value']:,.{2 * (row['value'] < 100)}f}"
        ),
    )
    table.notes = ["Each is timed once, on the machine that ran it."]
    if any(row["timed_with"] for row in rows):
        table.notes.append(
            "≥: the time is that of several classifiers. Probe one alone for its own."
        )
    return table


def _resolution(rows: list[Row]) -> Table:
    title = with_commas(
        *_question(rows[0]), f"robustness against {FULL_RESOLUTION} px (accuracy, %)"
    )
    lines = [{**row, "size": f"{row['resolution']} px"} for row in rows]
    return _pivot(title, lines, "size", lambda row: f"{row['value']:.3f} ({row['accuracy']:.2f})")


def _cka(rows: list[Row]) -> Table:
    name = "linear CKA" if rows[0]["metric"] == "cka" else "debiased linear CKA"
    mirrored = [{**row, "model_a": row["model_b"], "model_b": row["model_a"]} for row in rows]
    table = _matrix(
        f"{set_name(rows[0])}, {name} (%)", rows + mirrored, lambda r: _number(r["value"])
    )
    least, most = (pick(row["samples"] for row in rows) for pick in (min, max))
    table.notes = [f"On {least:,}{f' to {most:,}' * (most > least)} shared samples. {_NO_INTERVAL}"]
    return table


def _question(row: Row) -> list[str | None]:
    return [row.get("benchmark"), test_set_name(row).replace("\n", " "), *setting_names(row)]


def _pivot(
    title: str, rows: list[Row], across: str, cell: Callable[[Row], str], down: str = "model_a"
) -> Table:
    cells = {(row[down], row[across]): cell(row) for row in rows}
    lines, names = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
    body = [[line, *(cells.get((line, name), "") for name in names)] for line in lines]
    return Table(title, [down.removesuffix("_a"), *names], body, 1, [_NO_INTERVAL])


def _matrix(title: str, rows: list[Row], cell: Callable[[Row], str]) -> Table:
    cells = {(row["model_a"], row["model_b"]): cell(row) for row in rows}
    models = list(dict.fromkeys(model for pair in cells for model in pair))
    body = [
        [f"{n} {a}", *("-" if a == b else cells.get((a, b), "") for b in models)]
        for n, a in enumerate(models, 1)
    ]
    return Table(title, ["", *map(str, range(1, len(models) + 1))], body)


def _number(value: Any, digits: int = 2) -> str:
    return "undefined" if value is None else f"{value:z.{digits}f}"


def _p(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
