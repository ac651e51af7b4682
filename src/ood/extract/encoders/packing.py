"""Faster transformer and ResNet blocks on x86, through oneDNN as torch's compiler uses it."""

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


class _PackedConvolution:
    """Ends in a ReLU. The best layout depends on the input's size, so the first input decides."""

    def __init__(self, layer: nn.Conv2d) -> None:
        self.weight, self.bias = layer.weight, layer.bias
        self.form = (layer.padding, layer.stride, layer.dilation, layer.groups)

    def __call__(self, x: torch.Tensor, add: torch.Tensor | None = None) -> torch.Tensor:
        if not (weight := self.weight).is_mkldnn:
            weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.form, x.shape)
            self.weight = weight
        convolve, given = torch.ops.mkldnn._convolution_pointwise, (weight, self.bias, *self.form)
        if add is None:
            return convolve(x, *given, "relu", [], "")
        return convolve.binary(x, add, *given, "add", None, "relu", [], None)


class _PackedBottleneck(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.steps = [_PackedConvolution(one) for one in (block.conv1, block.conv2, block.conv3)]
        self.shortcut = block.downsample or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, second, last = self.steps
        x = x.to(first.weight.dtype)
        return last(second(first(x)), self.shortcut(x).to(x.dtype))


def pack(module: nn.Module, reduced: bool) -> None:
    """Rewrite timm's attention, MLPs and bottlenecks in place, where nothing else looks inside."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return
    users_code = isinstance(module, Guarded)
    layer: Any
    for path, layer in list(module.named_modules()):
        if not users_code and _is_plain_bottleneck(layer):
            module.set_submodule(path, _PackedBottleneck(layer))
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


def _is_plain_bottleneck(layer: nn.Module) -> bool:
    """Three convolutions and ReLUs, with their BatchNorms folded, and no hook to read them."""
    if (type(layer).__module__, type(layer).__name__) != ("timm.models.resnet", "Bottleneck"):
        return False
    kinds = {"conv": nn.Conv2d, "act": nn.ReLU}
    return not any(part._forward_hooks for part in layer.modules()) and all(
        name == "downsample" or type(part) is kinds.get(name[:-1], nn.Identity)
        for name, part in layer.named_children()
    )


def _is_exact_gelu(layer: nn.Module) -> bool:
    return is_timm(layer, "GELU") or (type(layer) is nn.GELU and layer.approximate == "none")
