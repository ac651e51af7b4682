"""One figure for each encoder, task and classifier: the workspace's and published ones together."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ood.digests import fingerprint
from ood.report.contests import columns, repeated_contests
from ood.report.naming import classifier_name, set_name
from ood.report.published import SPEED, Score, in_episodes, paper_groups, read_scores, task_key
from ood.results.record import Record, Row
from ood.workspace import PathLike

log = logging.getLogger("ood")

_OF_THE_CLASSIFIER = ("classifier", "estimator", "C", "k", "select", "seed")
# What stands beside a published `linear`, in order of choice.
_LINEAR = ("svm-ovr", "lr", "text-mlp", "evidential")


def scores(records: Sequence[Record], files: Sequence[PathLike] = ()) -> list[Score]:
    """Headline figures, averaged over seeds; an InD figure is part of its OoD figures' scores."""
    published: dict[tuple[str, ...], Score] = {}
    for file in files:
        for score, row in read_scores(Path(file).expanduser()):
            key = (score.known_as, score.classifier, score.metric, score.model)
            earlier = published.setdefault(key, score)
            if (earlier.value, earlier.ind) != (score.value, score.ind):
                raise row.error(
                    f"{score.model} already has the score {earlier.value:g} on {score.task}, in "
                    f"{earlier.source}. Keep one, or tell them apart in the column 'classifier'."
                )
    metrics = {s.known_as: s.metric for s in published.values() if s.metric != SPEED}
    own = list(_own([record for record in records if record.protocol != "imported"], metrics))
    titles = {score.known_as: score.task for score in reversed(published.values())}
    found = own + [_beside(replace(s, task=titles[s.known_as]), own) for s in published.values()]
    _note_strays(found)
    return found


def experiments(figures: Sequence[Score]) -> list[list[Score]]:
    found = defaultdict(list)
    for score in figures:
        found[score.task, score.classifier, score.metric].append(score)
    return list(found.values())


def _note_strays(figures: Sequence[Score]) -> None:
    """A misspelt name or an empty cell would otherwise drop a table's line unseen."""
    for rivals in experiments([score for score in figures if score.metric != SPEED]):
        shift = any(score.ind is not None for score in rivals)
        for one in (score for score in rivals if score.source):
            place = f"{one.source}: {one.model} on {one.task!r} with {one.classifier!r}"
            if len(rivals) == 1:
                log.warning("%s has no other model to be compared with.", place)
            elif shift and one.ind is None:
                log.warning("%s has no InD score, and so no adjusted difference.", place)


def _beside(score: Score, own: Sequence[Score]) -> Score:
    """A published score under the workspace's names for its task and classifier, if it has them."""
    if any(one.model == score.model for one in own):
        score = replace(score, model=f"{score.model} (published)")
    groups = {task_key(group): group for one in own for group in one.groups}
    score = replace(score, groups=tuple(groups.get(task_key(g), g) for g in score.groups))
    same = [one for one in own if one.known_as == score.known_as]
    if len({one.task for one in same}) != 1:
        return score
    linear = (name for name in _LINEAR if any(one.classifier == name for one in same))
    classifier = next(linear, "linear") if score.classifier == "linear" else score.classifier
    return replace(
        score, task=same[0].task, split=same[0].split, groups=same[0].groups, classifier=classifier
    )


def _own(records: Sequence[Record], metrics: dict[str, str]) -> Iterator[Score]:
    inside: dict[str, float] = {}
    for record in sorted(records, key=lambda record: set_name(columns(record)), reverse=True):
        if record.settings.get("role") == "ind":
            inside[_fit(record)] = record.rows[0]["value"]
    contests = [c for c in repeated_contests(records) if _asked(c).get("role") != "ind"]
    questions = [_asked(contest) for contest in contests]
    for contest, asked, task in zip(contests, questions, _tasks(questions), strict=True):
        name, shots = _name(asked)
        known_as = task_key(name, shots) + asked.get("perturbation", "")
        benchmark = asked.get("benchmark") if "shots" not in asked else None
        groups = paper_groups(name) or (benchmark or asked["dataset"],)
        classifier = f"{classifier_name(asked)} {asked.get('estimator', '')[:6]}".strip()
        for model, repeats in contest.items():
            rows = [_figure(record, metrics.get(known_as)) for record in repeats]
            values = [row["value"] for row in rows]
            if None in values:
                continue
            ind: list[Any] = [inside.get(_fit(record)) for record in repeats]
            score = Score(
                model,
                task,
                classifier,
                rows[0]["metric"],
                float(np.mean(values)),
                groups,
                known_as,
                asked["split"],
                None if None in ind else float(np.mean(ind)),
                float(np.std(values) / np.sqrt(len(values))),
                len(values),
            )
            yield score
            if timed := [row for row in rows if SPEED in row]:
                fastest = max(timed, key=lambda row: (not row["timed_with"], row[SPEED]))
                others = tuple(fastest["timed_with"])
                yield replace(score, metric=SPEED, value=fastest[SPEED], se=0, timed_with=others)


def _asked(contest: dict[str, list[Record]]) -> Row:
    return columns(next(iter(contest.values()))[0])


def _figure(record: Record, metric: str | None) -> Row:
    """The row of `metric` where a published table uses it, else the headline."""
    return next((row for row in record.rows if row["metric"] == metric), record.rows[0])


def _fit(record: Record) -> str:
    """Equal for the results of one trained probe."""
    settings = {key: value for key, value in record.settings.items() if key != "role"}
    return fingerprint([record.stores.get("train", {}).get("revision"), settings])


def _name(asked: Row) -> tuple[str, str]:
    """What a published table would call the task, and its ways and shots."""
    if "shots" in asked:
        return asked["dataset"], in_episodes(asked["ways"], asked["shots"])
    return asked.get("benchmark") or asked["dataset"], ""


def _tasks(questions: Sequence[Row]) -> list[str]:
    """A title for each question, with whatever settings tell it from its namesakes."""
    titles = []
    for asked in questions:
        if "benchmark" in asked and "shots" not in asked:
            titles.append(f"{asked['benchmark']} {asked.get('perturbation', '')}".strip())
        else:
            start = f"{asked['train']} to " if "train" in asked else ""
            titles.append(start + set_name(asked) + _name(asked)[1])
    namesakes = defaultdict(list)
    for title, asked in zip(titles, questions, strict=True):
        namesakes[title].append(asked)
    return [
        title
        + "".join(
            f" {key}={value}"
            for key, value in asked.items()
            if key not in _OF_THE_CLASSIFIER
            and any(other.get(key) != value for other in namesakes[title])
        )
        for title, asked in zip(titles, questions, strict=True)
    ]
