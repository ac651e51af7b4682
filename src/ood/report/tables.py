"""Rows of figures, arranged as tables of plain text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from textwrap import wrap
from typing import Any

from ood.errors import some
from ood.results.record import Row
from ood.results.result import fit_key, percent

_METRICS = {
    "accuracy": "top-1",
    "top5": "top-5",
    "mean_class_accuracy": "class mean",
    "map": "mAP",
    "f1": "F1",
    "auroc": "AUROC",
    "aupr": "AUPR",
    "fpr95": "FPR at 95% TPR",
    "balanced_accuracy": "balanced accuracy",
    "open_f1": "open macro-F1",
    "closed_accuracy": "closed-set accuracy",
    "nmi": "NMI",
    "ari": "ARI",
    "error_consistency": "error consistency",
}
_EPISODES = ("benchmark", "ways", "episodes", "seed", "ignore_groups", "imbalance")
_ROLES = {"ind": "InD", "ood": "OoD"}


@dataclass
class Table:
    title: str
    header: list[str]
    body: list[list[str]]
    text_columns: int = 1  # those after them hold figures
    notes: list[str] = field(default_factory=list)


def probe_tables(rows: Sequence[Row]) -> list[Table]:
    episodes = _grouped(
        (r for r in rows if "episodes" in r), lambda r: (_set(r), *map(r.get, _EPISODES))
    )
    trained = _grouped((r for r in rows if "train" in r), _training)
    clustered = _grouped(
        (r for r in rows if "clusters" in r), lambda r: (_set(r), r.get("benchmark"))
    )
    tables = [*map(_episodes, episodes), *map(_clusters, clustered)]
    return tables + [(_open_set if "known" in group[0] else _shift)(group) for group in trained]


def _training(row: Row) -> tuple[Any, ...]:
    asked = (
        str(row.get(key)) for key in ("train", "benchmark", "protocol", "unknown", "text_digest")
    )
    return (*asked, "known" in row and (row["known"], _set(row)))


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
        return (*asked, None if "train" in row else _set(row))

    tables = []
    for group in _grouped(rows, question):
        models = list(dict.fromkeys(row[key] for row in group for key in ("model_a", "model_b")))
        header, body = [""], [[f"{n} {model}"] for n, model in enumerate(models, 1)]
        sets = _grouped(group, _test_set)
        for block in sets:
            values = {frozenset((r["model_a"], r["model_b"])): percent(r["value"]) for r in block}
            for n, other in enumerate(models, 1):
                header.append(f"{_test_set(block[0]) if n == 1 else ''}\n{n}")
                for line, model in zip(body, models, strict=True):
                    line.append(
                        "-" if model == other else values.get(frozenset((model, other)), "")
                    )
        first = group[0]
        how = (
            f"{first['ways']}-way {first['shots']}-shot, seed {first['seed']}"
            if "shots" in first
            else ""
        )
        trained = f"trained on {first['train']}" if "train" in first else ""
        title = _join(
            first.get("benchmark"), f"{_metric(first)} (%)", _classifier(first), trained, how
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
    for line in _grouped(rows, lambda row: (row["store"], row["classifier"])):
        cells = {row["shots"]: row for row in line}
        body.append(
            [
                _model(line[0]),
                line[0]["classifier"] + " (transductive)" * line[0]["transductive"],
                *(_episode_cell(cells[n], shots[n]) for n in shots),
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
        f"{row['copies']:,} samples are copies of others, so one can be in an episode's support "
        "and its twin among the queries. Remove them, or give twins one group."
        for row in rows
        if row.get("copies")
    ]
    notes += ["Groups are ignored, so support and queries may share one."] * first["ignore_groups"]
    how = f"{first['ways']}-way, {first['episodes']} episodes, seed {first['seed']}"
    title = _join(first.get("benchmark"), _set(first), f"accuracy (%) ± 95% interval, {how}")
    return Table(title, header, body, 2, _unique(notes + _coverage(rows)))


def _episode_cell(row: Row, column: Row) -> str:
    wider = "" if row.get("ci95_data") is None else f" (± {row['ci95_data']:.2f})"
    queries = "" if row["queries"] == column["queries"] else f" ({row['queries']} queries)"
    return _figure(row) + wider + queries


def _clusters(rows: list[Row]) -> Table:
    first, lines = rows[0], _grouped(rows, lambda row: row["store"])
    header = [
        "model",
        "clusters",
        *("accuracy" if r["metric"] == "accuracy" else _metric(r) for r in lines[0]),
    ]
    body = [[_model(line[0]), str(line[0]["clusters"]), *map(_figure, line)] for line in lines]
    how = f"k-means (%) ± 95% interval, {first['restarts']} restarts, seed {first['seed']}"
    return Table(_join(first.get("benchmark"), _set(first), how), header, body, 1, _coverage(rows))


def _shift(rows: list[Row]) -> Table:
    """InD, OoD and the drop side by side; or one under the other, where there are many sets."""
    first, sets = rows[0], {_test_set(row): row["role"] for row in rows}
    drops = [name for name, role in sets.items() if role == "ood" and "ind" in sets.values()]
    wide = len(sets) <= 3
    header = ["model", "classifier", "metric"]
    for name in sets if wide else ():
        header += [name, *["drop"] * (name in drops)]
    header += [] if wide else ["test set", "value", "drop"]
    body = []
    for line in _grouped(rows, fit_key):
        start = [_model(line[0], "train_variant"), _classifier(*line), _metric(line[0])]
        cells = {_test_set(row): row for row in line}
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
        f"{_ROLES[r['role']]} {_set(r)}: {r['samples']:,} samples, {r['candidates']} "
        f"{'seen' if r['role'] == 'ind' else 'unseen'} classes, "
        f"chance {100 / r['candidates']:.1f}%."
        for r in whole
        if "candidates" in r
    ]
    return Table(
        _trained_title(first), header, body, 3 if wide else 4, _training_notes(whole, notes)
    )


def _open_set(rows: list[Row]) -> Table:
    first = rows[0]
    lines = _grouped(rows, lambda r: (r["train_store"], r["store"], _classifier(r), r.get("seed")))
    header = ["model", "score", *("\n".join(wrap(_metric(row), 13)) for row in lines[0])]
    body = [
        [_model(line[0], "train_variant"), _classifier(*line), *map(_figure, line)]
        for line in lines
    ]
    notes = [
        f"{r['known_samples']:,} known samples of {r['known'].removesuffix(':all')}; "
        f"{r['unknown_samples']:,} unknown of {_set(r)}, in {r['unknown_classes']} classes; "
        f"openness {r['openness']:.1f}%."
        for r in rows
    ]
    notes += [
        f"{r['known']}: {r['known_coverage']:.1f}% coverage."
        for r in rows
        if r["known_coverage"] < 100
    ]
    notes += [
        f"{_model(r, 'train_variant')}, {_classifier(r)}: the threshold, meant to reject 5% of "
        f"known samples, rejects {r['known_rejected']:.0f}%."
        for r in rows
        if r.get("known_rejected", 0) > 20
    ]
    notes.append('Unknown samples are the positives. Sarkar et al. call balanced accuracy "AUC".')
    return Table(_trained_title(first), header, body, 2, _training_notes(rows, notes))


def _trained_title(row: Row) -> str:
    without = f" without {some(row['unknown'], 4)}" if "unknown" in row else ""
    how = (row.get("benchmark"), row.get("protocol"), f"trained on {row['train']}{without}")
    return _join(*how, row.get("text_encoder"), "% ± 95% interval")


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
        if row.get("select") == "test":
            notes.append("C was chosen on each test set, which flatters its figures.")
    return _unique(notes)


def _coverage(rows: Iterable[Row]) -> list[str]:
    notes = []
    for row in rows:
        gaps = {"absent": row["absent"], "unreadable": row["skipped"], "left out": row["excluded"]}
        if any(gaps.values()):
            counts = ", ".join(f"{count:,} {name}" for name, count in gaps.items() if count)
            shared = " Only samples that all stores share are used." if row.get("unshared") else ""
            notes.append(
                f"{_set(row)}: {row['samples']:,} samples, "
                f"{row['coverage']:.1f}% coverage ({counts}).{shared}"
            )
    return _unique(notes)


def _set(row: Row) -> str:
    name = row["dataset"] if row["split"] == "all" else f"{row['dataset']}:{row['split']}"
    details = [f"by {row['label']}"] if row.get("label") else []
    for column, kept in row.get("where", {}).items():
        details.append(
            f"{column} {'/'.join(kept)}" if len(kept) < 4 else f"{len(kept)} by {column}"
        )
    details += [f"#{row['part']}"] if "part" in row else []
    return " ".join([name, *details, *filter(None, [row.get("perturbation")])])


def _test_set(row: Row) -> str:
    return f"{_ROLES[row['role']]}\n{_set(row)}" if "role" in row else _set(row)


def _model(row: Row, key: str = "variant") -> str:
    note = " ".join(word for word in row[key].split() if not word.startswith("perturb="))
    return (
        f"{row['model']} ({note})"
        if note and (note, key) != ("augmented", "train_variant")
        else row["model"]
    )


def _classifier(*rows: Row) -> str:
    first = rows[0]
    if "k" in first:
        return f"{first['classifier']} k={first['k']}"
    costs = "/".join(_unique(f"{row['C']:g}" for row in rows if "C" in row))
    on_test = " (on test)" if first.get("select") == "test" else ""
    return first["classifier"] + (f" C={costs}" if costs else "") + on_test


def _metric(row: Row) -> str:
    return (
        f"class {row['class']}" if "class" in row else _METRICS.get(row["metric"]) or row["metric"]
    )


def _figure(row: Row) -> str:
    return percent(row["value"], row["ci95"])


def _drop(row: Row) -> str:
    return percent(row["drop"]) if "drop" in row else ""


def _join(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())
