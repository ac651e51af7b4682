"""The names and severities of perturbations. `ood.extract.decode` applies them.

The strengths are those of Schiappa et al., "Large-scale Robustness Analysis of Video Action
Recognition Models", with both jumbles in reverse order so that every scale rises.
"""

import re
from typing import Any

from ood.errors import OodError, unknown

SPATIAL: dict[str, tuple[Any, ...]] = {
    "gaussian_noise": (0.08, 0.12, 0.18, 0.26, 0.38),  # deviation
    "shot_noise": (250, 100, 50, 30, 15),  # photons in a white pixel
    "impulse_noise": (0.03, 0.06, 0.09, 0.17, 0.27),  # share of values
    "speckle_noise": (0.15, 0.2, 0.25, 0.3, 0.35),  # deviation, relative to the value
    "defocus_blur": ((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)),  # radius, smoothing
    "motion_blur": ((10, 3), (15, 5), (15, 8), (15, 12), (20, 15)),  # radius, deviation
    "zoom_blur": ((11, 0.01), (16, 0.01), (11, 0.02), (13, 0.02), (11, 0.03)),  # zooms, step
    "static_rotation": (7.5, 15, 30, 45, 90),  # degrees
    "random_rotation": (7, 13, 19, 25, 31),  # most degrees
    "translation": (8, 16, 24, 32, 40),  # pixels that an offset stays below
    "jpeg": (25, 18, 15, 10, 7),  # quality
}
TEMPORAL: dict[str, tuple[Any, ...]] = {
    "sampling": (2, 4, 8, 16, 32),  # step
    "reverse_sampling": (2, 4, 8, 16, 32),
    "jumble": (2, 4, 8, 16, 32),  # frames in a segment
    "box_jumble": (36, 25, 16, 9, 4),
    "freeze": ((0.4, 1), (0.2, 1), (0.1, 1), (0.05, 2), (0, 1)),  # share of frames kept, least
    "shuffle": (None,),
}
_SCALES = SPATIAL | TEMPORAL
_GROUPS = {"all": _SCALES, "spatial": SPATIAL, "temporal": TEMPORAL}
_RESOLUTIONS = (112, 96, 64, 32, 16)  # the video paper's
_MOST_PIXELS = 8192


def expand(text: str) -> list[str]:
    """The canonical `NAME:SEVERITY` of each perturbation that `text` stands for.

    >>> expand("Gaussian-Noise:3")
    ['gaussian_noise:3']
    >>> len(expand("jpeg")), len(expand("spatial:5")), len(expand("all"))
    (5, 11, 81)
    """
    name, colon, level = (part.strip() for part in str(text).partition(":"))
    name = re.sub(r"[\s-]+", "_", name.lower())
    name = "shuffle" if name == "random_shuffle" else name
    if name == "resolution":
        what = "resolution:N takes the short side in pixels"
        sides = [_level(text, level, _MOST_PIXELS, what)] if colon else _RESOLUTIONS
        return [f"resolution:{side}" for side in sides]
    if name not in _SCALES and name not in _GROUPS:
        raise unknown("perturbation", name, [*_SCALES, "resolution", *_GROUPS])
    scales = _GROUPS.get(name) or {name: _SCALES[name]}
    if not colon:
        return [f"{one}:{n + 1}" for one, scale in scales.items() for n in range(len(scale))]
    severity = _level(text, level, max(map(len, scales.values())), f"{name} takes a severity")
    return [f"{one}:{min(severity, len(scale))}" for one, scale in scales.items()]


def check(name: str, media: str) -> None:
    """Refuse a canonical perturbation that cannot change this kind of media."""
    if media != "video" and name.partition(":")[0] in TEMPORAL:
        raise OodError(
            f"{name} reorders the frames of a video, and this dataset holds images. "
            "--perturb spatial gives every perturbation that applies to images."
        )


def strength(name: str) -> tuple[str, Any]:
    """The kind of a canonical perturbation, and its parameters."""
    kind, _, level = name.partition(":")
    return kind, int(level) if kind == "resolution" else _SCALES[kind][int(level) - 1]


def _level(text: str, level: str, most: int, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", level) or not 1 <= int(level) <= most:
        allowed = f"a whole number from 1 to {most}" if most > 1 else "and has only severity 1"
        raise OodError(f"Cannot use the perturbation {text!r}: {what}, {allowed}.")
    return int(level)
