"""One figure for each encoder, task and classifier: the workspace's and published ones together."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ood.errors import some
from ood.report.contests import columns, repeated_contests
from ood.report.naming import class_list, classifier_name, metric_name, unique
from ood.report.published import SPEED, Score, in_episodes, paper_groups, read_scores, task_key
from ood.results.record import Record, Row
from ood.results.result import ind_of, ind_results, set_name
from ood.workspace import PathLike

log = logging.getLogger("ood")

_OF_THE_CLASSIFIER = ("classifier", "estimator", "C", "k", "select", "seed", "transductive")
_SHORT: dict[str, Callable[[Any], str]] = {"unknown": class_list, "text_digest": lambda d: d[:6]}
# What stands beside a published `linear`, in order of choice.
_LINEAR = ("svm-ovr", "lr", "text-mlp", "evidential")


def scores(records: Sequence[Record], files: Sequence[PathLike] = ()) -> list[Score]:
    """Headline figures, averaged over seeds; an InD figure is part of its OoD figures' scores.

    An experiment that a table joins in another metric is given in that metric as well.
    """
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
    every = list(_own([record for record in records if record.protocol != "imported"]))
    own = [score for score, _ in every]
    titles = {score.known_as: score.task for score in reversed(published.values())}
    theirs = [_beside(replace(s, task=titles[s.known_as]), own) for s in published.values()]
    joined = set(map(_experiment, theirs))
    own = [score for score, headline in every if headline or _experiment(score) in joined]
    _note_strangers(theirs, own)
    _note_strays(own + theirs)
    return own + theirs


def experiments(figures: Sequence[Score]) -> list[list[Score]]:
    found = defaultdict(list)
    for score in figures:
        found[_experiment(score)].append(score)
    return list(found.values())


def _experiment(score: Score) -> tuple[str, str, str]:
    return score.task, score.classifier, score.metric


def _note_strangers(theirs: Sequence[Score], own: Sequence[Score]) -> None:
    def described(figures: Sequence[Score]) -> str:
        words = (
            f"{s.task} with {s.classifier or 'no classifier'} in {metric_name(vars(s))}"
            for s in figures
        )
        return some(unique(words), 3)

    own = [score for score in own if score.metric != SPEED]
    ours, names = set(map(_experiment, own)), {score.known_as for score in own}
    for source in dict.fromkeys(s.source for s in theirs if own and s.metric != SPEED):
        table = [score for score in theirs if score.source == source]
        if ours.isdisjoint(map(_experiment, table)):
            near = [score for score in table if score.known_as in names] or table
            shared = {score.known_as for score in near}
            log.warning(
                "%s meets none of your results: task, classifier and metric must agree. "
                "It has %s; you have %s.",
                source,
                described(near),
                described([score for score in own if score.known_as in shared] or own),
            )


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


def _own(records: Sequence[Record]) -> Iterator[tuple[Score, bool]]:
    """A score in every metric, and whether that is the headline."""
    inside = ind_results(records)
    contests = [c for c in repeated_contests(records) if _asked(c).get("role") != "ind"]
    questions = [_asked(contest) for contest in contests]
    for contest, asked, task in zip(contests, questions, _tasks(questions), strict=True):
        name, shots = _name(asked)
        known_as = task_key(name, shots) + asked.get("perturbation", "") + _imbalance(asked)
        benchmark = asked.get("benchmark") if "shots" not in asked else None
        groups = paper_groups(name) or (benchmark or asked["dataset"],)
        classifier = f"{classifier_name(asked)} {asked.get('estimator', '')[:6]}".strip()
        for model, repeats in contest.items():
            ind = ind_of(repeats, inside)
            metrics = [row["metric"] for row in repeats[0].rows if "class" not in row]
            for metric in metrics:
                if not (values := _values(repeats, metric)):
                    continue
                figures = _values(ind, metric)
                score = Score(
                    model,
                    task,
                    classifier,
                    metric,
                    float(np.mean(values)),
                    groups,
                    known_as,
                    asked["split"],
                    float(np.mean(figures)) if figures else None,
                    float(np.std(values) / np.sqrt(len(values))),
                    len(values),
                    ind_set=set_name(ind[0].rows[0]) if figures else None,
                )
                yield score, metric == metrics[0]
            if timed := [one.rows[0] for one in repeats if SPEED in one.rows[0]]:
                fastest = max(timed, key=lambda row: (not row["timed_with"], row[SPEED]))
                others = tuple(fastest["timed_with"])
                yield (
                    replace(score, metric=SPEED, value=fastest[SPEED], se=0, timed_with=others),
                    True,
                )


def _asked(contest: dict[str, list[Record]]) -> Row:
    return columns(next(iter(contest.values()))[0])


def _values(records: Sequence[Record], metric: str) -> list[float]:
    """Each record's figure; none, if one lacks it."""
    rows = (row for record in records for row in record.rows if row["metric"] == metric)
    values = [row["value"] for row in rows if row["value"] is not None]
    return values if len(values) == len(records) else []


def _imbalance(asked: Row) -> str:
    return f" imbalance={asked['imbalance']:g}" if "imbalance" in asked else ""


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
            titles.append(start + set_name(asked) + _name(asked)[1] + _imbalance(asked))
    namesakes = defaultdict(list)
    for title, asked in zip(titles, questions, strict=True):
        namesakes[title].append(asked)
    return [
        title
        + "".join(
            f" {key}={_SHORT.get(key, str)(value)}"
            for key, value in asked.items()
            if key not in _OF_THE_CLASSIFIER
            and any(other.get(key) != value for other in namesakes[title])
        )
        for title, asked in zip(titles, questions, strict=True)
    ]
