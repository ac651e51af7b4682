"""`ood demo`: the whole product on data that is already installed."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import ood
from ood.cli.options import Json, option
from ood.cli.output import print_tables, show

log = logging.getLogger("ood")

MODELS = ["dino-small", "resnet18", "resnet50"]
_PER_CLASS = {"train": 25, "test": 15}
_BENCHMARK = """\
[digits-shift]
title = "Handwritten digits against the same test digits, slanted"
train = { dataset = "digits", split = "train" }
ind = { dataset = "digits", split = "test" }
ood = { dataset = "slanted" }
"""


def demo(
    folder: Annotated[
        Path, option("For its images, workspace and report. [default: ./ood-demo]", "DIR", "--out")
    ] = Path("ood-demo"),
    workspace: Annotated[Path | None, option("[default: workspace in --out]", "DIR")] = None,
    as_json: Json = False,
) -> None:
    """Try ood on scikit-learn's digits, with three pretrained encoders, and write a report."""
    from ood.report.tables import probe_tables, similarity_tables

    workspace = workspace or folder / "workspace"
    benchmark = _write_data(folder)
    ood.extract_features(MODELS, benchmark=benchmark, workspace=workspace)
    few_shot = ood.probe(
        model=MODELS,
        dataset="digits",
        split="train",
        classifier=["proto", "lr", "svm"],
        shots=[1, 5, 10],
        workspace=workspace,
    )
    shift = ood.probe(model=MODELS, benchmark=benchmark, workspace=workspace)
    show(few_shot.rows + shift.rows, as_json, probe_tables)
    if not as_json:
        print()
        alike = ood.compare(model=MODELS, benchmark=benchmark, workspace=workspace).rows
        print_tables(similarity_tables([row for row in alike if row["metric"] == "agreement"]))
    ood.plot(model=MODELS[0], dataset="digits:test", out=folder / "tsne.png", workspace=workspace)
    page = ood.write_report(folder / "report", workspace=workspace)
    log.info(
        "\nOpen the report: %s\nNext, try: ood probe --classifier kmeans --workspace %s",
        page,
        shlex.quote(str(workspace)),
    )


def _write_data(folder: Path) -> Path:
    """Write the digits as class folders, and a benchmark beside them. Files that exist are kept."""
    import numpy as np
    from PIL import Image
    from sklearn.datasets import load_digits

    from ood.workspace import replacing

    def save(picture: Image.Image, path: Path) -> None:
        if not path.exists():
            with replacing(path) as scratch:
                picture.save(scratch, "png")

    digits = load_digits()
    for digit in range(10):
        rows = iter(np.flatnonzero(digits.target == digit))
        for split, count in _PER_CLASS.items():
            for _, row in zip(range(count), rows, strict=False):
                picture = Image.fromarray((255 - digits.images[row] * 255 / 16).astype(np.uint8))
                picture = picture.resize((64, 64), Image.Resampling.BICUBIC)
                name = f"{digit}/{row:04}.png"
                save(picture, folder / "digits" / split / name)
                if split == "test":
                    slanted = picture.rotate(-25, Image.Resampling.BICUBIC, fillcolor=255)
                    save(slanted, folder / "slanted" / name)
    benchmark = folder / "digits-shift.toml"
    if not benchmark.exists():
        benchmark.write_text(_BENCHMARK, encoding="utf-8")
    return benchmark
