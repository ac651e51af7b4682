"""Which stores a benchmark can use."""

from ood.datasets.catalog.benchmarks import Selection
from ood.digests import fingerprint
from ood.presets import CLIP_SECONDS, CLIPS, IMAGE_ENCODER_FRAMES, TRANSFORMS
from ood.store.header import Header


def serves(header: Header, selection: Selection, transform: str | None) -> bool:
    """Whether a store of the selection's dataset has its samples, seen as the selection says."""
    recipe = header.recipe
    needed = selection.subset(column["name"] for column in header.columns)
    for column, kept in (header.subset or {}).items():
        if column not in needed or not set(needed[column]) <= set(kept):
            return False
    if recipe.get("perturbation") != selection.perturb:
        return False
    if "imported" in recipe:
        return True
    if transform and fingerprint(recipe.get("pixels")) != fingerprint(TRANSFORMS.get(transform)):
        return False
    views = recipe.get("views", {})
    video = "fps" in views
    wanted = selection.views(video)
    if views.get("augment", False) != wanted["augment"]:
        return False
    if views and views.get("clips") != (wanted["clips"] or CLIPS):
        return False
    frames = recipe.get("encoder", {}).get("frames") or wanted["frames"] or IMAGE_ENCODER_FRAMES
    timing = (frames, wanted["fps"] or frames / CLIP_SECONDS)
    return not video or (views.get("frames"), views["fps"]) == timing
