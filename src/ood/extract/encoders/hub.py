"""Image and video models through transformers: `hf:REPO` and `hf:FOLDER`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from ood.digests import fingerprint
from ood.errors import OodError, some
from ood.extract.decode.pixels import Geometry
from ood.extract.encoders.backbone import Backbone, explaining
from ood.extract.encoders.readout import leading_tokens
from ood.extract.encoders.spec import ModelSpec
from ood.presets import TRANSFORMS, hub_folder

_ANY_FRAME_COUNT = {"videomae": "num_frames", "vjepa2": "frames_per_clip"}
_IDLE_SETTINGS = ("transformers_version", "id2label", "label2id", "architectures")
_CHOOSE = "Choose the preprocessing with --transform, or wrap the model in a factory file."


def build(spec: ModelSpec) -> Backbone:
    if find_spec("transformers") is None:
        raise OodError(f"{spec.model} needs transformers: pip install 'ood-probes[hf]'.")
    folder = hub_folder(spec.model)
    if folder and not (folder / "config.json").is_file():
        raise OodError(f"{folder} has no config.json; name a folder made by `save_pretrained`.")
    place = str(folder or spec.model.removeprefix("hf:"))
    with _quiet(), explaining(f"{spec.model} could not be loaded"):
        config, settings = _configuration(place, spec)
        frames = _frames(config, spec)
        pixels = TRANSFORMS[spec.transform] if spec.transform else _pixels(place, bool(frames))
        module = HubModel(_network(place, config, spec), resized=spec.transform is not None)
    recipe = {"config": fingerprint(settings)[:16]}
    return Backbone(module, f"hf:{config.model_type}", pixels, frames, module.pool, "net", recipe)


class HubModel(nn.Module):
    """The model's own pooled output; failing that, its class token, or else the mean."""

    def __init__(self, net: Any, resized: bool) -> None:
        super().__init__()
        self.net = net
        takes = inspect.signature(net.forward).parameters
        offered = {"skip_predictor": True, "interpolate_pos_encoding": resized}
        self.options = {key: value for key, value in offered.items() if key in takes and value}
        self.prefix, has_class_token = leading_tokens(net)
        self.pool: str | None = "cls" if has_class_token else "mean"
        if getattr(net.config, "use_mean_pooling", False):
            self.pool = "mean"
        ends = (getattr(net, end, None) for end in ("pooler", "head", "post_layernorm"))
        if any(end is not None and list(end.parameters()) for end in ends):
            self.pool = None  # more is done to the pooled tokens than --pool does

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output = self._run(x)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state.float()
        if hidden.ndim > 3:
            return hidden.flatten(2).mean(2)
        return hidden[:, 0] if self.pool == "cls" else hidden[:, self.prefix :].mean(1)

    def forward_features(self, x: torch.Tensor) -> torch.Tensor:
        return self._run(x).last_hidden_state

    def _run(self, x: torch.Tensor) -> Any:
        return self.net(x.transpose(1, 2) if x.ndim == 5 else x, **self.options, return_dict=True)


def _configuration(place: str, spec: ModelSpec) -> tuple[Any, dict[str, Any]]:
    """The configuration, and the settings in its file that can shape features."""
    from transformers import CONFIG_MAPPING, AutoConfig, PretrainedConfig

    saved, _ = PretrainedConfig.get_config_dict(place)
    if (kind := saved.get("model_type")) not in CONFIG_MAPPING:
        raise OodError(
            f"{spec.model} is not an architecture that transformers has ({kind}), and code from a "
            "model's repository is never run. Build it in a factory file."
        )
    settings = {k: v for k, v in saved.items() if k not in _IDLE_SETTINGS and k[0] != "_"}
    config = AutoConfig.from_pretrained(place, trust_remote_code=False)
    if kind == "vit_mae":
        config.mask_ratio = 0.0
    return config, settings


def _frames(config: Any, spec: ModelSpec) -> int | None:
    own = getattr(config, "frames_per_clip", None) or getattr(config, "num_frames", None)
    if not spec.frames or config.model_type not in _ANY_FRAME_COUNT:
        return own
    if spec.frames % config.tubelet_size:
        raise OodError(
            f"{spec.model} takes --frames in multiples of {config.tubelet_size}, not {spec.frames}."
        )
    setattr(config, _ANY_FRAME_COUNT[config.model_type], spec.frames)
    return spec.frames


def _network(place: str, config: Any, spec: ModelSpec) -> Any:
    from transformers import AutoModel

    options = {"trust_remote_code": False, "dtype": torch.float32}
    report: dict[str, Any] = {"missing_keys": []}
    if spec.checkpoint:
        whole = AutoModel.from_config(config, **options)
    else:
        whole, report = AutoModel.from_pretrained(
            place, config=config, output_loading_info=True, **options
        )
    net = getattr(whole, "vision_model", whole)
    if not net.main_input_name.startswith("pixel_values") or config.is_encoder_decoder:
        raise OodError(f"{spec.model} is a {config.model_type}, not an image or video encoder.")
    if hasattr(getattr(net, "pooler", None), "dense"):  # a head, and most often an untrained one
        net.pooler = None
    used = {id(weight) for weight in net.state_dict(keep_vars=True).values()}
    weights = whole.state_dict(keep_vars=True)
    missing = [key for key in sorted(report["missing_keys"]) if id(weights.get(key)) in used]
    # A bias on the keys shifts all of a query's scores alike, and VideoMAE's files have none.
    if missing := [key for key in missing if not key.endswith("attention.key.bias")]:
        raise OodError(f"The weights of {spec.model} lack {some(missing, 6)}.")
    return net


def _pixels(place: str, video: bool) -> dict[str, Any]:
    """The processor's settings as a recipe holds them, once they are seen to give its pixels."""
    from transformers import AutoImageProcessor, AutoVideoProcessor

    with explaining("The model's preprocessing cannot be read", _CHOOSE):
        kind = AutoVideoProcessor if video else AutoImageProcessor
        processor = kind.from_pretrained(place, trust_remote_code=False)
        pixels = {**_geometry(processor), **_statistics(processor)}
        rows, columns = np.mgrid[:300, :400]
        waves = [np.sin(rows / 23), np.sin(columns / 29), np.sin((rows + columns) / 37)]
        picture = (127 + 100 * np.stack(waves, -1)).astype(np.uint8)
        given = processor([picture] * 2 if video else picture, return_tensors="pt")
        theirs = next(value for key, value in given.items() if key.startswith("pixel_values"))
    theirs = theirs.flatten(0, -4)[0].movedim(0, -1).numpy() * pixels["std"] + pixels["mean"]
    ours = Geometry.of(pixels)(Image.fromarray(picture)) / 255
    if ours.shape != theirs.shape or abs(ours - theirs).mean() > 0.03:
        raise OodError(f"{type(processor).__name__} does more than resize and crop. {_CHOOSE}")
    return pixels


def _geometry(processor: Any) -> dict[str, Any]:
    short = processor.size.get("shortest_edge")
    resize = size = [short] * 2 if short else [processor.size[k] for k in ("height", "width")]
    if short and getattr(processor, "crop_pct", None):  # ConvNeXt's rule
        short = int(short / processor.crop_pct) if short < 384 else None
        resize = [short] * 2 if short else size
    elif getattr(processor, "do_center_crop", False):
        size = [processor.crop_size[key] for key in ("height", "width")]
    return {
        "mode": "short" if short else "squash",
        "resize": resize,
        "size": size,
        "margin": "floor",
        "interpolation": Image.Resampling(processor.resample).name.lower(),
    }


def _statistics(processor: Any) -> dict[str, Any]:
    """Rescaling and normalising as one mean and deviation, of pixels that run from 0 to 1."""
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    offset = bool(getattr(processor, "offset", False))
    values = {"mean": np.add(mean, offset), "std": std}
    return {k: (np.broadcast_to(v, 3) / scale).round(8).tolist() for k, v in values.items()}


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers lists every head that it leaves out; what matters is checked here."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
