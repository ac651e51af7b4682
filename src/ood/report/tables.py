"""Rows of figures, arranged as tables of plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from textwrap import wrap
from typing import Any

from ood.report.naming import (
    ROLES,
    classifier_name,
    grouped,
    metric_name,
    setting_names,
    test_set_name,
    training_key,
    training_name,
    unique,
    with_commas,
)
from ood.results.record import Row
from ood.results.result import fit_key, percent, set_name

_EPISODES = ("benchmark", "ways", "episodes", "seed", "ignore_groups", "imbalance")


@dataclass
class Table:
    title: str
    header: list[str]
    body: list[list[str]]
    text_columns: int = 1  # those after them hold figures
    notes: list[str] = field(default_factory=list)


def probe_tables(rows: Sequence[Row]) -> list[Table]:
    episodes = grouped(
        (r for r in rows if "episodes" in r), lambda r: (set_name(r), *map(r.get, _EPISODES))
    )
    trained = grouped((r for r in rows if "train" in r), training_key)
    clustered = grouped(
        (r for r in rows if "clusters" in r), lambda r: (set_name(r), r.get("benchmark"))
    )
    tables = [*map(_episodes, episodes), *map(_clusters, clustered)]
    return tables + [(_open_set if "known" in group[0] else _shift)(group) for group in trained]


def similarity_tables(rows: Sequence[Row]) -> list[Table]:
    """For each probe and measure a matrix of encoders, with one block for each test set."""
    own = (
        "model_a",
        "model_b",
        "dataset",
        "split",
        "value",
        "samples",
        "role",
        "where",
        "part",
        "perturbation",
    )

    def question(row: Row) -> Any:
        asked = sorted((key, str(value)) for key, value in row.items() if key not in own)
        return (*asked, None if "train" in row else set_name(row))

    tables = []
    for group in grouped(rows, question):
        models = list(dict.fromkeys(row[key] for row in group for key in ("model_a", "model_b")))
        header, body = [""], [[f"{n} {model}"] for n, model in enumerate(models, 1)]
        sets = grouped(group, test_set_name)
        for block in sets:
            values = {frozenset((r["model_a"], r["model_b"])): percent(r["value"]) for r in block}
            for n, other in enumerate(models, 1):
                header.append(f"{test_set_name(block[0]) if n == 1 else ''}\n{n}")
                for line, model in zip(body, models, strict=True):
                    line.append(
                        "-" if model == other else values.get(frozenset((model, other)), "")
                    )
        first = group[0]
        title = with_commas(
            first.get("benchmark"),
            f"{metric_name(first)} (%)",
            *setting_names(first),
            f"seed {first['seed']}" if "seed" in first else None,
        )
        tables.append(Table(title, header, body))
    return tables


def _episodes(rows: list[Row]) -> Table:
    first = rows[0]
    shots = {row["shots"]: row for row in rows}
    header = [
        "model",
        "classifier",
        *(f"{n}-shot\n{row['queries']} queries" for n, row in shots.items()),
    ]
    body = []
    for line in grouped(rows, lambda row: (row["store"], row["classifier"])):
        cells = {row["shots"]: row for row in line}
        body.append(
            [
                _model(line[0]),
                classifier_name(line[0]),
                *(_episode_cell(cells[n], shots[n]) if n in cells else "" for n in shots),
            ]
        )
    notes = [
        f"{row['shots']}-shot: {row['classes']} classes take part; too small, left out: "
        f"{', '.join(row['left_out'])}."
        for row in rows
        if row["left_out"]
    ]
    notes += [
        f"{row['shots']}-shot: {row['redrawn']} episodes drew other classes, since the first ones "
        "shared too many groups."
        for row in rows
        if row["redrawn"]
    ]
    if "imbalance" in first:
        notes.append(f"Queries per class are averages: Dirichlet({first['imbalance']:g}) shares.")
    notes += [
        f"{row['shots']}-shot: in {row['capped']} episodes a class was too small for its share."
        for row in rows
        if row.get("capped")
    ]
    if any(row.get("ci95_data") is not None for row in rows):
        notes.append("± covers the draw of episodes, and (±) the choice of samples too.")
    notes += [
        f"{row['copies']:,} samples are copies of others or overlap them, so one can be in an "
        "episode's support and its twin among the queries. Remove them, or give twins one group."
        for row in rows
        if row.get("copies")
    ]
    notes += ["Groups are ignored, so support and queries may share one."] * first["ignore_groups"]
    how = f"{first['ways']}-way, {first['episodes']} episodes, seed {first['seed']}"
    title = with_commas(
        first.get("benchmark"), set_name(first), f"accuracy (%) ± 95% interval, {how}"
    )
    return Table(title, header, body, 2, unique(notes + _coverage(rows)))


def _episode_cell(row: Row, column: Row) -> str:
    wider = "" if row.get("ci95_data") is None else f" (± {row['ci95_data']:.2f})"
    queries = "" if row["queries"] == column["queries"] else f" ({row['queries']} queries)"
    return _figure(row) + wider + queries


def _clusters(rows: list[Row]) -> Table:
    first, lines = rows[0], grouped(rows, lambda row: row["store"])
    header = [
        "model",
        "clusters",
        *("accuracy" if r["metric"] == "accuracy" else metric_name(r) for r in lines[0]),
    ]
    body = [[_model(line[0]), str(line[0]["clusters"]), *map(_figure, line)] for line in lines]
    how = f"k-means (%) ± 95% interval, {first['restarts']} restarts, seed {first['seed']}"
    return Table(
        with_commas(first.get("benchmark"), set_name(first), how), header, body, 1, _coverage(rows)
    )


def _shift(rows: list[Row]) -> Table:
    """InD, OoD and the drop side by side; or one under the other, where there are many sets."""
    first, sets = rows[0], {test_set_name(row): row["role"] for row in rows}
    drops = [name for name, role in sets.items() if role == "ood" and "ind" in sets.values()]
    wide = len(sets) <= 3
    header = ["model", "classifier", "metric"]
    for name in sets if wide else ():
        header += [name, *["drop"] * (name in drops)]
    header += [] if wide else ["test set", "value", "drop"]
    body = []
    for line in grouped(rows, fit_key):
        start = [_model(line[0], "train_variant"), classifier_name(*line), metric_name(line[0])]
        cells = {test_set_name(row): row for row in line}
        if not wide:
            body += [
                [*start, name.replace("\n", " "), _figure(r), _drop(r)] for name, r in cells.items()
            ]
            continue
        for name in sets:
            start += [_figure(cells[name]) if name in cells else ""]
            start += [_drop(cells.get(name, {}))] * (name in drops)
        body.append(start)
    whole = [row for row in rows if "class" not in row]
    notes = [
        f"{ROLES[r['role']]} {set_name(r)}: {r['samples']:,} samples, {r['candidates']} "
        f"{'seen' if r['role'] == 'ind' else 'unseen'} classes, "
        f"chance {100 / r['candidates']:.1f}%."
        for r in whole
        if "candidates" in r
    ]
    if [*sets.values()].count("ind") > 1:
        notes += [f"Drops are from {row['ind_set']}." for row in whole if "drop" in row]
    notes = _training_notes(whole, notes + drop_notes(whole))
    return Table(_trained_title(first), header, body, 3 if wide else 4, notes)


def drop_notes(rows: Iterable[Row]) -> list[str]:
    """Zero-shot sets differ in their classes by design."""
    return unique(
        f"{set_name(row)} does not have the same classes as {row['ind_set']}, so its drop is "
        "not due to the shift alone."
        for row in rows
        if row.get("other_classes") and "candidates" not in row
    )


def _open_set(rows: list[Row]) -> Table:
    first = rows[0]
    lines = grouped(
        rows, lambda r: (r["train_store"], r["store"], classifier_name(r), r.get("seed"))
    )
    header = ["model", "score", *("\n".join(wrap(metric_name(row), 13)) for row in lines[0])]
    body = [
        [_model(line[0], "train_variant"), classifier_name(*line), *map(_figure, line)]
        for line in lines
    ]
    notes = [
        f"{r['known_samples']:,} known samples of {r['known'].removesuffix(':all')}; "
        f"{r['unknown_samples']:,} unknown of {set_name(r)}, in {r['unknown_classes']} classes; "
        f"openness {r['openness']:.1f}%."
        for r in rows
    ]
    notes += [
        f"{r['known']}: {r['known_coverage']:.1f}% coverage."
        for r in rows
        if r["known_coverage"] < 100
    ]
    notes += [
        f"{_model(r, 'train_variant')}, {classifier_name(r)}: the threshold, meant to reject 5% of "
        f"known samples, rejects {r['known_rejected']:.0f}%."
        for r in rows
        if r.get("known_rejected", 0) > 20
    ]
    notes.append('Unknown samples are the positives. Sarkar et al. call balanced accuracy "AUC".')
    return Table(_trained_title(first), header, body, 2, _training_notes(rows, notes))


def _trained_title(row: Row) -> str:
    how = (row.get("benchmark"), row.get("protocol"), training_name(row))
    return with_commas(*how, row.get("text_encoder"), "% ± 95% interval")


def _training_notes(rows: list[Row], notes: list[str]) -> list[str]:
    notes = notes + _coverage(rows)
    for row in rows:
        if row["train_coverage"] < 100:
            notes.append(
                f"{row['train']}: trained on {row['train_samples']:,} samples, "
                f"{row['train_coverage']:.1f}% coverage."
            )
        if row["duplicates"]:
            notes.append(f"{row['duplicates']:,} copies of test samples were left out of training.")
        if shared := row.get("shared_groups"):
            notes.append(
                f"{shared:,} groups of {row['train']} have the names of test groups. If they are "
                "the same, this is a leak."
            )
        if row.get("select") == "test":
            notes.append("C was chosen on each test set, which flatters its figures.")
    return unique(notes)


def _coverage(rows: Iterable[Row]) -> list[str]:
    notes = []
    for row in rows:
        gaps = {"absent": row["absent"], "unreadable": row["skipped"], "left out": row["excluded"]}
        if any(gaps.values()):
            counts = ", ".join(f"{count:,} {name}" for name, count in gaps.items() if count)
            shared = " Only samples that all stores share are used." if row.get("unshared") else ""
            notes.append(
                f"{set_name(row)}: {row['samples']:,} samples, "
                f"{row['coverage']:.1f}% coverage ({counts}).{shared}"
            )
    return unique(notes)


def _model(row: Row, key: str = "variant") -> str:
    note = " ".join(word for word in row[key].split() if not word.startswith("perturb="))
    return (
        f"{row['model']} ({note})"
        if note and (note, key) != ("augmented", "train_variant")
        else row["model"]
    )


def _figure(row: Row) -> str:
    return percent(row["value"], row["ci95"])


def _drop(row: Row) -> str:
    return percent(row["drop"]) if "drop" in row else ""
