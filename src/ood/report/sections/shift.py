"""In distribution against out of it: overall, and class by class."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import fmean

from ood.report.figures.points import Point, class_clouds, class_drops, shift
from ood.report.findings import Findings
from ood.report.naming import (
    grouped,
    metric_name,
    test_set_name,
    training_key,
    training_name,
    unique,
    with_commas,
)
from ood.report.parts import Chart, Part
from ood.report.pivot import SAMPLE_INTERVAL, model, pivot
from ood.report.tables import drop_notes
from ood.results.record import Row
from ood.results.result import percent, set_name
from ood.workspace import many

_MOST_PERTURBED = 3  # more than these are left to the curves
_MOST_CLASSES = 60
_MOST_PANELS = 12


def experiments(findings: Findings) -> Iterator[list[Row]]:
    """The rows of each probe and training set."""
    trained = (row for row in findings.rows if row["protocol"] in ("train-test", "zero-shot"))
    for rows in grouped(trained, lambda row: (row["probe"], training_key(row))):
        if len({set_name(row) for row in rows if "perturbation" in row}) > _MOST_PERTURBED:
            rows = [row for row in rows if "perturbation" not in row]
        if rows:
            yield rows


def subject(row: Row) -> tuple[str, str]:
    return row.get("benchmark") or row["train"], row["probe"]


def described(row: Row) -> str:
    how = f"{row['probe']} {training_name(row)}"
    zero_shot = f"zero-shot with {row['text_encoder']}" if "text_encoder" in row else ""
    return with_commas(row.get("benchmark"), zero_shot, how)


def pairs(rows: list[Row]) -> list[list[tuple[Row, Row]]]:
    """For each InD set and OoD set, the OoD rows with the InD rows that they go with."""
    inside = {(run, r["metric"], r.get("class")): r for r in rows for run in r["results"]}
    matched = (row for row in rows if row.get("drop") is not None)
    return [
        [
            (inside[r["ind_results"][0], r["metric"], r.get("class")] | {"value": r["ind"]}, r)
            for r in one
        ]
        for one in grouped(matched, lambda row: (row["ind_set"], set_name(row)))
    ]


def _panel(row: Row) -> str:
    how = row.get("benchmark") or training_name(row), row.get("text_encoder")
    sets = f"{row['ind_set']} → {set_name(row)}"
    return f"{with_commas(*how)}\n{sets}\n{row['probe']}, {metric_name(row)}"


def overall(findings: Findings) -> Iterator[Part]:
    points: dict[str, dict[str, Point]] = {}
    sheets = []
    for rows in experiments(findings):
        whole = [row for row in rows if "class" not in row]
        headlines = [row for row in whole if row["headline"]]
        drops = [
            outside
            | {"metric": "drop", "value": outside["drop"]}
            | {"ci95": None, "sd": None, "standing": None, "drop_of": outside["metric"]}
            for one in pairs(headlines)
            for _, outside in one
        ]
        first = whole[0]
        title = described(first)
        notes = [SAMPLE_INTERVAL, *findings.notes(whole), *drop_notes(whole)]
        main = [row for one in grouped(headlines + drops, test_set_name) for row in one]
        sets = unique(str(row["ind_set"]) for row in drops)
        more = [f"A drop is InD ({' or '.join(sets)}) minus OoD."] * bool(drops) + _costs(headlines)
        column = partial(
            _column, name_ind=len(unique(set_name(r) for r in whole if r["role"] == "ind")) > 1
        )
        name = ["shift", *subject(first)]
        sheets.append(pivot(name, f"{title} (%)", main, {"encoder": model}, column, notes + more))
        if others := [row for row in whole if not row["headline"]]:
            title += ", other metrics (%)"
            sheets.append(
                pivot([*name, "other"], title, others, {"encoder": model}, _column, notes)
            )
            sheets[-1].folded = True
        for one in pairs(headlines):
            panel = _panel(one[0][1])
            panel += f" ({len(points) + 1})" * (panel in points)
            points[panel] = {
                b["model"]: Point(a["value"], b["value"], a["ci95"], b["ci95"]) for a, b in one
            }
    for start in range(0, len(points), _MOST_PANELS):
        some = dict(list(points.items())[start : start + _MOST_PANELS])
        yield Chart(
            ["ind-against-ood"],
            "InD against OoD, with 95% intervals over test samples. Distance below the dotted "
            "diagonal is the drop. With three or more encoders a line is fitted, and one above it "
            "holds up better than its InD figure predicts.",
            shift,
            {"points": some, "looks": findings.looks, "x": "InD (%)", "y": "OoD (%)"},
        )
    yield from sheets


def _costs(rows: list[Row]) -> list[str]:
    held_out = (row for row in rows if row.get("select") == "holdout")
    chosen = unique(f"{r['model']} {'/'.join(f'{c:g}' for c in many(r['C']))}" for r in held_out)
    return [f"C, chosen on held-out training groups: {', '.join(chosen)}."] * bool(chosen)


def _column(row: Row, name_ind: bool = False) -> str:
    source = f" from {row['ind_set']}" if name_ind and row["metric"] == "drop" else ""
    return f"{test_set_name(row).replace(chr(10), ': ', 1)}\n{metric_name(row)}{source}"


def by_class(findings: Findings) -> Iterator[Part]:
    for rows in experiments(findings):
        for matched in pairs([row for row in rows if "class" in row]):
            first = matched[0][1]
            name = [*subject(first), set_name(first)]
            title = f"{described(first)}, {set_name(matched[0][0])} against {set_name(first)}"
            encoders = defaultdict(list)
            for inside, outside in matched:
                encoders[outside["model"]].append((inside["value"], outside["value"]))
            yield Chart(
                ["classes", *name],
                f"{title}. Each point is a class; those below the diagonal lose accuracy.",
                class_clouds,
                {"classes": dict(encoders), "looks": findings.looks},
            )
            yield _drops(["class-drops", *name], title, matched, len(encoders))
            both = [pair[side] for pair in matched for side in (0, 1)]
            sheet = pivot(
                ["classes", *name],
                f"{title}, accuracy by class (%)",
                both,
                {"class": lambda row: row["class"]},
                lambda row: f"{row['model']}\n{test_set_name(row).split()[0]}",
                ["The CSV file has each figure's interval and number of samples."],
                lambda row: percent(row["value"]),
            )
            sheet.folded = True
            yield sheet


def _drops(name: list[str], title: str, matched: list[tuple[Row, Row]], encoders: int) -> Chart:
    means = {
        label: [
            fmean(p[side]["value"] for p in matched if p[1]["class"] == label) for side in (0, 1)
        ]
        for label in unique(outside["class"] for _, outside in matched)
    }
    names = sorted(means, key=lambda label: means[label][1] - means[label][0])
    caption = f"{title}. Classes by their drop" + f", as means of {encoders} encoders" * (
        encoders > 1
    )
    if len(names) > _MOST_CLASSES:
        half = _MOST_CLASSES // 2
        caption += f": the {half} largest and the {half} smallest of {len(names)}"
        names = names[:half] + names[-half:]
    inside, outside = zip(*(means[label] for label in names), strict=True)
    data = {"names": names, "inside": inside, "outside": outside}
    return Chart(name, f"{caption}.", class_drops, data)
