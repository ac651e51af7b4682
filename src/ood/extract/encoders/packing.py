"""Faster transformer blocks on an x86 processor, through oneDNN as torch's compiler uses it."""

from typing import Any

import torch
from torch import nn

from ood.extract.encoders.guard import Guarded
from ood.extract.encoders.shortcuts import is_timm


class _PackedLinear(nn.Module):
    """Its weights are laid out for the kernel once, where `nn.Linear`'s are at every call."""

    def __init__(self, linear: nn.Linear, gelu: bool) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight), linear.bias
        self.then: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.packed.dtype), self.packed, self.bias, *self.then
        )


def pack(module: nn.Module, reduced: bool) -> None:
    """Rewrite timm's attention and MLP layers in place, where nothing else looks inside them."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return
    users_code = isinstance(module, Guarded)
    layer: Any
    for layer in list(module.modules()):
        if _is_shared(layer, "Attention"):
            if reduced and not torch.cpu._is_amx_tile_supported():
                layer.fused_attn = False  # which there takes twice as long as its three steps
        elif not _is_shared(layer, "Mlp"):
            continue
        if users_code or any(part._forward_hooks for part in layer.children()):
            continue
        for name, part in list(layer.named_children()):
            if type(part) is nn.Linear:
                gelu = name == "fc1" and _is_exact_gelu(layer.act)
                setattr(layer, name, _PackedLinear(part, gelu))
                if gelu:
                    layer.act = nn.Identity()


def _is_shared(layer: nn.Module, name: str) -> bool:
    """Some of timm's models have a class of the same name, which may read its layers' weights."""
    return is_timm(layer, name) and type(layer).__module__.startswith("timm.layers.")


def _is_exact_gelu(layer: nn.Module) -> bool:
    return is_timm(layer, "GELU") or (type(layer) is nn.GELU and layer.approximate == "none")
