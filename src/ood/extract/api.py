"""`ood.extract_features`."""

from dataclasses import replace
from typing import Any

from ood.datasets.census import census
from ood.datasets.load import Roots
from ood.errors import OodError
from ood.extract.encoders.spec import model_specs
from ood.extract.job import extract
from ood.extract.options import Running, Sampling
from ood.extract.work import gather
from ood.perturbations import expand
from ood.results.result import Rows
from ood.store.read import Store
from ood.workspace import OneOrMany, PathLike, Workspace, many


def extract_features(
    model: Any,
    dataset: OneOrMany[PathLike] = None,
    *,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    root: Roots = None,
    media: str | None = None,
    name: OneOrMany[str] = None,
    checkpoint: OneOrMany[PathLike] = None,
    branch: str | None = None,
    layer: str | int | None = None,
    pool: str | None = None,
    transform: str | None = None,
    perturb: OneOrMany[str] = None,
    fps: float | None = None,
    frames: int | None = None,
    clips: int | None = None,
    augment: bool = False,
    seed: int = 0,
    precision: str = "auto",
    device: str = "auto",
    batch_size: int | None = None,
    workers: int | None = None,
    max_skipped: float = 5,
    retry_skipped: bool = False,
    timeout: float = 60,
    shard: str | None = None,
    scheduler: str | None = None,
    workspace: PathLike | None = None,
) -> Store | list[Store]:
    """Run frozen encoders over datasets and keep the features. The options are `ood extract`'s.

    Returns the store; or a list of them, when there are several models, datasets or splits.
    Finished work is never repeated, and an interrupted call resumes.

    >>> store = ood.extract_features("dino-small", "eurosat", root="data/2750")
    >>> store.features.shape
    (27000, 1, 384)
    """
    sampling = Sampling(fps=fps, frames=frames, clips=clips, augment=augment, seed=seed)
    running = Running(
        precision=precision,
        device=device,
        batch_size=batch_size,
        workers=workers,
        max_skipped=max_skipped,
        retry_skipped=retry_skipped,
        timeout=timeout,
        shard=shard,
        scheduler=scheduler,
    )
    if not many(model) or not (dataset or benchmark):
        raise OodError("Give at least one --model, and a --dataset or a --benchmark.")
    specs = model_specs(
        _listed(model), _listed(name), _listed(checkpoint), branch, layer, pool, transform, frames
    )
    samplings = [replace(sampling, perturb=p) for one in many(perturb) for p in expand(one)] or [
        sampling
    ]
    work = gather(many(dataset), many(split), many(benchmark), root, media, samplings, transform)
    stores = extract(Workspace.at(workspace), specs, work, running)
    listed = any(
        isinstance(value, list | tuple) for value in (model, dataset, split, benchmark, perturb)
    )
    return stores if listed or len(stores) != 1 else stores[0]


def check_data(
    dataset: OneOrMany[PathLike] = None,
    *,
    split: OneOrMany[str] = None,
    benchmark: OneOrMany[PathLike] = None,
    root: Roots = None,
    media: str | None = None,
) -> Rows:
    """Samples found against samples expected, for each split and class. No model is loaded."""
    if not (dataset or benchmark):
        raise OodError("Give a --dataset or a --benchmark.")
    work = gather(many(dataset), many(split), many(benchmark), root, media, [Sampling()], None)
    return Rows([row for samples in many([one.samples for one in work]) for row in census(samples)])


def _listed(value: Any) -> list[Any]:
    """Repeats are kept: one architecture may come with several checkpoints."""
    return list(value) if isinstance(value, list | tuple) else many(value)
