"""`ood compare`."""

from typing import Annotated

import ood
from ood.cli.options import (
    Benchmarks,
    Datasets,
    Json,
    Models,
    Splits,
    WorkspaceOption,
    option,
)
from ood.cli.output import show


def compare(
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    benchmark: Benchmarks = None,
    classifier: Annotated[
        list[str] | None, option("Only this classifier; repeats.", "NAME")
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Show how alike the decisions of encoders are.

    Gives agreement, Cohen's kappa and error consistency for every pair, from saved results.
    """
    options = dict(locals())
    del options["as_json"]
    from ood.report.tables import similarity_tables

    show(ood.compare(**options).rows, as_json, similarity_tables)
