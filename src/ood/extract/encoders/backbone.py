"""What every kind of model is turned into before its features are chosen."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from ood.errors import OodError


@dataclass
class Backbone:
    """`module` gives the model's own features, and its `forward_features` the unpooled ones."""

    module: nn.Module
    architecture: str
    pixels: dict[str, Any]
    frames: int | None = None
    pool: str | None = None  # the --pool that gives the model's own features, if one does
    inner: str = ""  # the part of `module` that names of layers and tensors start from
    recipe: dict[str, Any] = field(default_factory=dict)  # whatever else shapes the features

    @property
    def body(self) -> nn.Module:
        return getattr(self.module, self.inner) if self.inner else self.module


def digest(module: nn.Module) -> str:
    """The same for the same tensors, whatever file they came from."""
    state = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        if isinstance(tensor, torch.Tensor) and not name.endswith("num_batches_tracked"):
            state.update(f"{name}{tuple(tensor.shape)}".encode())
            state.update(tensor.detach().float().cpu().contiguous().numpy().reshape(-1).data)
    return state.hexdigest()


def noise(shape: tuple[int, ...], seed: int = 0) -> torch.Tensor:
    """An input with the same bits on every machine."""
    return torch.randint(-128, 128, shape, generator=torch.Generator().manual_seed(seed)) / 64


@contextmanager
def explaining(what: str, advice: str = "") -> Iterator[None]:
    """Report whatever other people's code raises as one line."""
    try:
        yield
    except (OodError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")[:400]
        raise OodError(f"{what}: {type(error).__name__}: {reason}. {advice}".strip()) from error
