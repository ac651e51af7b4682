"""Rewrites that make a frozen model cheaper and leave its features as they were."""

import copy
import logging
from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

log = logging.getLogger("ood")


def streamlined(module: nn.Module, shape: tuple[int, ...]) -> nn.Module:
    """A rewritten copy of `module`; or a plain copy, if the rewrite changes its answer to noise."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    rewritten = copy.deepcopy(module)
    try:
        with torch.no_grad():
            expected = _fold_batch_norms(rewritten, noise)
            _keep_class_token(rewritten)
            if (rewritten(noise) - expected).norm() <= 1e-4 * expected.norm():
                return rewritten
    except (RuntimeError, AttributeError, TypeError, IndexError) as error:
        log.debug("No shortcuts for this model: %s", error)
    return copy.deepcopy(module)


def _fold_batch_norms(module: nn.Module, example: torch.Tensor) -> torch.Tensor:
    """Merge each BatchNorm into the convolution that feeds it. Returns the unmerged output."""
    latest: list[Any] = [None, None]  # a convolution and its output
    pairs: dict[Any, Any] = {}

    def after_convolution(layer: nn.Module, _: Any, output: torch.Tensor) -> None:
        latest[:] = layer, output

    def before_norm(layer: nn.Module, inputs: Any) -> None:
        if inputs[0] is latest[1]:
            pairs[layer] = latest[0]

    hooks = []
    for layer in module.modules():
        if type(layer) in (nn.Conv2d, nn.Conv3d):
            hooks.append(layer.register_forward_hook(after_convolution))
        elif type(layer) in (nn.BatchNorm2d, nn.BatchNorm3d) or is_timm(layer, "BatchNormAct2d"):
            hooks.append(layer.register_forward_pre_hook(before_norm))
    output = module(example.clone())
    for hook in hooks:
        hook.remove()
    names = {layer: name for name, layer in module.named_modules()}
    for norm, convolution in pairs.items():
        if norm.running_mean is not None:
            module.set_submodule(names[convolution], fuse_conv_bn_eval(convolution, norm))
            module.set_submodule(names[norm], getattr(norm, "act", nn.Identity()))
    return output


class _ClassTokenBlock(nn.Module):
    """A last block: after attention tokens no longer mix, and only the class token is read."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        block = self.block
        x = x[:, :1] + block.ls1(block.attn(block.norm1(x))[:, :1])
        return x + block.ls2(block.mlp(block.norm2(x)))


def _keep_class_token(module: Any) -> None:
    plain = is_timm(module, "VisionTransformer") and module.global_pool == "token"
    if plain and is_timm(module.blocks[-1], "Block"):
        module.blocks[-1] = _ClassTokenBlock(module.blocks[-1])


def is_timm(layer: nn.Module, name: str) -> bool:
    """By name, since importing timm takes seconds that a user's own model need not wait."""
    return type(layer).__module__.startswith("timm.") and type(layer).__name__ == name
