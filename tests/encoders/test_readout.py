"""--layer and --pool, against timm's own access to intermediate features."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch.testing import assert_close

import ood
from ood.errors import OodError
from ood.presets import resolve
from tests import tiny
from tests.support import class_folders


def small_vit(**options):
    sizes = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 3, "num_heads": 2}
    vit = timm.models.VisionTransformer(num_classes=0, **sizes, **options).eval()
    vit.ood_input = {"size": 32}
    return vit


def test_pretrained_vit(loaded, inputs):
    vit = timm.create_model(resolve("dino-small"), pretrained=True, num_classes=0).eval()
    x = inputs(224)[:1]
    tokens = vit.forward_features(x)
    both = loaded("dino-small", pool="both")
    assert_close(both.module(x), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    own = loaded("dino-small", pool="cls").description.encoder
    assert both.description.encoder == own | {"pool": "both"} and "pool" not in own


def test_resnet_stage(loaded, inputs):
    stages = timm.create_model(resolve("resnet18"), pretrained=True, features_only=True).eval()
    model, x = loaded("resnet18", layer=-2), inputs(224)
    assert model.description.encoder["layer"] == "layer3"
    assert_close(model.module(x), stages(x)[3].mean((2, 3)))
    with pytest.raises(OodError, match="no class token"):
        loaded("resnet18", pool="cls")


def test_registers_are_not_patches(loaded, inputs):
    vit, x = small_vit(reg_tokens=4), inputs(32)
    [(patches, leading)] = vit.get_intermediate_layers(x, [1], return_prefix_tokens=True)
    assert_close(loaded(vit, layer=1).module(x), leading[:, 0])
    assert_close(loaded(vit, layer="blocks.1", pool="mean").module(x), patches.mean(1))
    assert_close(loaded(vit, pool="mean").module(x), vit.forward_features(x)[:, 5:].mean(1))
    with pytest.raises(OodError, match="no class token"):
        loaded(small_vit(reg_tokens=4, class_token=False, global_pool="avg"), pool="cls")


def test_channels_last_maps(loaded, inputs):
    swin = timm.models.SwinTransformer(
        32, embed_dim=8, depths=(1, 1), num_heads=(1, 2), window_size=4, num_classes=0
    ).eval()
    swin.ood_input, x = {"size": 32}, inputs(32)
    maps = swin.forward_intermediates(x, intermediates_only=True)
    for stage in range(2):  # the first is 8 x 8 x 8
        assert_close(loaded(swin, layer=stage).module(x), maps[stage].mean((2, 3)))


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("block.1", "Did you mean 'blocks.1'"),
        (3, "counts from 0 to 2"),
        ("patch_embed", "does not hold the model's tokens"),
        ("blocks.0.attn.attn_drop", "never runs"),
    ],
)
def test_unusable_layer(layer, cause, loaded):
    with pytest.raises(OodError, match=cause):
        loaded(small_vit(), layer=layer)


def test_vector_cannot_be_pooled(loaded):
    with pytest.raises(OodError, match="nothing to pool"):
        loaded(tiny.IMAGE, pool="mean")


def test_layer_survives_copies_and_threads(loaded):
    module = copy.deepcopy(loaded(small_vit(), layer=1).module)
    batches = torch.randn(40, 2, 3, 32, 32)
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(module, batches)), list(map(module, batches)))


@pytest.mark.parametrize("layer", ["bn1", "layer2.0.conv1", "layer2"])
def test_layer_survives_the_runner(layer, tmp_path):
    """The runner merges BatchNorms into convolutions, which may be the very layers asked for."""
    network, data = timm.create_model("test_resnet").eval(), class_folders(tmp_path / "d", 2, 1)
    for name, buffer in network.named_buffers():
        if name.endswith("running_var"):
            buffer.uniform_(0.3, 0.6)
    network.ood_input, seen = {"size": 32, "resize": (32, 40), "mode": "squash"}, []
    store = ood.extract_features(network, data, layer=layer, precision="fp32")
    pixels = np.stack([Image.open(file) for file in sorted(data.glob("*/*"))])[:, :, 4:36]
    x = (pixels / 255 - store.recipe["pixels"]["mean"]) / store.recipe["pixels"]["std"]
    network.get_submodule(layer).register_forward_hook(lambda *io: seen.append(io[2].mean((2, 3))))
    network(torch.from_numpy(x).float().movedim(-1, 1))
    np.testing.assert_allclose(store.features[:, 0], seen[0], atol=1e-4)
