"""The path that feeds a GPU, on a GPU if there is one and on the processor in any case.

These need neither Zarr, PyAV, Polars nor a network.
"""

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from ood.extract.decode.pixels import Geometry
from ood.extract.decode.prepare import Input
from ood.extract.encoders import devices, run, sizing
from tests.gpu.loop import encode, random_weights

NEEDS_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
@pytest.mark.parametrize("mode", ["short", "squash", "border"])
def test_the_device_sizes_pictures_as_pillow_does(device, mode, method):
    rng, gaps = np.random.default_rng(0), []
    for seed in range(400):
        crop, resize = sorted(rng.choice([32, 48, 55, 64, 73], 2).tolist())
        geometry = Geometry(mode, (resize, resize), (crop, crop), method)
        picture = noise(seed, *rng.integers(1, 160, 2))
        if geometry.suits_a_device(*picture.shape[:2]):
            found = sizing.sized(torch.from_numpy(picture).to(device), geometry).cpu().numpy()
            gaps.append(np.abs(found - geometry(Image.fromarray(picture))).ravel())
    assert len(gaps) > 40
    assert np.concatenate(gaps).max() <= 2  # a level for each of the two roundings
    assert np.concatenate(gaps).mean() < 0.01


@pytest.mark.parametrize("frames", [(), (3,)])
def test_a_mixed_batch_keeps_its_order(device, frames, monkeypatch):
    monkeypatch.setattr(sizing, "_MOST_VALUES", 20_000)
    geometry = Geometry("short", (36, 36), (32, 32), "bicubic")
    kinds = [((32, 32), False), ((32, 32), True), ((40, 60), True), ((20, 17), True)]
    batch = [Input(noise(n, *frames, *shape), whole) for n, (shape, whole) in enumerate(kinds * 4)]
    staged = sizing.Staged(batch, torch.device(device))
    found = staged.pixels(geometry).cpu().numpy()[staged.places]
    for one, pixels in zip(batch, found, strict=True):
        pictures = one.pixels.reshape(-1, *one.pixels.shape[-3:])
        expected = [geometry(Image.fromarray(p)) if one.whole else p for p in pictures]
        np.testing.assert_allclose(pixels, np.reshape(expected, pixels.shape), atol=2)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "vit_tiny_patch16_224.augreg_in21k"])
def test_files_become_the_features_of_plain_timm(device, name, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "RESIZING", {device})
    monkeypatch.setattr("tests.gpu.loop.CHUNK_ROWS", {"image": 8})
    shapes, files, sized = [(64, 64), (224, 224), (375, 500), (500, 333), (900, 1200)], [], []
    for number in range(20):
        files.append(tmp_path / f"data/class{number // 10}/{number:02}.jpg")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(noise(number, 12, 12)).resize(shapes[number % 5][::-1])
        picture.convert("RGB" if number % 3 else "L").save(files[-1])
    monkeypatch.setattr(
        sizing, "sized", lambda x, geometry, real=sizing.sized: sized.extend(x) or real(x, geometry)
    )
    spec, model = random_weights(name, tmp_path)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.inference_mode():
        expected = model(torch.stack([transform(Image.open(f).convert("RGB")) for f in files]))

    exact = encode(spec, tmp_path / "data", "fp32", device=device, batch_size=3)
    assert {x.shape[:2] for x in sized} == {(64, 64), (224, 224), (375, 500), (500, 333)}
    assert run.cosines(exact, expected.numpy()).min() >= 0.99999
    np.testing.assert_allclose(exact, expected, atol=0.02 * expected.std(0).mean().item())
    if reduced := run.reduced_precision(torch.device(device)):
        agreement = run.cosines(encode(spec, tmp_path / "data", reduced, device=device), exact)
        assert np.median(agreement) >= run.MEDIAN_COSINE
        assert agreement.min() >= run.LOWEST_COSINE
