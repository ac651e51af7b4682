"""Building a model and describing it."""

import hashlib
import json
import math
from difflib import get_close_matches
from typing import Any, NamedTuple

import timm
import torch
from torch import nn

from ood.errors import OodError, some
from ood.extract.encoders.spec import Description, ModelSpec
from ood.presets import ALIASES, TRANSFORMS, resolve


class Model(NamedTuple):
    """`module` maps normalised (n, 3, [frames,] height, width) to (n, dim)."""

    module: nn.Module
    description: Description


def load(spec: ModelSpec) -> Model:
    module = _pretrained(resolve(spec.model))
    pixels = TRANSFORMS[spec.transform] if spec.transform else timm_pixels(module)
    encoder = {"architecture": module.pretrained_cfg["architecture"], "weights": digest(module)}
    config = module.pretrained_cfg
    if config.get("fixed_input_size") and tuple(config["input_size"][1:]) != tuple(pixels["size"]):
        if not hasattr(module, "set_input_size"):
            raise OodError(
                f"{spec.model} takes only {config['input_size'][1]} px; drop --transform."
            )
        module.set_input_size(img_size=tuple(pixels["size"]))
    return describe(module, encoder, pixels)


def describe(module: nn.Module, encoder: dict[str, Any], pixels: dict[str, Any]) -> Model:
    """Freeze a model, and run it once to learn the size of its features."""
    module.eval().requires_grad_(False)
    with torch.inference_mode():
        output = module(torch.zeros(input_shape(encoder, pixels)))
    if output.ndim != 2:
        raise OodError(f"The model gives shape {tuple(output.shape)}, not one vector per input.")
    encoder, pixels = json.loads(json.dumps([encoder, pixels]))  # as a store will give them back
    return Model(module, Description(encoder, pixels, output.shape[1]))


def input_shape(encoder: dict[str, Any], pixels: dict[str, Any]) -> tuple[int, ...]:
    return (1, 3, *([encoder["frames"]] if "frames" in encoder else []), *pixels["size"])


def digest(module: nn.Module) -> str:
    """The same for the same tensors, whatever file they came from."""
    state = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        if not name.endswith("num_batches_tracked"):
            state.update(f"{name}{tuple(tensor.shape)}".encode())
            state.update(tensor.detach().float().cpu().contiguous().numpy())
    return state.hexdigest()


def timm_pixels(module: nn.Module) -> dict[str, Any]:
    """The preprocessing in the weights' own configuration."""
    config = timm.data.resolve_model_data_config(module)
    size = config["input_size"][1:]
    return {
        "mode": {"center": "short"}.get(config["crop_mode"], config["crop_mode"]),
        "resize": [math.floor(side / config["crop_pct"]) for side in size],
        "size": size,
        **{key: config[key] for key in ("interpolation", "mean", "std")},
    }


def _pretrained(name: str) -> Any:
    known = timm.list_pretrained()
    architectures = {one.partition(".")[0] for one in known}
    if name not in known and name not in architectures and not name.startswith("hf-hub:"):
        close = get_close_matches(name, [*ALIASES, *known], n=3)
        raise OodError(
            f"{name!r} is neither an alias ({some(ALIASES, 20)}) nor a timm model with pretrained "
            f"weights.{f' Close names: {some(close)}.' if close else ''}"
        )
    try:
        return timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # the hub client, its HTTP library and timm each have their own
        reason = str(error).strip().partition("\n")[0]
        raise OodError(f"The weights of {name} could not be fetched: {reason}") from error
