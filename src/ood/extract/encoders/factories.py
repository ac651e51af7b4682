"""Users' own models: `FILE.py:FACTORY`, or an `nn.Module`."""

import copy
import logging
import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from ood.errors import OodError, unknown
from ood.extract.encoders.backbone import Backbone, digest, explaining
from ood.extract.encoders.spec import ModelSpec
from ood.presets import TRANSFORMS, factory_of

log = logging.getLogger("ood")

_MOST_PIXELS = 4096
_CHOICES = {
    "mode": ("short", "squash", "border"),
    "interpolation": tuple(method.name.lower() for method in Image.Resampling),
}


@torch.no_grad()
def build(spec: ModelSpec) -> Backbone:
    if factory := factory_of(spec.model):
        module = _from_file(*factory, weights_follow=spec.checkpoint is not None)
    else:
        with explaining(f"This {spec.model} cannot be copied", "Build it in a factory file."):
            module = _plain(copy.deepcopy(spec.module), spec.model)
    pixels = TRANSFORMS["imagenet"]
    if hasattr(module, "pretrained_cfg"):
        from ood.extract.encoders.timm_models import timm_pixels

        pixels = timm_pixels(module)
    stated = getattr(module, "ood_input", {})
    if not isinstance(stated, dict):
        raise OodError('`ood_input` is a dict, such as {"size": 112, "frames": 16}.')
    stated = {key: _setting(key, value) for key, value in stated.items()}
    frames = stated.pop("frames", None)
    pixels = {**pixels, **({"resize": stated["size"]} if "size" in stated else {}), **stated}
    return Backbone(module, "custom", pixels, frames and (spec.frames or frames))


def _setting(key: str, value: Any) -> Any:
    """One entry of `ood_input`, as a recipe holds it."""
    if key in _CHOICES:
        if value not in _CHOICES[key]:
            raise unknown(f"{key} in ood_input", str(value), _CHOICES[key])
        return value
    counts = {"size": 2, "resize": 2, "mean": 3, "std": 3, "frames": 1}
    if key not in counts:
        raise unknown("key in ood_input", str(key), [*counts, *_CHOICES])
    whole = key not in ("mean", "std")
    try:
        numbers = np.broadcast_to(np.asarray(value, float), counts[key])
    except (ValueError, TypeError):
        numbers = np.array([np.nan])
    if whole and not np.isin(numbers, np.arange(1, _MOST_PIXELS + 1)).all():
        several = "" if key == "frames" else ", or (height, width)"
        wanted = f"a whole number from 1 to {_MOST_PIXELS}{several}"
    elif not whole and not ((abs(numbers) <= 1).all() and (key == "mean" or numbers.min() > 0)):
        wanted = "one number or three, for pixels that run from 0 to 1"
    else:
        values = numbers.astype(int if whole else float).tolist()
        return values[0] if key == "frames" else values
    raise OodError(f"{key} in ood_input is {wanted}; not {value!r}.")


def _plain(module: Any, source: str) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise OodError(f"{source} gives a {type(module).__name__}, not an nn.Module.")
    outer = module
    module = getattr(module, "_orig_mod", module)  # what torch.compile wraps
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    if hasattr(outer, "ood_input"):
        module.ood_input = outer.ood_input
    return module.cpu().float()


def _from_file(file: Path, function: str, weights_follow: bool) -> nn.Module:
    source = f"{file.name}:{function}"
    with _beside(file) as space, explaining(f"{source} failed"), _located(file):
        with _seeded(0):
            exec(compile(file.read_bytes(), file, "exec"), vars(space))
        if not callable(factory := getattr(space, function, None)):
            own = (
                k for k, v in vars(space).items() if getattr(v, "__module__", 0) == space.__name__
            )
            raise unknown(f"function of {file.name}", function, own)
        with _seeded(0):
            module = _plain(factory(), source)
        if not weights_follow:
            with _seeded(1):
                if digest(factory()) != digest(module):
                    log.warning(
                        "%s has random weights, drawn here with seed 0. For trained ones, load "
                        "them in the factory or give --checkpoint FILE.",
                        source,
                    )
    return module


@contextmanager
def _located(file: Path) -> Iterator[None]:
    """Say which line of the factory's file an error came through."""
    try:
        yield
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        if not lines:
            raise
        with explaining(f"{file.name} failed at line {lines[-1]}"):
            raise


@contextmanager
def _beside(file: Path) -> Iterator[ModuleType]:
    """A namespace that imports the file's neighbours, and then forgets them.

    Another factory may have a `model.py` of its own. What the file prints stays out of `--json`.
    """
    folder, before = file.resolve().parent, set(sys.modules)
    space = sys.modules["_ood_factory"] = ModuleType("_ood_factory")
    space.__file__ = str(file.absolute())
    sys.path.insert(0, str(folder))
    try:
        with redirect_stdout(sys.stderr):
            yield space
    finally:
        sys.path.remove(str(folder))
        added = set(sys.modules) - before
        neighbours = {name for name in added if "." not in name and _lies_in(folder, name)}
        for name in added:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]


def _lies_in(folder: Path, name: str) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return any(Path(place).parent == folder for place in places or [])


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The same "random" weights in every run, and the caller's generators left as they were."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
