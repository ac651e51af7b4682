"""`ood.compare`."""

import logging
from collections.abc import Callable

from ood.errors import OodError, some, unknown
from ood.report import summaries
from ood.report.contests import nearest_miss
from ood.report.current import current_records
from ood.report.differences import differences
from ood.report.scores import scores as gather_scores
from ood.report.similarity import similarities
from ood.results.record import Record, Row
from ood.results.result import Rows, with_ind
from ood.store.find import names_match
from ood.workspace import OneOrMany, PathLike, Workspace, many

log = logging.getLogger("ood")

_RIVALS = "results of two encoders with the same data and settings"
NEEDS = {
    "similarity": _RIVALS,
    "differences": _RIVALS,
    "adjusted": "InD and OoD scores of two encoders on one shift",
    "overview": "OoD, few-shot or clustering scores of two encoders on one task",
    "classifiers": "an encoder's OoD or few-shot scores with two classifiers on one task",
    "resolution": "results at resolution:112 and below, as from the benchmark stl10_low_resolution",
}
_OF_SCORES = ["adjusted", "overview", "classifiers"]


def compare(
    *,
    statistic: OneOrMany[str] = None,
    scores: OneOrMany[PathLike] = None,
    only_scores: bool = False,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    classifier: OneOrMany[str] = None,
    workspace: PathLike | None = None,
) -> Rows:
    """Statistics of saved results, and of tables of `scores`. The options are `ood compare`'s.

    `statistic` is any of similarity, differences, adjusted, overview, classifiers and resolution.
    By default it is the first two; with `scores`, whichever of the next three they allow.
    `model` and the like choose among the workspace's results; a table is always taken whole.
    """
    home, files = Workspace.at(workspace), many(scores)
    asked = many([name.lower() for name in many(statistic)])
    for name in asked:
        if name not in NEEDS:
            raise unknown("statistic", name, NEEDS)
    wanted = asked or (_OF_SCORES if files else ["similarity", "differences"])
    if files and not set(wanted) & set(_OF_SCORES):
        raise OodError(f"--scores is for the statistics {some(_OF_SCORES)}, not {some(wanted)}.")
    if only_scores and (not files or model or dataset or split or benchmark or classifier):
        raise OodError("--only-scores needs --scores FILE, and no option that chooses results.")
    current = [] if only_scores else current_records(home, many(benchmark))
    records = [
        record
        for record in current
        if names_match(record.stores["test"], model, dataset, split)
        and (not classifier or _uses(record, many(classifier)))
    ]
    for name in many(model):
        if not any(names_match(record.stores["test"], name) for record in records):
            raise OodError(
                f"{home.path} has no such result of {name}; run `ood probe` on it first."
            )
    if benchmark:  # imported predictions belong to it only through its test sets
        tested = {_test_set(record) for record in records if record.protocol == "train-test"}
        records = [r for r in records if r.protocol != "imported" or _test_set(r) in tested]

    problems: list[str] = []
    figures = (
        gather_scores(with_ind(records, current), files) if set(wanted) & set(_OF_SCORES) else []
    )
    makers: dict[str, Callable[[], list[Row]]] = {
        "similarity": lambda: similarities(records, problems),
        "differences": lambda: differences(records, problems),
        "adjusted": lambda: summaries.adjusted(figures),
        "overview": lambda: summaries.overview(figures),
        "classifiers": lambda: summaries.classifier_statistics(figures),
        "resolution": lambda: summaries.resolution_robustness(records),
    }
    found = {name: makers[name]() for name in wanted}
    if not any(found.values()):
        models = {one.stores["test"]["model"] for one in records} | {one.model for one in figures}
        needs = ", or ".join(many([NEEDS[name] for name in wanted]))
        raise OodError(
            "\n".join(dict.fromkeys(problems))
            or (set(wanted) - {"classifiers", "resolution"} and nearest_miss(records))
            or f"Nothing to compare: it takes {needs}, and "
            f"{some(files if only_scores else [home.path, *files])} has matching results of: "
            f"{some(sorted(models)) or 'none'}. Run `ood probe` first."
        )
    problems += [f"{name}: it takes {NEEDS[name]}." for name in asked if not found[name]]
    for text in dict.fromkeys(problems):
        log.warning("Left out %s", text)
    return Rows([row for rows in found.values() for row in rows])


def _uses(record: Record, classifiers: list[str]) -> bool:
    name = record.settings["classifier"]
    return record.protocol == "imported" or bool({name, name.partition("-")[0]} & {*classifiers})


def _test_set(record: Record) -> tuple[str, str]:
    return record.stores["test"]["dataset"], record.stores["test"]["split"]
