"""Telling apart stores that have the same model name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ood.store.header import Header

_GEOMETRY = {"mode", "resize", "size", "interpolation"}


def is_plain(header: Header) -> bool:
    """Whether a store holds a whole split as it is, and so serves a probe without being named."""
    return not _marks(header, subsets=True)


def variants(headers: Sequence[Header], subsets: bool = True) -> list[str]:
    """For each store, what is special about it or sets it apart from its namesakes."""
    rivals = defaultdict(list)
    for place, header in enumerate(headers):
        marks = " ".join(_marks(header, subsets))
        rivals[header.model, header.dataset, header.split, marks].append(place)
    notes = [""] * len(headers)
    for (*_, marks), places in rivals.items():
        apart = variants_of([vars(headers[place]) for place in places])
        for place, note in zip(places, apart, strict=True):
            notes[place] = f"{marks} {note}".strip()
    return notes


def variants_of(stores: Sequence[Mapping[str, Any]], tag: bool = True) -> list[str]:
    """Where the stores' `recipe` and `precision` differ; failing that, with `tag`, their ids."""
    traits = [traits_of(store) for store in stores]
    keys = dict.fromkeys(key for one in traits for key in one)
    differing = [key for key in keys if len({one.get(key) for one in traits}) > 1]
    if "transform" in differing:
        differing = [key for key in differing if key != "interpolation"]
    notes = [" ".join(f"{key}={one[key]}" for key in differing if key in one) for one in traits]
    finished = [note for store, note in zip(stores, notes, strict=True) if store["revision"]]
    return [
        f"{note} {_tag(store)}".strip()
        if tag and store["revision"] and finished.count(note) > 1
        else note
        for store, note in zip(stores, notes, strict=True)
    ]


def _tag(store: Mapping[str, Any]) -> str:
    made = f" made={store['finished'][:19]}Z" if store.get("finished") else ""
    return f"store={store['revision'][:8]}{made}"


def differences(a: Header, b: Header) -> str:
    """Why two stores' features do not mean the same."""
    ours, theirs = ({"model": h.model, "dim": str(h.dim), **traits_of(vars(h))} for h in (a, b))
    keys = [key for key in ours | theirs if key not in ("fps", "clips", "seed", "precision")]
    unlike = [key for key in keys if ours.get(key) != theirs.get(key)]
    return "; ".join(f"{k} {ours.get(k)} against {theirs.get(k)}" for k in unlike) or "pixels"


def _marks(header: Header, subsets: bool) -> list[str]:
    marks = []
    if header.recipe.get("views", {}).get("augment"):
        marks.append("augmented")
    if perturbation := header.recipe.get("perturbation"):
        marks.append(f"perturb={perturbation}")
    if subsets and header.subset:
        marks += [f"only {len(kept)} {_kinds(column)}" for column, kept in header.subset.items()]
    return marks


def _kinds(column: str) -> str:
    return "classes" if column == "label" else f"by {column}"


def traits_of(store: Mapping[str, Any]) -> dict[str, str]:
    recipe = store["recipe"]
    traits = {**recipe.get("encoder", {}), **recipe.get("views", {}), **recipe.get("imported", {})}
    if "weights" in traits:
        traits["weights"] = str(traits["weights"])[:8]
    if (pixels := recipe.get("pixels")) and pixels.keys() >= _GEOMETRY:
        (height, width), resize = pixels["size"], pixels["resize"][0]
        crop = f"{height}x{width}" if width != height else height
        traits["transform"] = f"{pixels['mode']}{resize}-crop{crop}"
        traits["interpolation"] = pixels["interpolation"]
    traits |= {"seed": recipe.get("seed"), "precision": store["precision"] or "imported"}
    return {key: str(value) for key, value in traits.items() if value is not None}
