"""`ood.plot`: run the t-SNE protocol, and draw its result."""

import logging
from pathlib import Path

from ood.errors import OodError
from ood.protocols import tsne
from ood.protocols.api import workspace_of
from ood.protocols.data import Data
from ood.protocols.pairing import named_side
from ood.report.figures.canvas import render
from ood.report.sections.structure import tsne_chart
from ood.results.record import saved_records
from ood.store.find import Shelf, describe
from ood.store.read import Store
from ood.workspace import OneOrMany, PathLike, many, replacing, slug

log = logging.getLogger("ood")

FORMATS = ("png", "pdf", "svg")


def plot(
    store: OneOrMany[Store | PathLike] = None,
    *,
    model: str | None = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    label: str | None = None,
    out: PathLike | None = None,
    samples: int = 2000,
    perplexity: float = 30,
    seed: int = 10,
    workspace: PathLike | None = None,
) -> Path:
    """Draw a t-SNE of one store by class, or of two by domain, and give the figure's path.

    A store is given as itself, its path or id, or by `model` and `dataset` (`"NAME"` or
    `"NAME:SPLIT"`). The map is saved as a result, so later reports show it too.

    >>> ood.plot(model="dino", dataset=["kinetics400:val", "mimetics50"], out="domains.pdf")
    """
    path = None if out is None else Path(out).expanduser()
    if path and (path.suffix[1:].lower() not in FORMATS or path.is_dir()):
        raise OodError(f"--out takes a file that ends in .png, .pdf or .svg, not {path}.")
    shelf = Shelf(workspace_of(workspace, [many(store)]))
    stores = [one if isinstance(one, Store) else shelf.named(one) for one in many(store)]
    if stores and (model or dataset or split):
        raise OodError("Name stores by their ids, or by --model, --dataset and --split; not both.")
    stores = stores or _found(shelf, model, many(dataset), many(split))
    if len(stores) > 2:
        raise OodError(f"A plot shows one store or two, and {len(stores)} were named.")
    sets = [Data.of(one, label) for one in stores]
    wanted = tsne.unfitted(sets, samples=samples, perplexity=perplexity, seed=seed)
    record = next((r for r in saved_records(shelf.workspace) if r.key == wanted.key), None)
    if record is None:
        record = tsne.evaluate(sets, wanted)
        record.save(shelf.workspace)
    chart = tsne_chart(record)
    path = path or Path(f"{slug(*chart.name)}.png")
    format = path.suffix[1:].lower()
    with replacing(path) as scratch:
        scratch.write_bytes(render(chart.draw, chart.data, [format])[format])
    log.info("%s", chart.caption)
    return path


def _found(
    shelf: Shelf, model: str | None, datasets: list[PathLike], splits: list[str]
) -> list[Store]:
    """One store for each dataset and split that was named."""
    stores = []
    for dataset in datasets or [None]:  # type: ignore[list-item]
        for split in splits or [None]:  # type: ignore[list-item]
            if dataset and not split:
                found = named_side(shelf, str(dataset), many(model), []).stores
            else:
                found = shelf.select(model, dataset, split)
            if len(found) > 1:
                raise OodError(
                    f"{len(found)} stores match:\n{describe(found)}\n"
                    "Choose with --model and --dataset, or name one or two ids."
                )
            stores += found
    return stores
