"""Scores, and tables of them made elsewhere."""

import logging
from dataclasses import dataclass, replace
from math import sqrt
from pathlib import Path
from unicodedata import normalize

from ood.datasets.tables import Row, column_key, read_table
from ood.errors import OodError
from ood.probes.fewshot import CLASSIFIERS, is_transductive
from ood.report.naming import METRICS, TRANSDUCTIVE

log = logging.getLogger("ood")

SPEED = "episodes_per_second"
_TASK = ("dataset", "shift", "benchmark")
_NAMED = ("auroc", "aupr", "fpr95", "balanced_accuracy", SPEED)  # columns that name their metric
_VALUE = ("value", "ood", "acc", "accuracy", "auc", "score", *_NAMED)
_METRICS = {column_key(name): key for key, shown in METRICS.items() for name in (key, shown)}
_SPREAD = ("pm", "ood_pm", "auc_pm")
_PERCENT = {column_key(name) for name in (*_VALUE, *_SPREAD, "ind")}
_TRIALS = 3  # behind each ± of the video paper
_SPELLINGS = {"isic": "isic2018", "finetuned": "finetune"}
_SPELLINGS |= {f"zeroshot{name}": f"zeroshotk400{name}" for name in ("ucf", "hmdb", "rareact")}
_GROUPS = {  # the video paper's, by how the `task_key` of a shift starts
    "context": ("context10", "context50"),
    "viewpoint": ("egocentric", "surveillance", "topdownsynthetic"),
    "actor": ("topdownsynthetic", "animal"),
    "source": ("ucftohmdb", "hmdbtoucf"),
    "zero-shot": ("zeroshot",),
    "open-set": ("openset",),
}


@dataclass(frozen=True)
class Score:
    """One encoder's figure on one task with one classifier, in percent."""

    model: str
    task: str
    classifier: str
    metric: str
    value: float
    groups: tuple[str, ...]  # the overview's columns that it counts in
    known_as: str  # equal for a task of the workspace and the same one in a file
    split: str | None = None
    ind: float | None = None  # where `value` is out of distribution
    se: float = 0  # over repeats
    repeats: int = 1
    source: str | None = None  # the file; None for a result of the workspace
    timed_with: tuple[str, ...] = ()
    ind_set: str | None = None  # for a result of the workspace

    @property
    def transductive(self) -> bool:
        return self.classifier.endswith(TRANSDUCTIVE)

    def merit(self, figure: float | None = None) -> float:
        """`figure`, or else `value`, turned so that higher is better."""
        figure = self.value if figure is None else figure
        return 100 - figure if self.metric == "fpr95" else figure


def task_key(name: str, shots: str = "") -> str:
    return _spelt(column_key(name) or name) + shots


def in_episodes(ways: float, shots: float) -> str:
    return f" {ways:g}-way {shots:g}-shot"


def paper_groups(name: str) -> tuple[str, ...]:
    key = task_key(name)
    return tuple(group for group, starts in _GROUPS.items() if key.startswith(starts))


def read_scores(path: Path) -> list[tuple[Score, Row]]:
    """The scores of a table, each with its line. A line without a figure is passed over."""
    found = []
    for row in read_table(path, (_TASK, _VALUE)):
        cells = {key: normalize("NFKC", cell) for key, cell in row.cells.items()}
        cells |= {key: cells[key].removesuffix("%").strip() for key in _PERCENT & cells.keys()}
        row = replace(row, cells=cells)
        titles = set(map(column_key, row.titles))
        column, *others = [name for name in _VALUE if column_key(name) in titles]
        if others := [name for name in others if name != SPEED]:
            raise OodError(f"{path} has both {column!r} and {others[0]!r}; keep the one to use.")
        if row.get(column):
            found.append((_score(row, column), row))
    if not found:
        raise OodError(f"{path} has a header and no scores.")
    if all(score.value <= 1 and score.metric != SPEED for score, _ in found):
        raise OodError(f"{path}: no score is above 1, and scores are in percent; multiply by 100.")
    if any(score.metric == "balanced_accuracy" and row.get("auc") for score, row in found):
        log.warning(
            "%s: 'auc' is read as balanced accuracy, as the video paper means it.", path.name
        )
    return found


def _score(row: Row, column: str) -> Score:
    def first(*names: str) -> str:
        return next((name for name in names if row.get(name)), names[0])

    def figure(name: str) -> float:
        if not 0 <= (value := row.number(name)) <= (100 if name != SPEED else float("inf")):
            raise row.error(f"{name} is in percent, and cannot be {row[name]}.")
        return value

    def count(name: str, usual: int) -> int:
        value = row.number(name) if row.get(name) else usual
        if value < 1 or value % 1:
            raise row.error(f"{name} must be a whole number of at least 1, not {row[name]}.")
        return int(value)

    model = row.get(first("model", "method", "encoder"))
    model = model or f"{row.get('training')} {row.get('backbone')}".strip()
    if not model and column != SPEED:
        raise row.error("it names no model; put one in the column 'model'.")
    name, classifier = row[first(*_TASK)], _spelt(row.get(first("classifier", "protocol")).lower())
    # The few-shot paper's tables, known by these columns, are 5-way 5-shot unless they say.
    few_shot = row.get("shots") or column == SPEED or (column == "acc" and "ci95" in row.cells)
    shots = in_episodes(count("ways", 5), count("shots", 5)) if few_shot else ""
    if classifier == "svm":
        classifier = "svm-ovo" if few_shot else "svm-ovr"
    if classifier in CLASSIFIERS and is_transductive(classifier):
        classifier += TRANSDUCTIVE
    usual = column if column in (*_NAMED, "auc") else "accuracy"
    metric = row.get(first("metric", "ood_metric")).lower() or usual
    metric = _METRICS.get(column_key(metric), metric)
    if metric == "auc":
        if "open-set" not in paper_groups(name):
            raise row.error(
                "'auc' may mean 'auroc' or, as in the video paper, 'balanced_accuracy'. "
                "Write one of those in its place."
            )
        metric = "balanced_accuracy"
    score = Score(
        model,
        name + shots,
        classifier,
        metric,
        figure(column),
        (row.get("group"),) if row.get("group") else paper_groups(name) or (name,),
        task_key(name, shots),
        ind=figure("ind") if row.get("ind") else None,
        source=row.path.name,
    )
    if row.get(spread := first(*_SPREAD)):
        n = count("repeats", _TRIALS)
        return replace(score, se=figure(spread) * sqrt(n - 1) / n, repeats=n)
    return score


def _spelt(name: str) -> str:
    return _SPELLINGS.get(name, name)
