"""The papers' own architectures, with their tensors named as in the released checkpoints."""

import re

import torch
from timm.models.vision_transformer import Block
from torch import nn

from ood.errors import OodError
from ood.extract.encoders.backbone import Backbone
from ood.extract.encoders.spec import ModelSpec
from ood.presets import TRANSFORMS, resolve

_FRAMES = 16
_PATCH = (4, 16, 16)  # time, rows, columns
_GRID = 7  # patches along a side, in pretraining
_TIMM_SPELLING = {
    "enc_pos_embed": "pos_embed",
    "cuboid_embed": "patch_embed",
    "encoder.blocks": "blocks",
    "encoder_norm": "norm",
}


def build(spec: ModelSpec) -> Backbone:
    if resolve(spec.model) == "resnet10":
        return Backbone(ResNet10(), "resnet10", TRANSFORMS["cdfsl"], pool="mean")
    frames = spec.frames or _FRAMES
    if frames % _PATCH[0]:
        raise OodError(f"{spec.model} takes --frames in multiples of {_PATCH[0]}, not {frames}.")
    with torch.device("meta"):  # every tensor comes from the checkpoint
        module = VideoViT()
    module.to_empty(device="cpu")
    return Backbone(module, "video_vit_base", TRANSFORMS["vssl"], frames, pool="mean")


class VideoViT(nn.Module):
    """The ViT-B of Sarkar et al. (2023). Maps (n, 3, frames, height, width) to (n, width)."""

    num_prefix_tokens = 1

    def __init__(self, width: int = 768, depth: int = 12, heads: int = 12) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.enc_pos_embed = nn.Parameter(torch.zeros(1, 1 + 4 * _GRID**2, width))
        time, rows, columns = _PATCH
        self.cuboid_embed = nn.ModuleDict({"proj": nn.Linear(time * rows * columns * 3, width)})
        blocks = (
            Block(width, heads, qkv_bias=False, norm_layer=nn.LayerNorm) for _ in range(depth)
        )
        self.encoder = nn.ModuleDict({"blocks": nn.Sequential(*blocks)})
        self.encoder_norm = nn.LayerNorm(width)
        self.feature_info = [{"module": f"encoder.blocks.{number}"} for number in range(depth)]
        start = re.compile("|".join(_TIMM_SPELLING))
        self.spellings = {
            start.sub(lambda match: _TIMM_SPELLING[match[0]], name): name
            for name in self.state_dict()
        }

    def accept(self, tensors: dict[str, torch.Tensor]) -> None:
        """Make room for the positions of a model that was trained on longer or shorter clips."""
        table = tensors.get("enc_pos_embed", self.enc_pos_embed)
        if table.ndim == 3 and table.shape[1] > 1 and table.shape[1] % _GRID**2 == 1:
            self.enc_pos_embed.data = torch.zeros(1, table.shape[1], self.cls_token.shape[2])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.forward_features(x)[:, 1:].float().mean(1)

    def forward_features(self, x: torch.Tensor) -> torch.Tensor:
        grid = [side // patch for side, patch in zip(x.shape[2:], _PATCH, strict=True)]
        axes = [size for pair in zip(grid, _PATCH, strict=True) for size in pair]
        patches = x.movedim(1, -1).reshape(len(x), *axes, 3).permute(0, 1, 3, 5, 2, 4, 6, 7)
        tokens = self.cuboid_embed["proj"](patches.flatten(4).flatten(1, 3))
        tokens = torch.cat([self.cls_token.expand(len(x), -1, -1), tokens], 1)
        return self.encoder_norm(self.encoder["blocks"](tokens + self._positions(grid)))

    def _positions(self, grid: list[int]) -> torch.Tensor:
        """Trilinear, with the paper's scale of (new + 0.1) / old on every axis, changed or not.

        Written out because `interpolate`, on a CPU, copies an axis that keeps its length.
        """
        whole = self.enc_pos_embed
        table = whole[0, 1:].unflatten(0, (-1, _GRID, _GRID)).float()
        if list(table.shape[:3]) == grid:
            return whole
        for new in grid:  # each pass resamples the first axis, and moves it behind the other two
            old = len(table)
            steps = torch.arange(new, device=table.device)
            places = ((steps + 0.5) * old / (new + 0.1) - 0.5).clamp(0, old - 1)
            below, share = places.long(), places.frac().view(-1, 1, 1, 1)
            table = table[below].lerp(table[(below + 1).clamp(max=old - 1)], share).movedim(0, 2)
        return torch.cat([whole[:, :1], table.flatten(0, 2)[None].to(whole.dtype)], 1)


class ResNet10(nn.Module):
    """The backbone of Guo et al. (2020): a ResNet with one basic block in each stage."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            _convolution(3, 64, 7, 2),
            nn.BatchNorm2d(64),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            *(_Basic(*widths) for widths in ((64, 64), (64, 128), (128, 256), (256, 512))),
        )
        self.feature_info = [{"module": f"trunk.{number}"} for number in (2, 4, 5, 6, 7)]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.forward_features(x).float().mean((2, 3))

    def forward_features(self, x: torch.Tensor) -> torch.Tensor:
        return self.trunk(x)


class _Basic(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        widens = narrow != wide
        self.C1, self.BN1 = _convolution(narrow, wide, 3, 2 if widens else 1), nn.BatchNorm2d(wide)
        self.C2, self.BN2 = _convolution(wide, wide, 3, 1), nn.BatchNorm2d(wide)
        self.shortcut = _convolution(narrow, wide, 1, 2) if widens else nn.Identity()
        self.BNshortcut = nn.BatchNorm2d(wide) if widens else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        residual = self.BN2(self.C2(self.BN1(self.C1(x)).relu_()))
        return (residual + self.BNshortcut(self.shortcut(x))).relu_()


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
