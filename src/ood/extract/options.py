"""The settings of an extraction: those that shape the features, and those that only run it."""

import os
import re
from dataclasses import dataclass
from typing import Any

from ood import perturbations
from ood.datasets.samples import Media
from ood.errors import OodError, unknown
from ood.extract.decode.views import Views
from ood.extract.encoders.spec import Description
from ood.presets import CLIP_SECONDS, CLIPS, IMAGE_ENCODER_FRAMES

PRECISIONS = ("auto", "fp32", "bf16", "fp16")


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How samples become views. With a model's description it makes a recipe."""

    fps: float | None = None
    frames: int | None = None
    clips: int | None = None
    augment: bool = False
    perturb: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        Views(*(1 if value is None else value for value in (self.fps, self.frames, self.clips)))  # type: ignore[arg-type]

    def recipe(self, description: Description, media: Media) -> dict[str, Any]:
        recipe: dict[str, Any] = {"encoder": description.encoder, "pixels": description.pixels}
        own = description.encoder.get("frames")
        if own and self.frames not in (None, own):
            raise OodError(f"This encoder takes clips of {own} frames, not {self.frames}.")
        if media == "video":
            frames = own or self.frames or IMAGE_ENCODER_FRAMES
            fps = float(self.fps or frames / CLIP_SECONDS)
            recipe["views"] = vars(Views(fps, frames, self.clips or CLIPS, self.augment))
        elif self.augment:
            recipe["views"] = {"clips": self.clips or CLIPS, "augment": True}
        if self.perturb:
            perturbations.check(self.perturb, media)
            recipe["perturbation"] = self.perturb
        if self.augment or self.perturb:
            recipe["seed"] = self.seed
        return recipe


@dataclass(frozen=True, kw_only=True)
class Running:
    precision: str = "auto"
    device: str = "auto"
    batch_size: int | None = None
    workers: int | None = None
    max_skipped: float = 5  # percent of the files present
    retry_skipped: bool = False
    timeout: float = 60  # seconds for a small file
    shard: str | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        for name in ("batch_size", "workers", "timeout"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise OodError(f"--{name.replace('_', '-')} must be positive, not {value}.")
        if not 0 <= self.max_skipped <= 100:
            raise OodError(f"--max-skipped is a percentage, from 0 to 100, not {self.max_skipped}.")
        self.share(0)

    def share(self, chunks: int) -> range:
        """The chunks that are this process's to write. Shards may be numbered from 0 or from 1."""
        if self.shard is None:
            return range(chunks)
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(self.shard))
        if not match or int(match[1]) > int(match[2]) or not int(match[2]):
            raise OodError(f"--shard is I/N, with I from 0 or 1 up to N; not {self.shard!r}.")
        return range(int(match[1]) % int(match[2]), chunks, int(match[2]))

    @property
    def decoders(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or min(cores or 1, 32)
