"""`ood extract`."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

import ood
from ood.cli.options import Benchmarks, Json, Splits, WorkspaceOption, flag, option
from ood.cli.output import show
from ood.cli.stores import store_table
from ood.errors import OodError
from ood.workspace import many

log = logging.getLogger("ood")


def extract(
    model: Annotated[
        list[str] | None,
        option("An alias, a timm name, hf:REPO or FILE.py:FACTORY; repeats.", "NAME"),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        option("A catalogue name, a folder of class folders or a manifest; repeats.", "NAME"),
    ] = None,
    split: Splits = None,
    benchmark: Benchmarks = None,
    root: Annotated[
        list[str] | None,
        option("Where a named dataset is. [default: $OOD_DATA/NAME or ./data/NAME]", "[NAME=]PATH"),
    ] = None,
    media: Annotated[
        str | None, option("For a folder that holds both kinds.", "image|video|all")
    ] = None,
    name: Annotated[list[str] | None, option("What to call each model.", "NAME")] = None,
    checkpoint: Annotated[
        list[Path] | None, option("Weights for each model; or several for one.", "FILE")
    ] = None,
    branch: Annotated[
        str | None, option("Which encoder, in a checkpoint that holds two.", "NAME")
    ] = None,
    layer: Annotated[
        str | None, option("Where to take features. [default: the end]", "NAME|N")
    ] = None,
    pool: Annotated[str | None, option("[default: the model's own]", "cls|mean|both")] = None,
    transform: Annotated[
        str | None,
        option("A paper's preprocessing. [default: the weights' own]", "cdfsl|vssl|imagenet"),
    ] = None,
    clips: Annotated[int | None, option("Clips of each video. [default: 5]", "N")] = None,
    frames: Annotated[
        int | None, option("Frames of each clip. [default: 4, or a video encoder's own]", "N")
    ] = None,
    fps: Annotated[
        float | None, option("Frames a second. [default: so that a clip is 2 s]", "X")
    ] = None,
    augment: Annotated[bool, flag("--augment", "Random, augmented views, for training.")] = False,
    perturb: Annotated[
        list[str] | None, option("Corrupt the input first; repeats.", "NAME:SEVERITY")
    ] = None,
    seed: Annotated[int, option("For random views. [default: 0]", "N")] = 0,
    precision: Annotated[str, option("[default: auto]", "auto|fp32|bf16|fp16")] = "auto",
    device: Annotated[
        str,
        option("cpu, cuda:N, mps or a list, as cuda:0,cuda:2. [default: auto, every GPU]", "NAME"),
    ] = "auto",
    batch_size: Annotated[int | None, option("Images, frames or clips in a batch.", "N")] = None,
    workers: Annotated[int | None, option("Decoding processes. [default: one a core]", "N")] = None,
    max_skipped: Annotated[
        float,
        option("Stop when more of the files than this are unreadable. [default: 5]", "PERCENT"),
    ] = 5,
    retry_skipped: Annotated[bool, flag("--retry-skipped", "Try unreadable files again.")] = False,
    timeout: Annotated[
        float, option("Give up on a file after this long, plus 10 s a MB. [default: 60]", "SECONDS")
    ] = 60,
    shard: Annotated[
        str | None, option("Do one of N shares; the last to finish completes the store.", "I/N")
    ] = None,
    scheduler: Annotated[str | None, option("Run on this Dask cluster.", "ADDRESS")] = None,
    dry_run: Annotated[
        bool, flag("--dry-run", "Only count the files found, by split and class.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Run encoders over datasets, and store the features.

    The same command again resumes an interrupted store, and returns at once on a finished one.
    """
    options = dict(locals()) | {"root": _roots(root or [])}
    del options["as_json"], options["dry_run"]
    if dry_run:
        data = {key: options[key] for key in ("dataset", "split", "benchmark", "root", "media")}
        show(ood.check_data(**data).rows, as_json, _census_table)
    else:
        from ood.store.variants import variants

        try:
            stores = many(ood.extract_features(**options))
        except KeyboardInterrupt:
            log.warning("Interrupted. Finished chunks are kept; run the command again to resume.")
            raise
        notes = variants([store.header for store in stores])
        rows = [s.summary() | {"variant": note} for s, note in zip(stores, notes, strict=True)]
        show(rows, as_json, store_table)


def _census_table(rows: list[dict[str, Any]]) -> list[Any]:
    from ood.report.tables import Table

    body = [
        [row["dataset"], row["split"], "(all)" if row["class"] is None else row["class"]]
        + ["?" if row[key] is None else f"{row[key]:,}" for key in ("found", "expected")]
        for row in rows
    ]
    return [Table("", ["dataset", "split", "class", "found", "expected"], body, 3)]


def _roots(given: list[str]) -> Any:
    named = [
        re.fullmatch(r"([^=/\\]+)=(.+)", one) if not Path(one).exists() else None for one in given
    ]
    if all(named):
        return {match[1]: match[2] for match in named if match} or None
    if len(given) > 1:
        raise OodError("Give one --root PATH, or --root NAME=PATH for each dataset.")
    return given[0]
