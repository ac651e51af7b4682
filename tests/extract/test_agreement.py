"""Stored features against plain float32 timm, on real files."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision import transforms

import ood
from ood.extract.encoders import devices, run
from ood.extract.encoders.shortcuts import streamlined
from ood.presets import ALIASES
from tests.support import IMAGE, class_folders

CDFSL = transforms.Compose(
    [
        transforms.Resize((257, 257)),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)
DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")],
    ),
]


def plain(alias, pictures, transform=None):
    model = timm.create_model(ALIASES[alias], pretrained=True, num_classes=0).eval()
    transform = transform or timm.data.create_transform(
        **timm.data.resolve_model_data_config(model)
    )
    with torch.inference_mode():
        return model(
            torch.stack([transform(picture.convert("RGB")) for picture in pictures])
        ).numpy()


def linked(folder, files):
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).symlink_to(file)
    return folder


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("model", "transform"), [("resnet50", "cdfsl"), ("dino-small", None)])
def test_images_agree_with_plain_timm(tmp_path, real_data, model, transform, device):
    data = linked(tmp_path / "some", real_data.glob("eurosat/2750/*/*_[17].jpg"))
    options = {"transform": transform, "device": device}
    fast = ood.extract_features(model, data, **options)
    exact = ood.extract_features(model, data, precision="fp32", batch_size=3, **options)
    expected = plain(model, [Image.open(data / id) for id in exact.ids], transform and CDFSL)
    assert run.cosines(exact.features[:, 0], expected).min() >= 0.99999
    np.testing.assert_allclose(exact.features[:, 0], expected, atol=0.02 * expected.std())
    agreement = run.cosines(fast.features[:, 0], expected)
    assert np.median(agreement) >= 0.9995
    assert agreement.min() >= 0.99
    assert fast.precision == (run.reduced_precision(torch.device(device)) or "fp32")


@pytest.mark.parametrize(
    ("model", "files"),
    [
        ("dino-small", "eurosat/2750/*/*_1.jpg"),
        ("resnet50", "awkward/*.jpg"),
        ("resnet18", "ucf101/UCF-101/P*/*_g01_c01.avi"),
    ],
)
def test_resizing_on_the_device_keeps_the_features(tmp_path, monkeypatch, real_data, model, files):
    data, stores = linked(tmp_path / "some", real_data.glob(files)), []
    for number, resizing in enumerate([set(), {"cpu"}]):
        monkeypatch.setattr(devices, "RESIZING", resizing)
        options = {"device": "cpu", "precision": "fp32", "workspace": tmp_path / str(number)}
        stores.append(ood.extract_features(model, data, **options))
    by_pillow, by_torch = (store.features.reshape(-1, store.dim) for store in stores)
    assert run.cosines(by_pillow, by_torch).min() >= 0.99999


@pytest.mark.skipif(sys.platform != "linux", reason="benchmarks read /proc")
def test_the_gpu_benchmark_needs_no_zarr_pyav_polars_or_network():
    script = """
import sys
sys.modules.update(dict.fromkeys(["zarr", "numcodecs", "av", "polars", "faiss", "loky"]))
from benchmarks import gpu
gpu.MODELS, gpu.SIZES = ["resnet10t.c3_in1k"], {"small": [(64, 48)]}
gpu.product_rate = lambda *args: 1e12
sys.argv[1:] = ["--device=cpu", "--images=8", "--workers=1"]
gpu.main()
"""
    where = {"cwd": Path(__file__).parents[2], "env": os.environ | {"HF_HUB_OFFLINE": "1"}}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **where)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"cosine at least ([\d.]+)", done.stdout)[1]) >= 0.99


def test_a_clip_is_the_mean_of_its_four_frames(tmp_path, real_data):
    file = real_data / "ucf101/UCF-101/PullUps/v_PullUps_g01_c01.avi"
    store = ood.extract_features("resnet18", linked(tmp_path / "one", [file]), precision="fp32")
    with av.open(str(file)) as container:
        rate = container.streams.video[0].average_rate
        frames = [
            frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)
        ]
    ticks = [int(i * rate / 2) for i in range(len(frames)) if i * rate / 2 < len(frames)]
    encoded = plain("resnet18", [Image.fromarray(frames[tick]) for tick in ticks])
    starts = np.linspace(0, len(ticks) - 4, 5).astype(int)
    expected = np.stack([encoded[start : start + 4].mean(axis=0) for start in starts])
    assert run.cosines(store.features[0], expected).min() >= 0.99999


@pytest.mark.parametrize(
    "name", ["resnet18", "efficientnet_b0", "densenet121", "vit_tiny_patch16_224"]
)
def test_shortcuts_apply_and_change_nothing(name):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0)
    x = torch.randn(2, 3, 224, 224) if "vit" in name else torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        model.train()(x)  # gives BatchNorm statistics worth folding
        quick = streamlined(model.eval(), (1, *x.shape[1:]))
        torch.testing.assert_close(quick(x), model(x), atol=1e-4, rtol=1e-3)
    assert str(quick) != str(model)


def check_packing(monkeypatch, model, folder, **options):
    """Against the same extraction without it."""
    extract = partial(ood.extract_features, model, folder, device="cpu", **options)
    with monkeypatch.context() as patch:
        patch.setattr(run, "pack", lambda *args: None)
        expected = extract(precision="fp32", workspace=folder.parent / "plain").features[:, 0]
    for precision in {"fp32", run.reduced_precision(torch.device("cpu")) or "fp32"}:
        agreement = run.cosines(extract(precision=precision).features[:, 0], expected)
        assert agreement.min() >= (0.999999 if precision == "fp32" else 0.999)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("test_vit", None),
        ("test_vit3", None),
        ("test_vit", "blocks.1.mlp.fc1"),
        ("test_vit", "blocks.1.mlp.act"),
        ("test_convnext", "stages.1.blocks.0.mlp"),
        ("mixer_s32_224", None),
        ("resnet14t", None),
        ("resnet14t", "layer2.0.conv2"),
        ("resnet14t", "layer3"),
        ("ecaresnet26t", None),
    ],
)
def test_packed_layers_keep_the_features(tmp_path, monkeypatch, name, layer):
    torch.manual_seed(0)
    residual = {"zero_init_last": False} if "resnet" in name else {}  # or blocks would add nothing
    weights = timm.create_model(name, num_classes=0, **residual).state_dict()
    torch.save(weights, file := tmp_path / "a.pt")
    data = class_folders(tmp_path / "pets")
    check_packing(monkeypatch, name, data, layer=layer, checkpoint=file)


def test_a_users_model_may_reach_inside_timms_layers(tmp_path, monkeypatch):
    class BeforeTheActivation(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mlp, self.ood_input = timm.layers.Mlp(48, 32), {"size": 4}

        def forward(self, x):
            return self.mlp.fc1(x.flatten(1).to(self.mlp.fc1.weight.dtype))

    torch.manual_seed(0)
    check_packing(monkeypatch, BeforeTheActivation(), class_folders(tmp_path / "pets"))


def test_a_convolution_with_two_readers_is_not_folded():
    class Forked(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4)
            self.norm.running_mean += 1

        def forward(self, x):
            y = self.convolution(x)
            return (self.norm(y) + y).mean(dim=(2, 3))

    model, x = Forked().eval(), torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(streamlined(model, (1, 3, 8, 8))(x), model(x))


@pytest.mark.parametrize(("noise", "expected"), [(0, "bf16"), (0.1, "fp32")])
def test_auto_keeps_float32_unless_the_trial_meets_the_bound(
    tmp_path, monkeypatch, noise, expected
):
    def forward(self, batch, real=run.Encoder._forward):
        features = real(self, batch)
        wobble = np.resize([1, -1], features.shape[1]) * (self.precision != "fp32")
        return features * (1 + noise * wobble).astype(np.float32)

    monkeypatch.setattr(run, "reduced_precision", lambda device: "bf16")
    monkeypatch.setattr(run.Encoder, "_forward", forward)
    assert (
        ood.extract_features(IMAGE, class_folders(tmp_path / "pets"), device="cpu").precision
        == expected
    )
