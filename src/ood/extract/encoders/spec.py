"""What a user asked for, and what that turns out to be."""

import json
import re
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from ood.digests import file_checksum, fingerprint
from ood.errors import OodError, unknown
from ood.presets import BUILT_IN, TRANSFORMS, factory_of, hub_folder, resolve
from ood.version import __version__
from ood.workspace import Workspace, replacing

POOLS = ("cls", "mean", "both")
_SUFFIXES = re.compile(r"(\.(pth?|tar|ckpt|bin|torch|safetensors))+$", re.IGNORECASE)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    checksum: str
    branch: str | None = None

    @classmethod
    def at(cls, file: str | PathLike[str], branch: str | None = None) -> "Checkpoint":
        if not (path := Path(file).expanduser().absolute()).is_file():
            problem = "is a folder; name the file in it" if path.is_dir() else "does not exist"
            raise OodError(f"The checkpoint {file} {problem}.")
        return cls(path, file_checksum(path), branch)

    @property
    def title(self) -> str:
        return _SUFFIXES.sub("", self.path.name) + (f"-{self.branch}" if self.branch else "")


@dataclass(frozen=True)
class ModelSpec:
    model: str  # for an `nn.Module`, the name of its class
    name: str | None = None
    transform: str | None = None
    checkpoint: Checkpoint | None = None
    layer: str | None = None
    pool: str | None = None
    frames: int | None = None
    module: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.transform is not None and self.transform not in TRANSFORMS:
            raise unknown("transform", self.transform, TRANSFORMS)
        if self.pool is not None and self.pool not in POOLS:
            raise unknown("pooling", self.pool, POOLS)
        if self.built_in and not self.checkpoint:
            what = BUILT_IN[resolve(self.model)]
            raise OodError(f"{self.model} is {what}; give its weights with --checkpoint FILE.")
        if (factory := factory_of(self.model)) and not factory[0].is_file():
            raise OodError(f"The factory's file {factory[0]} does not exist.")
        if self.model.lower().endswith(".py"):
            raise OodError(f"Name the function that builds the model: {self.model}:FUNCTION.")

    @property
    def custom(self) -> bool:
        """Whether the user's own code defines the model."""
        return self.module is not None or factory_of(self.model) is not None

    @property
    def built_in(self) -> bool:
        return not self.custom and resolve(self.model) in BUILT_IN

    @property
    def local(self) -> bool:
        """Whether the model can change while its name and checkpoint do not."""
        return self.custom or hub_folder(self.model) is not None

    @property
    def shown(self) -> str:
        base = resolve(self.model) if self.local else self.model
        if self.checkpoint:  # many runs end in a last.ckpt, so a file's name is not enough
            base += f"@{self.checkpoint.title}-{self.checkpoint.checksum[:6]}"
        return self.name or base

    @property
    def id(self) -> str:
        """A name that stands for pretrained weights never stands for a checkpoint's too."""
        base = self.model if self.module is not None else resolve(self.model)
        if self.checkpoint and not (self.built_in or self.custom):
            base += f"@{self.checkpoint.title}"
        return self.name or base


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
    if len(models) == 1 and checkpoints:
        models = models * len(checkpoints)
    if checkpoints and len(checkpoints) != len(models):
        raise OodError(
            f"Give one --checkpoint for each --model, not {len(checkpoints)} for {len(models)}; "
            "or one --model with several."
        )
    if names and len(names) != len(models):
        raise OodError(f"Give one --name for each model, not {len(names)} for {len(models)}.")
    if len(set(names)) < len(names) or not all(name.strip() for name in names):
        raise OodError("Give each model a --name of its own, and none that is empty.")
    if branch and not checkpoints:
        raise OodError("--branch chooses an encoder inside a --checkpoint; give one.")
    specs = []
    for model, name, file in zip_longest(models, names, checkpoints):
        named = isinstance(model, str | PathLike)
        if not named and (isinstance(model, type) or not hasattr(model, "state_dict")):
            raise OodError(f"A model is a name or an nn.Module, not a {type(model).__name__}.")
        specs.append(
            ModelSpec(
                model=str(model) if named else type(model).__name__,
                name=name,
                transform=transform,
                checkpoint=None if file is None else Checkpoint.at(file, branch),
                layer=None if layer is None else str(layer),
                pool=pool,
                frames=frames,
                module=None if named else model,
            )
        )
    return list(dict.fromkeys(specs))


@dataclass(frozen=True)
class Description:
    """A loaded model's part of a recipe."""

    encoder: dict[str, Any]  # architecture, weights digest, layer, pool; `frames` if it takes clips
    pixels: dict[str, Any]  # mode, resize, size, interpolation, mean, std
    dim: int


def recall(workspace: Workspace, spec: ModelSpec) -> Description | None:
    """The description from the last time that this model was loaded: importing torch is slow."""
    if spec.local:
        return None
    try:
        saved = json.loads(_file(workspace, spec).read_bytes())
        sound = saved["check"] == fingerprint(saved["description"])
        return Description(**saved["description"]) if sound else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(workspace: Workspace, spec: ModelSpec, description: Description) -> None:
    if spec.local:
        return
    saved = {"description": asdict(description), "check": fingerprint(asdict(description))}
    with replacing(_file(workspace, spec)) as scratch:
        scratch.write_text(json.dumps(saved), encoding="utf-8")


def _file(workspace: Workspace, spec: ModelSpec) -> Path:
    request = {**vars(spec), "model": resolve(spec.model), "name": None}
    if spec.checkpoint:
        request["checkpoint"] = [spec.checkpoint.checksum, spec.checkpoint.branch]
    key = fingerprint([request, version("timm"), __version__])
    return workspace.local / "encoders" / f"{key}.json"
