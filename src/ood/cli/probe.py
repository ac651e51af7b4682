"""`ood probe`."""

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


def probe(
    classifier: Annotated[
        list[str] | None,
        option(
            "Episodes: proto (default), nn, cc, lr, svm, lc, simpleshot, ridge, bd-cspn, "
            "laplacianshot, pt-map, tim. Train/test: svm (default), lr, proto, nn, knn. "
            "Either: svm-ovr, svm-ovo. Clustering: kmeans. Open-set: evidential, msp, max-logit, "
            "energy, mahalanobis, knn (default: all six). Repeats.",
            "NAME",
        ),
    ] = None,
    model: Models = None,
    dataset: Datasets = None,
    split: Splits = None,
    store: Annotated[list[str] | None, option("A store's id or path; repeats.", "ID")] = None,
    label: Annotated[str | None, option("The label column. [default: the first]", "NAME")] = None,
    episodes: Annotated[int | None, option("Few-shot episodes. [default: 600]", "N")] = None,
    ways: Annotated[int | None, option("Classes in an episode. [default: 5]", "N")] = None,
    shots: Annotated[
        list[int] | None, option("Examples of each; repeats. [default: 5]", "N")
    ] = None,
    queries: Annotated[
        int | None,
        option("Queries of each. [default: the most, up to 15, that 9 classes in 10 have]", "N"),
    ] = None,
    ignore_groups: Annotated[
        bool, flag("--ignore-groups", "Let support and queries share a group, as the paper does.")
    ] = False,
    imbalance: Annotated[
        float | None, option("Draw query counts from a Dirichlet with this parameter; try 2.", "X")
    ] = None,
    train: Annotated[str | None, option("Fit on this set.", "DATASET:SPLIT")] = None,
    test: Annotated[list[str] | None, option("Test on this set; repeats.", "DATASET:SPLIT")] = None,
    open_set: Annotated[
        bool, flag("--open-set", "Reject test classes that are absent from training.")
    ] = False,
    zero_shot: Annotated[
        bool, flag("--zero-shot", "Recognise unseen classes by their names.")
    ] = False,
    unknown: Annotated[
        list[str] | None, option("For those two: hold a class out of training; repeats.", "CLASS")
    ] = None,
    text_encoder: Annotated[
        str | None,
        option("A hub sentence encoder or a word2vec file. [default: all-MiniLM-L6-v2]", "NAME"),
    ] = None,
    benchmark: Benchmarks = None,
    C: Annotated[list[float] | None, option("Fix C for svm and lr; repeats.", "X", "--C")] = None,
    select: Annotated[
        str | None,
        option("Where C is chosen. [default: holdout, on training groups]", "holdout|test"),
    ] = None,
    k: Annotated[
        list[int] | None,
        option("Neighbours for knn; repeats. [default: 20; tuned for --open-set]", "N", "--k"),
    ] = None,
    drop_duplicates: Annotated[
        bool, flag("--drop-duplicates", "Leave copies of test files out of training.")
    ] = False,
    per_class: Annotated[bool, flag("--per-class", "Show each class's accuracy too.")] = False,
    restarts: Annotated[int | None, option("Restarts of kmeans. [default: 10]", "N")] = None,
    seed: Annotated[int, option("[default: 10]", "N")] = 10,
    device: Annotated[str, option("For FAISS. [default: auto]", "auto|cpu|cuda")] = "auto",
    reuse: Annotated[bool, flag("--reuse", "Fit only what has no saved result.")] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Evaluate stores: few-shot, train/test, clustering, open-set or zero-shot.

    Without --model or --dataset, every finished store that can serve is evaluated.
    """
    options = dict(locals())
    del options["as_json"], options["store"]
    from ood.report.tables import probe_tables

    show(ood.probe(store, **options).rows, as_json, probe_tables)
