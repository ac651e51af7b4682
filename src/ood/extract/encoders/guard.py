"""Running users' code as the runner does: copied, channels last, in batches and in threads."""

import copy
import threading
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ood.errors import OodError
from ood.extract.encoders.backbone import noise
from ood.extract.encoders.readout import stop
from ood.extract.encoders.trace import Trace

_ONE_AT_A_TIME = threading.Lock()


class _ViewsMayCopy(TorchFunctionMode):
    """`x.view(n, -1)` assumes a layout in memory that a channels-last tensor does not have."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return func(*args, **(kwargs or {}))
        except RuntimeError:
            if func.__name__ not in ("view", "view_as"):
                raise
            return func(args[0].contiguous(), *args[1:], **(kwargs or {}))


class Guarded(nn.Module):
    def __init__(self, module: nn.Module, seen: Trace) -> None:
        super().__init__()
        self.module = module
        hooks = (hook for part in module.modules() for hook in part._forward_hooks.values())
        self.serial = seen.keeps_state or any(hook is not stop for hook in hooks)
        self.views = bool(seen.operations & {"view", "view_as"})

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with (
            _ONE_AT_A_TIME if self.serial else nullcontext(),
            _ViewsMayCopy() if self.views else nullcontext(),
        ):
            return self.module(x)


@torch.no_grad()
def check_repeatable(module: nn.Module, shape: tuple[int, ...]) -> None:
    """A sample's features must follow from that sample alone."""
    batch = noise((2, *shape[1:]), seed=1)
    batch[1] += 1
    module(batch.flip(0))  # so that anything left over from a call is of this size, and wrong
    other = copy.deepcopy(module)
    for weight in other.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    copied = other(batch.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1))
    together, alone = module(batch.clone()), module(batch[1:].clone())
    if _differ(copied, together) and _differ(module(batch.clone()), together):
        raise OodError(
            "The model gives different features each time it sees the same input. Turn off its "
            "dropout, masking or sampling when `self.training` is false."
        )
    if _differ(copied, together):
        raise OodError(
            "A copy of the model gives other features than the model: a hook or a lambda still "
            "points at the original. Use a method in its place, or --layer."
        )
    if _differ(alone, together[1:]):
        raise OodError(
            "The model's features depend on the other inputs in the batch. Give its BatchNorms "
            "running statistics, and reduce over no batch axis."
        )


def _differ(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape != b.shape or bool((a - b).float().norm() > 1e-3 * b.float().norm())
