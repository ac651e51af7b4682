"""Named choices that both extraction and the commands that find its stores must know."""

import os
from pathlib import Path
from typing import Any

ALIASES = {
    "dino": "vit_base_patch16_224.dino",
    "dino-small": "vit_small_patch16_224.dino",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.tv_in1k",
}

_VIDEO_METHODS = ("simclr", "moco", "byol", "simsiam", "dino", "mae", "supervised")
# Architectures defined here. Their weights come from --checkpoint.
BUILT_IN = {
    **{f"v-{method}": "the video paper's ViT-B" for method in _VIDEO_METHODS},
    "resnet10": "the few-shot paper's ResNet10",
}

_IMAGENET = {
    "interpolation": "bilinear",
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}
TRANSFORMS: dict[str, dict[str, Any]] = {
    "cdfsl": {"mode": "squash", "resize": (257, 257), "size": (224, 224), **_IMAGENET},
    "imagenet": {"mode": "short", "resize": (256, 256), "size": (224, 224), **_IMAGENET},
    "vssl": {"mode": "short", "resize": (128, 128), "size": (112, 112), **_IMAGENET},
}

CLIPS = 5
CLIP_SECONDS = 2
IMAGE_ENCODER_FRAMES = 4


def resolve(model: str) -> str:
    """The same name for an alias and what it stands for, and wherever a file or folder lies."""
    if factory := factory_of(model):
        return f"{factory[0].name}:{factory[1]}"
    if folder := hub_folder(model):
        return f"hf:{folder.name}"
    base, at, checkpoint = model.partition("@")
    if at:
        return f"{resolve(base)}@{checkpoint}"
    return model.lower() if model.lower() in BUILT_IN else ALIASES.get(model.lower(), model)


def factory_of(model: str) -> tuple[Path, str] | None:
    """The file and the function of `FILE.py:FACTORY`."""
    file, _, function = model.rpartition(":")
    if file.lower().endswith(".py") and function.isidentifier():
        return Path(file).expanduser(), function
    return None


def hub_folder(model: str) -> Path | None:
    """The folder of `hf:FOLDER`, as opposed to `hf:REPO`."""
    if not model.startswith("hf:") or not (place := model[3:]):
        return None
    folder = Path(place).expanduser()
    local = place.startswith(".") or folder.is_absolute() or folder.is_dir()
    return Path(os.path.abspath(folder)) if local else None  # noqa: PTH100 (keeps a link's name)
