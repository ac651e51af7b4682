"""Building a model and describing it."""

import json
import logging
import sys
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import nn

from ood.errors import OodError
from ood.extract.encoders.backbone import Backbone, digest, explaining, noise
from ood.extract.encoders.checkpoints import load_checkpoint
from ood.extract.encoders.guard import Guarded, check_repeatable
from ood.extract.encoders.readout import Readout, layer_name, stages, token_count
from ood.extract.encoders.spec import Description, ModelSpec
from ood.extract.encoders.trace import trace
from ood.presets import TRANSFORMS

log = logging.getLogger("ood")

_ADVICE = (
    "State the model's size and frames in its `ood_input`, such as "
    '`model.ood_input = {"size": 112, "frames": 16}`.'
)


class Model(NamedTuple):
    """`module` maps normalised (n, 3, [frames,] height, width) to (n, dim)."""

    module: nn.Module
    description: Description


def load(spec: ModelSpec) -> Model:
    backbone = _backbone(spec)
    backbone.module.eval()
    encoder: dict[str, Any] = {"architecture": backbone.architecture}
    with explaining(f"The weights of {spec.shown} cannot be read"):
        if spec.checkpoint:
            load_checkpoint(backbone.body, spec.checkpoint)
        encoder["weights"] = digest(backbone.body)
    encoder |= backbone.recipe | ({"frames": backbone.frames} if backbone.frames else {})
    pixels = TRANSFORMS[spec.transform] if spec.transform else backbone.pixels
    if spec.checkpoint and not spec.built_in and not spec.transform:
        log.info("%s: a checkpoint names no preprocessing; using %s.", spec.shown, _words(pixels))
    shape = input_shape(encoder, pixels)
    advice = "Try without --transform and --frames." if spec.transform or spec.frames else ""
    with (
        explaining(
            f"{spec.shown} fails on a batch of shape {shape}", advice or _ADVICE * spec.custom
        ),
        redirect_stdout(sys.stderr),
    ):
        _fit(backbone.module, spec, tuple(pixels["size"]))
        module = _readout(backbone, spec, encoder, shape)
        model = describe(module, encoder, pixels)
        if spec.custom:
            seen = trace(module, noise(shape))
            model.description.encoder["code"] = seen.digest
            model = model._replace(module=Guarded(module, seen).eval())
            check_repeatable(model.module, shape)
    return model


def describe(module: nn.Module, encoder: dict[str, Any], pixels: dict[str, Any]) -> Model:
    """Freeze a model, and run it once to learn the size of its features."""
    for weight in module.eval().parameters():
        weight.requires_grad = False
    with torch.no_grad():
        output = module(noise(input_shape(encoder, pixels)))
    if output.ndim != 2:
        raise OodError(f"The model gives shape {tuple(output.shape)}, not one vector per input.")
    if not output.isfinite().all():
        raise OodError("The model gives NaN or infinite features; check its weights.")
    encoder, pixels = json.loads(json.dumps([encoder, pixels]))  # as a store will give them back
    return Model(module, Description(encoder, pixels, output.shape[1]))


def input_shape(encoder: dict[str, Any], pixels: dict[str, Any]) -> tuple[int, ...]:
    return (1, 3, *([encoder["frames"]] if "frames" in encoder else []), *pixels["size"])


def _backbone(spec: ModelSpec) -> Backbone:
    """Each family imports its own libraries, which take seconds."""
    family = "hub" if spec.model.startswith("hf:") else "timm_models"
    if spec.custom or spec.built_in:
        family = "factories" if spec.custom else "papers"
    return import_module(f"ood.extract.encoders.{family}").build(spec)


def _fit(module: Any, spec: ModelSpec, size: tuple[int, ...]) -> None:
    """Resample the positions of a timm model that was built for another size."""
    config = getattr(module, "pretrained_cfg", {})
    if config.get("fixed_input_size") and tuple(config["input_size"][1:]) != size:
        if hasattr(module, "set_input_size"):
            module.set_input_size(img_size=size)
        elif not spec.custom:
            side = config["input_size"][1]
            raise OodError(f"{spec.model} takes only {side} px; drop --transform.")


def _readout(
    backbone: Backbone, spec: ModelSpec, encoder: dict[str, Any], shape: tuple[int, ...]
) -> nn.Module:
    """Notes in `encoder` a layer or a pooling that is not the model's own."""
    layer = None if spec.layer is None else layer_name(backbone.body, spec.layer)
    pool = None if spec.pool == backbone.pool and layer is None else spec.pool
    if layer is None and pool is None and not spec.custom:
        return backbone.module
    blocks = stages(backbone.body)
    tokens = None
    if layer is not None and blocks and layer not in blocks:
        tokens = token_count(backbone, blocks[-1], noise(shape))
    readout = Readout(backbone, layer, pool, tokens)
    encoder |= {key: value for key, value in (("layer", layer), ("pool", pool)) if value}
    return readout


def _words(pixels: dict[str, Any]) -> str:
    mean, std = ("/".join(f"{value:.3g}" for value in pixels[key]) for key in ("mean", "std"))
    resize = f"{pixels['interpolation']} resize to {pixels['resize'][0]}"
    return f"{resize}, crop {pixels['size'][0]}, mean {mean}, std {std}"
