"""Finding an architecture's tensors in a training checkpoint, and loading all of them or none."""

import argparse
import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from ood.errors import OodError, some
from ood.extract.encoders.spec import Checkpoint

log = logging.getLogger("ood")

Tensors = dict[str, torch.Tensor]

_NUMPY_SCALAR: Any = np.float64().__reduce__()[0]
_HARMLESS: list[Any] = [
    *(argparse.Namespace, PosixPath, PurePosixPath, _NUMPY_SCALAR, np.dtype),
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),  # as NumPy 1 saved it
    *{type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8", "?")},
]
_HEADS = {"fc", "head", "heads", "head_dist", "classifier", "last_linear"}
_TRAILING = re.compile(r"(^|[._])(ema|momentum|target|k|key)([._]|$)")
_TEACHER = re.compile(r"(^|[._])teacher([._]|$)")


def load_checkpoint(module: Any, checkpoint: Checkpoint) -> None:
    """A module may list other `spellings` of its tensors, and `accept` tensors of other sizes."""
    file, tensors = checkpoint.path.name, read_tensors(checkpoint.path)
    needed = {name: t for name, t in module.state_dict().items() if not _is_counter(name)}
    spellings = {name: name for name in needed} | getattr(module, "spellings", {})
    candidates = _candidates(tensors, needed, spellings)
    if not candidates:
        raise OodError(
            f"{file} holds none of this architecture's tensors. It needs {some(needed, 3)}; "
            f"the file has {some(tensors, 3) or 'no tensors'}. Check --model."
        )
    prefix = _choose(candidates, checkpoint)
    found = candidates[prefix]
    if hasattr(module, "accept"):
        module.accept(found)
        needed = module.state_dict()
    others = [other for other in candidates if other != prefix]
    nested = tuple(other for other in others if other.startswith(prefix))
    inside = (k for k in tensors if k.startswith(prefix) and not k.startswith(nested))
    spare = [name for key in inside if (name := key.removeprefix(prefix)) not in spellings]
    problems = {
        "missing": [prefix + name for name in needed if name not in found],
        "of another shape": [
            f"{prefix}{name} {tuple(tensor.shape)} for {tuple(needed[name].shape)}"
            for name, tensor in found.items()
            if tensor.shape != needed[name].shape
        ],
        "with no place in the model": [prefix + name for name in _of_encoder(module, spare)],
    }
    if any(problems.values()):
        listed = "; ".join(f"{len(v)} {k}: {some(v, 6)}" for k, v in problems.items() if v)
        also = f" It also holds {_titles(others)}; see --branch." if others else ""
        raise OodError(f"{file} does not fit this --model. Tensors {listed}.{also}")
    _check_heads(module, prefix, found, file)
    module.load_state_dict(module.state_dict() | found)
    if others and not checkpoint.branch:
        chosen, rest = _titles([prefix]), _titles(others)
        log.info("%s: using %s, not %s; --branch chooses.", file, chosen, rest)


def read_tensors(path: Path) -> Tensors:
    """Every tensor of a file, under the dotted path that leads to it. No code is run."""
    with path.open("rb") as file:
        start = file.read(40)
    if start.startswith(b"version https://git-lfs"):
        raise OodError(f"{path.name} is a Git LFS pointer; fetch the file with `git lfs pull`.")
    try:
        if start[8:9] == b"{":
            return load_file(path)
        with (
            torch.serialization.safe_globals(_HARMLESS),
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
        ):
            return dict(_flattened(torch.load(file, map_location="cpu", weights_only=True)))
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle raises nearly anything
        if held := re.search(r"GLOBAL (\S+)|(TorchScript)", str(error)):
            raise OodError(
                f"{path.name} holds more than weights ({held[1] or held[2]}), and loading that "
                "could run code. If you trust the file, load it yourself and save its state_dict "
                "alone."
            ) from error
        raise OodError(
            f"{path.name} is not a PyTorch or safetensors checkpoint, or is cut short. "
            "Download it again, or save it with `torch.save` and its default settings."
        ) from error


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path[:-1], value
    elif isinstance(value, Mapping | list | tuple):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(inner, f"{path}{key}.")


def _candidates(tensors: Tensors, needed: Tensors, spellings: dict[str, str]) -> dict[str, Tensors]:
    """By prefix, each copy of the encoder. An incomplete one counts, so that it can be refused."""
    keys: dict[str, dict[str, str]] = defaultdict(dict)
    for key in tensors:
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key))):
            if name := spellings.get(key[start:]):
                keys[key[:start]][name] = key
    fitting = {
        prefix: sum(tensors[key].shape == needed[name].shape for name, key in own.items())
        for prefix, own in keys.items()
    }
    candidates, taken = {}, set[str]()
    for prefix in sorted(keys, key=lambda one: (-fitting[one], -len(keys[one]))):
        # A block's `conv1.weight` is spelt like the stem's, but belongs to a better candidate.
        if taken.isdisjoint(keys[prefix].values()) and (
            not taken or fitting[prefix] * 4 > len(needed)
        ):
            candidates[prefix] = {name: tensors[key] for name, key in keys[prefix].items()}
            taken.update(keys[prefix].values())
    return candidates


def _choose(candidates: dict[str, Tensors], checkpoint: Checkpoint) -> str:
    file, left = checkpoint.path.name, list(candidates)
    if checkpoint.branch:
        branch = checkpoint.branch.strip(".") + "."
        left = [branch] if branch in left else [one for one in left if f".{branch}" in f".{one}"]
        if not left:
            raise OodError(
                f"{file} has no branch {checkpoint.branch!r}, only {_titles(candidates)}."
            )
    left = [one for one in left if _TEACHER.search(one)] or left
    left = [one for one in left if not _TRAILING.search(one)] or left
    first = candidates[left[0]]
    for other in (candidates[one] for one in left[1:]):
        if first.keys() != other.keys() or not all(first[k].equal(other[k]) for k in first):
            raise OodError(f"{file} holds several encoders: {_titles(left)}. Choose with --branch.")
    return left[0]


def _of_encoder(module: Any, spare: list[str]) -> list[str]:
    """The unused tensors that belong to the encoder, as opposed to a head, a decoder or a queue."""
    names = [*module.state_dict(), *getattr(module, "spellings", {})]
    parts = {name.partition(".")[0] for name in names}
    owners = {name.rpartition(".")[0] for name in names}
    derived = {name for name, _ in module.named_buffers()}

    def belongs(name: str) -> bool:
        first, *rest = name.split(".")
        if name in derived or _is_counter(name) or first == "mask_token":
            return False
        if first in _HEADS and (first not in parts or (rest and rest[0] in _HEADS)):
            return name.rpartition(".")[0] in owners
        if isinstance(module, nn.Sequential) and first.isdigit():
            return True
        return first in parts or hasattr(module, first) or first.endswith(("_token", "_tokens"))

    return list(filter(belongs, spare))


def _check_heads(module: nn.Module, prefix: str, found: Tensors, file: str) -> None:
    """No shape shows the number of heads. MoCo v3 is known by its prefix and fixed positions."""
    table = found.get("pos_embed")
    moco = prefix.endswith(("base_encoder.", "momentum_encoder."))
    small = moco and table is not None and table.shape[-1] == 384 and not table[0, 0].any()
    if small and any(getattr(part, "num_heads", 12) != 12 for part in module.modules()):
        raise OodError(
            f"{file} is MoCo v3's ViT-S, which has 12 attention heads. Use a factory that returns "
            'timm.create_model("vit_small_patch16_224.dino", num_classes=0, num_heads=12).'
        )


def _is_counter(name: str) -> bool:
    return name.endswith("num_batches_tracked")


def _titles(prefixes: Any) -> str:
    return some(prefix.rstrip(".") or "the top level" for prefix in prefixes)
