"""The built-in architectures against plain implementations that read the checkpoint's tensors."""

import argparse
import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import ood
from ood.errors import OodError
from ood.extract.encoders import papers
from ood.presets import BUILT_IN, TRANSFORMS
from tests.support import class_folders, cli, picture


def vit_weights(width, depth, times=4):
    shapes = {"cls_token": (1, 1, width), "enc_pos_embed": (1, 1 + 49 * times, width)}
    layers = {"cuboid_embed.proj": (width, 3072), "encoder_norm": (width,)}
    for block in (f"encoder.blocks.{number}." for number in range(depth)):
        shapes[block + "attn.qkv.weight"] = (3 * width, width)
        layers |= {block + "norm1": (width,), block + "norm2": (width,)}
        layers[block + "attn.proj"] = (width, width)
        layers |= {block + "mlp.fc1": (4 * width, width), block + "mlp.fc2": (width, 4 * width)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    scales = {name: shape[1] ** -0.5 if len(shape) == 2 else 1 for name, shape in shapes.items()}
    return {name: torch.randn(shape) * scales[name] for name, shape in shapes.items()}


def plain_positions(table, grid):
    old = table[1:].reshape(-1, 7, 7, table.shape[1])
    if old.shape[:3] == grid:
        return table

    def taps(i, new, size):
        at = max((i + 0.5) * size / (new + 0.1) - 0.5, 0)
        return [(int(at), 1 - at % 1), (min(int(at) + 1, size - 1), at % 1)]

    rows = [table[0]]
    for place in np.ndindex(grid):
        corners = itertools.product(*map(taps, place, grid, old.shape))
        rows.append(sum(u * v * w * old[t, y, x] for (t, u), (y, v), (x, w) in corners))
    return torch.stack(rows)


def plain_vit(w, clip, heads):
    """The tokens after the final norm, for one clip (3, frames, height, width)."""

    def norm(x, name):
        centred = x - x.mean(-1, keepdim=True)
        unit = centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return unit * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    kernel = w["cuboid_embed.proj.weight"].view(-1, 4, 16, 16, 3).movedim(-1, 1)
    maps = F.conv3d(clip, kernel, w["cuboid_embed.proj.bias"], stride=(4, 16, 16))
    x = torch.cat([w["cls_token"][0], maps.flatten(1).T])
    x = x + plain_positions(w["enc_pos_embed"][0], maps.shape[1:])
    for number in range(sum("qkv" in name for name in w)):
        at = f"encoder.blocks.{number}."
        q, k, v = (norm(x, at + "norm1") @ w[at + "attn.qkv.weight"].T).chunk(3, 1)
        split = zip(*(one.chunk(heads, 1) for one in (q, k, v)), strict=True)
        mixed = [(q @ k.T / math.sqrt(q.shape[1])).softmax(1) @ v for q, k, v in split]
        x = x + linear(torch.cat(mixed, 1), at + "attn.proj")
        h = linear(norm(x, at + "norm2"), at + "mlp.fc1")
        x = x + linear(h * (1 + torch.erf(h / math.sqrt(2))) / 2, at + "mlp.fc2")
    return norm(x, "encoder_norm")


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(papers, "VideoViT", partial(papers.VideoViT, 24, 2, 3))


@pytest.fixture
def file(tmp_path):
    yield tmp_path / "VideoMAE_kinetics400.pth.tar"
    (tmp_path / "VideoMAE_kinetics400.pth.tar").unlink()


def test_full_size_video_vit(loaded, inputs, file):
    torch.save(weights := vit_weights(768, 12, times=8), file)
    model, x = loaded("v-mae", file), inputs(112, 16)[:1]
    expected = plain_vit(weights, x[0], 12)[1:].mean(0)
    torch.testing.assert_close(model.module(x)[0], expected, atol=1e-4, rtol=1e-4)
    assert model.description.encoder["frames"] == 16
    assert model.description.pixels["resize"] == [128, 128]


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("times", "frames", "transform"),
    [(4, 16, "vssl"), (8, 16, "vssl"), (8, 32, "vssl"), (4, 8, "vssl"), (4, 4, "cdfsl")],
)
def test_positions_and_pooling(times, frames, transform, loaded, inputs, file):
    torch.save(weights := vit_weights(24, 2, times), file)
    x = inputs(TRANSFORMS[transform]["size"][0], frames)
    tokens = torch.stack([plain_vit(weights, clip, 3) for clip in x])
    both = loaded("v-dino", file, frames=frames, transform=transform, pool="both").module(x)
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    torch.testing.assert_close(both, expected, atol=2e-5, rtol=0)


@pytest.mark.usefixtures("small")
def test_spellings_and_refusals(loaded, file):
    torch.save(weights := vit_weights(24, 2), file)
    expected = loaded("v-dino", file).description
    assert all(loaded(name, file).description == expected for name in BUILT_IN if name[0] == "v")
    renamed = {
        name.replace("enc_", "")
        .replace("cuboid", "patch")
        .replace("encoder.", "")
        .replace("encoder_", ""): tensor
        for name, tensor in weights.items()
    }
    for prefix, spelt in itertools.product(("", "module.", "encoder."), (weights, renamed)):
        torch.save({prefix + k: v for k, v in spelt.items()} | {"head.bias": torch.ones(4)}, file)
        assert loaded("V-Dino", file).description == expected
    with pytest.raises(OodError, match="multiples of 4"):
        loaded("v-dino", file, frames=6)
    with pytest.raises(OodError, match="--checkpoint FILE"):
        loaded("v-dino")
    torch.save(renamed | {"blocks.1.attn.qkv.bias": torch.ones(72)}, file)
    with pytest.raises(OodError, match=r"no place in the model: blocks\.1\.attn\.qkv\.bias"):
        loaded("v-dino", file)
    del weights["encoder.blocks.1.norm2.bias"]
    torch.save(weights, file)
    with pytest.raises(OodError, match=r"1 missing: encoder\.blocks\.1\.norm2\.bias"):
        loaded("v-dino", file)


@pytest.mark.usefixtures("small")
def test_an_image_is_a_still_clip(file, tmp_path):
    torch.save(weights := vit_weights(24, 2, times=8), file)
    data = tmp_path / "data"
    for seed in range(2):
        (data / f"class{seed}").mkdir(parents=True)
        picture(seed, (128, 128)).save(data / f"class{seed}" / "a.png")
    store = ood.extract_features("v-mae", data, checkpoint=file, precision="fp32")
    mean, std = (TRANSFORMS["vssl"][key] for key in ("mean", "std"))
    crop = (np.asarray(picture(1, (128, 128)))[8:120, 8:120] / 255 - mean) / std
    clip = torch.from_numpy(crop).float().movedim(-1, 0)[:, None].expand(-1, 16, -1, -1)
    np.testing.assert_allclose(
        store.features[1, 0], plain_vit(weights, clip, 3)[1:].mean(0), atol=1e-4
    )
    assert ood.open_store(model="v-mae").path == store.path

    videos = class_folders(tmp_path / "videos", 2, 1, suffix=".mp4")
    command = ("extract", "--model", "v-mae", "--checkpoint", file, "--dataset", videos, "--json")
    [row] = cli(*command, "--precision", "bf16").rows
    views = ood.open_store(row["path"]).recipe["views"]
    assert (row["dim"], views["frames"], views["fps"]) == (24, 16, 8)


def test_resnet10(loaded, inputs, file):
    w, x = {}, inputs(224)

    def layer(x, convolution, norm, width, size, stride):
        shape = (width, x.shape[1], size, size)
        kernel = w[f"{convolution}.weight"] = torch.randn(shape) / math.sqrt(math.prod(shape[1:]))
        parts = ("running_mean", "running_var", "weight", "bias")
        w.update({f"{norm}.{part}": torch.rand(width) + 0.1 for part in parts})
        x = F.conv2d(x, kernel, stride=stride, padding=size // 2)
        return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in parts))

    y = F.max_pool2d(layer(x, "0", "1", 64, 7, 2).relu(), 3, 2, 1)
    for n, width, stride in ((4, 64, 1), (5, 128, 2), (6, 256, 2), (7, 512, 2)):
        main = layer(y, f"{n}.C1", f"{n}.BN1", width, 3, stride).relu()
        side = y if n == 4 else layer(y, f"{n}.shortcut", f"{n}.BNshortcut", width, 1, stride)
        y = (layer(main, f"{n}.C2", f"{n}.BN2", width, 3, 1) + side).relu()
    state = {f"feature.trunk.{k}": v for k, v in w.items()} | {"classifier.bias": torch.ones(64)}
    torch.save({"epoch": 399, "state": state, "args": argparse.Namespace(lr=0.1)}, file)
    model = loaded("resnet10", file)
    torch.testing.assert_close(model.module(x), F.avg_pool2d(y, 7).flatten(1))
    assert model.description.pixels["resize"] == [257, 257]
