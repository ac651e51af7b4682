"""`ood compare`."""

from pathlib import Path
from typing import Annotated

import ood
from ood.cli.options import (
    Benchmarks,
    Datasets,
    Json,
    Models,
    Splits,
    WorkspaceOption,
    flag,
    option,
)
from ood.cli.output import show
from ood.errors import OodError, unknown


def compare(
    statistic: Annotated[
        list[str] | None,
        option(
            "similarity and differences (the default), adjusted, overview, classifiers, "
            "resolution or cka. Repeats.",
            "NAME",
        ),
    ] = None,
    scores: Annotated[
        list[Path] | None,
        option("A table of scores for adjusted, overview and classifiers; repeats.", "FILE"),
    ] = None,
    only_scores: Annotated[
        bool, flag("--only-scores", "Leave the workspace's results out.")
    ] = False,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    benchmark: Benchmarks = None,
    classifier: Annotated[
        list[str] | None, option("Only this classifier; repeats.", "NAME")
    ] = None,
    store: Annotated[list[str] | None, option("For cka, a store's id; repeats.", "ID")] = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Compare encoders: which is better, and how alike they are.

    By default gives decision similarity and Holm-corrected paired differences for every pair,
    from saved results.
    """
    options = dict(locals())
    del options["as_json"], options["store"], options["statistic"]
    from ood.report.compare import NEEDS
    from ood.report.comparison_tables import comparison_tables

    asked = [name.lower() for name in statistic or ()]
    for name in asked:
        if name not in (*NEEDS, "cka"):
            raise unknown("statistic", name, [*NEEDS, "cka"])
    others = [name for name in asked if name != "cka"]
    if store and "cka" not in asked:
        raise OodError("--store is for --statistic cka.")
    if "cka" in asked and (benchmark or (not others and (classifier or scores or only_scores))):
        raise OodError("CKA is of stores: choose them with --model, --dataset, --split or --store.")
    rows = ood.compare(statistic=others, **options).rows if others or not asked else []
    if "cka" in asked:
        from ood.protocols.cka import cka

        chosen = {key: options[key] for key in ("model", "dataset", "split", "workspace")}
        rows += cka(store or None, **chosen).rows
    show(rows, as_json, comparison_tables)
