import numpy as np
import pytest
from PIL import Image
from timm.data.transforms_factory import transforms_imagenet_eval
from torchvision import transforms

import ood
from ood.extract.decode.images import read_image
from ood.extract.decode.pixels import Geometry, as_array
from ood.extract.decode.prepare import prepare
from tests import tiny
from tests.decode.helpers import clips, feed, sample
from tests.support import write_image

SHAPES = [
    (64, 64),
    (240, 320),
    (333, 251),
    (256, 341),
    (17, 900),
    (901, 13),
    (1, 1),
    (3, 2),
    (62, 63),
]
MEAN = (0.485, 0.456, 0.406)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def seen(path):
    return as_array(read_image(path)).astype(int)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize(
    ("size", "share", "method"),
    [((64, 64), 0.875, "bicubic"), ((63, 63), 1.0, "bilinear"), ((48, 80), 0.95, "bicubic")],
)
def test_geometry_is_timms(shape, mode, size, share, method):
    picture = Image.fromarray(noise(*shape, 3))
    timms = transforms_imagenet_eval(size, share, mode, interpolation=method, use_prefetcher=True)
    pixels = {
        "mode": {"center": "short"}.get(mode, mode),
        "resize": [int(side / share) for side in size],
        "size": size,
        "interpolation": method,
        "mean": MEAN,
    }
    assert np.array_equal(
        Geometry.of(pixels)(picture), np.asarray(timms(picture)).transpose(1, 2, 0)
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("channels", [(3,), ()])
@pytest.mark.parametrize(("resize", "crop"), [(128, 112), ((257, 257), 224), (30, 41)])
def test_geometry_is_torchvisions(shape, channels, resize, crop):
    picture = Image.fromarray(noise(*shape, *channels))
    theirs = transforms.CenterCrop(crop)(transforms.Resize(resize)(picture.convert("RGB")))
    mode, both = ("short", (resize, resize)) if isinstance(resize, int) else ("squash", resize)
    assert np.array_equal(
        Geometry(mode, both, (crop, crop), "bilinear")(picture), np.asarray(theirs)
    )


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_resampling_only_a_part_changes_no_pixel(method):
    rng = np.random.default_rng(0)
    source = Image.fromarray(noise(400, 400, 3))
    for _ in range(300):
        picture = source.crop((0, 0, *(rng.integers(1, 50, 2) * 8).tolist()))
        crop, resize = sorted(rng.choice([16, 28, 32, 48, 64, 73], 2).tolist())
        scaled = transforms.Resize(resize, transforms.InterpolationMode(method))(picture)
        ours = Geometry("short", (resize, resize), (crop, crop), method)(picture)
        assert np.array_equal(ours, transforms.CenterCrop(crop)(scaled))


@pytest.mark.parametrize(("margin", "left"), [("round", 2), ("floor", 1)])
def test_an_odd_margin(margin, left):
    values = noise(8, 11, 3)
    geometry = Geometry("short", (8, 8), (8, 8), "bilinear", margin=margin)
    assert np.array_equal(geometry(Image.fromarray(values)), values[:, left : left + 8])


@pytest.mark.parametrize("name", ["3.jpg", "6.jpg", "6.webp"])
def test_exif_rotation_is_applied(real_data, name):
    upright = seen(real_data / "awkward/hopper.jpg")
    assert np.abs(seen(real_data / f"awkward/hopper_orientation_{name}") - upright).mean() < 6


@pytest.mark.parametrize("depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_grey_gives_the_picture_it_was_made_from(tmp_path, depth, suffix):
    grey = noise(20, 30)
    deep = np.rint(grey * ((2**depth - 1) / 255)).astype(np.uint16)
    Image.fromarray(deep).save(path := tmp_path / f"deep.{suffix}")
    assert np.array_equal(seen(path)[..., 1], grey)


def test_real_16_bit_grey_keeps_its_shades(real_data):
    path = real_data / "awkward/16bit.cropped.tif"
    with Image.open(path) as file:
        assert np.array_equal(seen(path)[..., 0], np.rint(np.asarray(file) / 1023 * 255))


@pytest.mark.parametrize(
    "name", ["pil123p.png", "pil123rgba.png", "transparent.webp", "transparent.gif"]
)
def test_alpha_is_laid_on_white(real_data, name):
    with Image.open(path := real_data / "awkward" / name) as file:
        values = np.asarray(file.convert("RGBA")).astype(float)
    alpha = values[..., 3:] / 255
    assert alpha.min() == 0
    assert np.abs(seen(path) - (values[..., :3] * alpha + 255 * (1 - alpha))).max() <= 1


def test_a_transparent_level_of_deep_grey_is_white(tmp_path):
    values = np.array([[0, 100, 4095]], np.uint16)
    Image.fromarray(values).save(tmp_path / "a.png", transparency=100)
    assert seen(tmp_path / "a.png")[0, :, 0].tolist() == [0, 255, 255]


def test_stl10_pictures_are_column_major(tmp_path):
    pictures = noise(3, 96, 96, 3)
    (path := tmp_path / "train_X.bin").write_bytes(pictures.transpose(0, 3, 2, 1).tobytes())
    requests = [(sample(position=n), feed((96, 96), (1, 1, 1))) for n in (2, 3, 0)]
    last, beyond, first = prepare(path, requests)
    assert np.array_equal(first.pixels[0, 0], pictures[0])
    assert np.array_equal(last.pixels[0, 0], pictures[2])
    assert beyond == "the file ends before picture 3"


def test_an_image_is_a_still_clip(tmp_path):
    path = write_image(tmp_path / "a.png", size=(48, 32))
    assert np.array_equal(clips(path, feed(views=(1, 4, 1))), [[seen(path)] * 4])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_cut_image_gives_a_reason_without_its_folder(tmp_path, suffix, share):
    Image.fromarray(noise(64, 64, 3)).save(path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    [reason] = prepare(path, [(sample(), feed())])
    assert isinstance(reason, str)
    assert str(tmp_path) not in reason


@pytest.mark.parametrize(("media", "count"), [("image", 16), ("video", 12)])
def test_every_awkward_file_extracts(real_data, tmp_path, media, count):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/awkward").symlink_to(real_data / "awkward")
    store = ood.extract_features(
        tiny.image(0), tmp_path / "files", media=media, precision="fp32", workers=1, max_skipped=0
    )
    assert len(np.unique(store.features[:, 0], axis=0)) == count
    assert np.isfinite(store.features).all()
