"""Named choices that both extraction and the commands that find its stores must know."""

from typing import Any

ALIASES = {
    "dino": "vit_base_patch16_224.dino",
    "dino-small": "vit_small_patch16_224.dino",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.tv_in1k",
}

_IMAGENET = {
    "interpolation": "bilinear",
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}
TRANSFORMS: dict[str, dict[str, Any]] = {
    "cdfsl": {"mode": "squash", "resize": (257, 257), "size": (224, 224), **_IMAGENET},
    "vssl": {"mode": "short", "resize": (128, 128), "size": (112, 112), **_IMAGENET},
}

CLIPS = 5
CLIP_SECONDS = 2
IMAGE_ENCODER_FRAMES = 4


def resolve(model: str) -> str:
    return ALIASES.get(model.lower(), model)
