"""`--layer` and `--pool`: from any module's output to one vector per input."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from ood.errors import OodError, some, unknown
from ood.extract.encoders.backbone import Backbone

_CLASS_TOKENS = ("cls_token", "class_token", "class_embedding")
_OTHER_TOKENS = ("dist_token", "distillation_token", "reg_token", "register_tokens")


class _Reached(BaseException):
    """Carries a layer's output up its own thread's stack, and skips the layers after it."""


def stop(layer: nn.Module, inputs: Any, output: Any) -> None:
    raise _Reached(output)


def _until_stopped(model: nn.Module, x: torch.Tensor) -> Any:
    try:
        model(x)
    except _Reached as reached:
        [output] = reached.args
        return output[0] if isinstance(output, tuple) else output
    return None


class Readout(nn.Module):
    """Pools the output of `layer`; or without one, the model's tokens or its own output."""

    def __init__(
        self, backbone: Backbone, layer: str | None, pool: str | None, token_count: int | None
    ) -> None:
        super().__init__()
        self.model: Any = backbone.module
        self.layer, self.pool = layer, pool
        self.prefix, self.has_class_token = leading_tokens(backbone.body)
        self.prefers_mean = backbone.pool == "mean" or not self.has_class_token
        self.token_count = token_count  # of the last block; a layer with another has no class token
        if layer is not None:
            backbone.body.get_submodule(layer).register_forward_hook(stop)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output = self.unpooled(x)
        if len(x) == 1 and output.ndim < 2:  # the model ends in squeeze()
            output = output.reshape(1, -1)
        if output.ndim < 2 or len(output) != len(x):
            raise OodError(
                f"{self._source} gives shape {tuple(output.shape)} for {len(x)} inputs; "
                "features need one row for each."
            )
        if output.ndim == 2:
            if self.pool:
                raise OodError(
                    f"{self._source} gives one vector, so --pool has nothing to pool; "
                    "choose an earlier --layer."
                )
            return output
        tokens = output.ndim == 3
        pool = self.pool or ("cls" if tokens and not self.prefers_mean else "mean")
        if pool != "mean" and not (tokens and self.has_class_token):
            raise OodError(f"{self._source} has no class token; use --pool mean.")
        if not tokens:
            return self._channels_first(output, x).flatten(2).float().mean(2)
        if self.prefix and self.token_count not in (None, output.shape[1]):
            raise OodError(f"{self._source} does not hold the model's tokens; choose a block.")
        parts = {"cls": output[:, 0].float(), "mean": output[:, self.prefix :].float().mean(1)}
        return torch.cat(list(parts.values()), 1) if pool == "both" else parts[pool]

    def unpooled(self, x: torch.Tensor) -> torch.Tensor:
        if self.layer is None:
            run = getattr(self.model, "forward_features", self.model) if self.pool else self.model
            return self._tensor(run(x))
        if (output := _until_stopped(self.model, x)) is None:
            raise RuntimeError(f"the layer {self.layer} never runs")
        return self._tensor(output)

    @property
    def _source(self) -> str:
        return "The model" if self.layer is None else f"The layer {self.layer}"

    def _tensor(self, output: Any) -> torch.Tensor:
        if isinstance(output, Mapping) and "last_hidden_state" in output:
            output = output["last_hidden_state"]
        if not isinstance(output, torch.Tensor):
            raise OodError(
                f"{self._source} gives a {type(output).__name__}, not a tensor. Return the "
                "features alone, or choose a --layer that does."
            )
        return output

    def _channels_first(self, maps: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """A square input makes square maps, which shows where their channels are."""
        a, b, c = maps.shape[-3:]
        last = getattr(self.model, "output_fmt", None) == "NHWC"
        if x.shape[-1] == x.shape[-2] and (a == b) != (b == c):
            last = a == b
        return maps.movedim(-1, 1) if last else maps


def leading_tokens(module: nn.Module) -> tuple[int, bool]:
    """How many tokens come before the patches, and whether the first is a class token."""
    stated: Any = next((m for m in module.modules() if hasattr(m, "num_prefix_tokens")), None)
    if stated is not None:
        count = stated.num_prefix_tokens
        return count, getattr(stated, "has_class_token", count > 0)
    sizes = {
        kind: weight.numel() // weight.shape[-1]
        for name, weight in module.named_parameters()
        if (kind := name.rpartition(".")[2]) in _CLASS_TOKENS + _OTHER_TOKENS
    }
    return sum(sizes.values()), any(kind in sizes for kind in _CLASS_TOKENS)


@torch.no_grad()
def token_count(backbone: Backbone, block: str, example: torch.Tensor) -> int | None:
    with backbone.body.get_submodule(block).register_forward_hook(stop):
        output = _until_stopped(backbone.module, example)
    return output.shape[1] if getattr(output, "ndim", 0) == 3 else None


def layer_name(body: nn.Module, layer: str) -> str:
    """The submodule that a name, or the number of a block or stage, stands for."""
    names = [name for name, _ in body.named_modules(remove_duplicate=False) if name]
    if layer in names:
        return layer
    if not re.fullmatch(r"-?[0-9]+", layer):
        near = [name for name in names if name.rpartition(".")[0] == layer.rpartition(".")[0]]
        raise unknown("layer", layer, near if near and "." in layer else _outline(body))
    found = stages(body)
    if not -len(found) <= int(layer) < len(found):
        span = f"counts from 0 to {len(found) - 1}" if found else "has no numbered blocks"
        raise OodError(f"No --layer {layer}: this model {span}. Names: {some(_outline(body), 30)}.")
    return found[int(layer)]


def stages(body: Any) -> list[str]:
    """timm's list of a model's stages; failing that, the model's longest list of blocks."""
    if isinstance(info := getattr(body, "feature_info", None), list):
        return [stage["module"] for stage in info]
    if isinstance(body, nn.Sequential):
        return [name for name, _ in body.named_children()]
    lists = [(n, m) for n, m in body.named_modules() if isinstance(m, nn.ModuleList)]
    name, blocks = max(lists, key=lambda one: len(list(one[1].parameters())), default=("", []))
    return [f"{name}.{number}" for number in range(len(blocks))]


def _outline(body: nn.Module) -> list[str]:
    return list(dict.fromkeys([*stages(body), *(name for name, _ in body.named_children())]))
