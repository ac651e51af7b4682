"""What a user asked for, and what that turns out to be."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ood.digests import fingerprint
from ood.errors import OodError, unknown
from ood.presets import TRANSFORMS, resolve
from ood.workspace import Workspace, replacing


@dataclass(frozen=True)
class ModelSpec:
    model: str
    name: str | None = None
    transform: str | None = None

    def __post_init__(self) -> None:
        if self.transform is not None and self.transform not in TRANSFORMS:
            raise unknown("transform", self.transform, TRANSFORMS)

    @property
    def shown(self) -> str:
        return self.name or self.model

    @property
    def id(self) -> str:
        return self.name or resolve(self.model)


def model_specs(
    models: list[Any],
    names: list[str],
    checkpoints: list[Any],
    branch: str | None,
    layer: str | int | None,
    pool: str | None,
    transform: str | None,
    frames: int | None,
) -> list[ModelSpec]:
    if names and len(names) != len(models):
        raise OodError(f"Give one --name for each --model, not {len(names)} for {len(models)}.")
    return [ModelSpec(one, called, transform) for one, called in zip_longest(models, names)]


@dataclass(frozen=True)
class Description:
    """A loaded model's part of a recipe."""

    encoder: dict[str, Any]  # architecture, weights digest, layer, pool; `frames` if it takes clips
    pixels: dict[str, Any]  # mode, resize, size, interpolation, mean, std
    dim: int


def recall(workspace: Workspace, spec: ModelSpec) -> Description | None:
    """The description from the last time that this model was loaded: importing torch is slow."""
    try:
        saved = json.loads(_file(workspace, spec).read_bytes())
        sound = saved["check"] == fingerprint(saved["description"])
        return Description(**saved["description"]) if sound else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(workspace: Workspace, spec: ModelSpec, description: Description) -> None:
    saved = {"description": asdict(description), "check": fingerprint(asdict(description))}
    with replacing(_file(workspace, spec)) as scratch:
        scratch.write_text(json.dumps(saved), encoding="utf-8")


def _file(workspace: Workspace, spec: ModelSpec) -> Path:
    request = {**vars(spec), "model": resolve(spec.model), "name": None}
    key = fingerprint([request, version("timm"), version("ood-probes")])
    return workspace.local / "encoders" / f"{key}.json"
