"""timm's architectures, with their pretrained weights or ready for a checkpoint."""

import math
from difflib import get_close_matches
from typing import Any

import timm

from ood.errors import OodError, some
from ood.extract.encoders.backbone import Backbone, explaining
from ood.extract.encoders.spec import ModelSpec
from ood.presets import ALIASES, BUILT_IN, TRANSFORMS, resolve


def build(spec: ModelSpec) -> Backbone:
    name = resolve(spec.model)
    _check_name(name, pretrained=not spec.checkpoint)
    with explaining(f"{name} could not be fetched"):
        module = timm.create_model(name, pretrained=not spec.checkpoint, num_classes=0)
    pixels = timm_pixels(module)
    if spec.checkpoint and "." not in name and timm.is_model(name):
        # No tag: the statistics of timm's default weights say nothing about this checkpoint's.
        pixels |= {key: TRANSFORMS["imagenet"][key] for key in ("mean", "std")}
    return Backbone(module, module.pretrained_cfg["architecture"], pixels, pool=own_pool(module))


def own_pool(module: Any) -> str | None:
    pool = getattr(module, "global_pool", None) or getattr(module, "head", None)
    pool = getattr(pool, "global_pool", pool)
    distilled = hasattr(module, "head_dist")  # the mean of two tokens
    kind = getattr(pool, "pool_type", pool)
    return None if distilled else {"token": "cls", "avg": "mean"}.get(kind)  # type: ignore[arg-type]


def timm_pixels(module: Any) -> dict[str, Any]:
    """The preprocessing in the weights' own configuration."""
    config = timm.data.resolve_model_data_config(module)
    size = config["input_size"][1:]
    return {
        "mode": {"center": "short"}.get(config["crop_mode"], config["crop_mode"]),
        "resize": [math.floor(side / config["crop_pct"]) for side in size],
        "size": size,
        **{key: config[key] for key in ("interpolation", "mean", "std")},
    }


def _check_name(name: str, pretrained: bool) -> None:
    if name.startswith("hf-hub:") or ("." in name and timm.is_model_pretrained(name)):
        return
    if "." not in name and timm.is_model(name):
        if pretrained and not timm.is_model_pretrained(name):
            raise OodError(f"timm has no pretrained weights for {name}; give --checkpoint FILE.")
        return
    aliases = [*ALIASES, *BUILT_IN]
    close = get_close_matches(name, [*aliases, *timm.list_pretrained()], n=3)
    hint = f" Close names: {some(close)}." if close else ""
    if "/" in name or name.endswith((".pt", ".pth", ".tar", ".ckpt", ".safetensors")):
        hint = " A hub model is hf:REPO; a file of weights is --model NAME --checkpoint FILE."
    raise OodError(f"{name!r} is neither an alias ({some(aliases, 20)}) nor a timm model.{hint}")
