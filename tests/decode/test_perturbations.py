import io
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import ood
from ood.errors import OodError
from ood.extract.decode.prepare import prepare
from ood.extract.decode.spatial import corrupt
from ood.extract.decode.temporal import reorder
from ood.perturbations import SPATIAL, TEMPORAL, check, expand
from tests import tiny
from tests.decode.helpers import clips, feed, numbers, plain_frames, sample
from tests.support import class_folders, cli, picture, write_video

SCENE = picture(0, (96, 80))


def changed(name, picture=SCENE, seed=0, frame=0):
    return np.asarray(corrupt(name, seed, frame, picture)).astype(float)


def dot():
    values = np.zeros((101, 101), np.uint8)
    values[50, 50] = 255
    return Image.fromarray(values)


def test_names():
    assert expand(" Gaussian-Noise : 03") == ["gaussian_noise:3"]
    assert expand("jpeg") == [f"jpeg:{n}" for n in range(1, 6)]
    assert expand("random shuffle") == ["shuffle:1"]
    assert expand("resolution") == [f"resolution:{n}" for n in (112, 96, 64, 32, 16)]
    assert expand("all") == expand("spatial") + expand("temporal")
    assert (len(expand("all")), len(expand("all:3"))) == (81, 17)
    assert all(expand(name) == [name] for name in expand("all:5"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gausian_noise:1", "Did you mean 'gaussian_noise'"),
        ("jpeg:0", "from 1 to 5"),
        ("jpeg:2.5", "from 1 to 5"),
        ("all:", "from 1 to 5"),
        ("shuffle:2", "only severity 1"),
        ("resolution:64px", "short side in pixels"),
    ],
)
def test_bad_names(text, message):
    with pytest.raises(OodError, match=message):
        expand(text)


def test_images_have_no_time():
    check("jpeg:1", "image")
    check("freeze:1", "video")
    with pytest.raises(OodError, match="--perturb spatial"):
        check("freeze:1", "image")


def test_noise_has_the_stated_strength():
    grey, x = Image.new("RGB", (200, 200), (128,) * 3), 128 / 255
    deviations = {"gaussian_noise:2": 0.12, "shot_noise:2": (x / 100) ** 0.5}
    for name, deviation in {**deviations, "speckle_noise:2": 0.2 * x}.items():
        noise = changed(name, grey) / 255 - x
        assert noise.std() == pytest.approx(deviation, rel=0.01)
        assert abs(noise.mean()) < 0.002
    values, counts = np.unique(changed("impulse_noise:4", grey), return_counts=True)
    assert values.tolist() == [0, 128, 255]
    assert counts / counts.sum() == pytest.approx([0.085, 0.83, 0.085], abs=0.003)


@pytest.mark.parametrize(("severity", "radius", "smoothing"), [(1, 3, 0.1), (5, 10, 0.5)])
def test_defocus_is_a_smoothed_disc(severity, radius, smoothing):
    disc = np.hypot(*np.mgrid[-12:13, -12:13]) <= radius
    kernel = ndimage.gaussian_filter(disc / disc.sum(), smoothing)
    expected = ndimage.correlate(np.asarray(SCENE, float), kernel[..., None], mode="mirror")
    assert np.abs(changed(f"defocus_blur:{severity}") - expected).max() < 0.51


def test_motion_blur_is_half_a_gaussian_at_a_new_angle_each_frame():
    angles = []
    for frame in range(30):
        trail = changed("motion_blur:2", dot(), frame=frame)[..., 0]
        down, right = np.subtract(ndimage.center_of_mass(trail), 50)
        assert np.hypot(down, right) == pytest.approx(5 * (2 / np.pi) ** 0.5 - 0.3, abs=0.3)
        angles.append(np.degrees(np.arctan2(down, -right)))
    assert -47 < min(angles) < -30 < 30 < max(angles) < 47


def test_zoom_blur_is_the_mean_of_centre_zooms():
    scene = picture(0, (240, 200))
    x, centre = np.asarray(scene, float)[..., 0], np.array([99.5, 119.5])
    zooms = [
        ndimage.affine_transform(x, np.eye(2) / zoom, centre - centre / zoom, order=1)
        for zoom in np.arange(100, 131, 3) / 100
    ]
    errors = changed("zoom_blur:5", scene)[..., 0] - np.mean([x, *zooms], axis=0)
    assert np.abs(errors).mean() < 0.5


def test_static_rotation_is_anticlockwise_on_black():
    expected = ndimage.rotate(
        np.asarray(SCENE, float), 30, reshape=False, order=1, mode="grid-constant"
    )
    assert np.abs(changed("static_rotation:3") - expected).max() <= 1


def test_random_rotation_takes_whole_degrees_frame_by_frame():
    values = np.zeros((101, 101), np.uint8)
    values[48:53, 93:98] = 255
    marks = [changed("random_rotation:1", Image.fromarray(values), frame=n) for n in range(90)]
    angles = [np.arctan2(*np.subtract(ndimage.center_of_mass(m[..., 0]), 50)) for m in marks]
    assert set(np.degrees(angles).round()) == set(range(-7, 8))


def test_translation_is_one_offset_for_all_frames():
    places = [np.argwhere(changed("translation:1", dot(), seed))[0, :2] for seed in range(60)]
    assert set(np.ravel(places)) == set(range(43, 51))
    assert np.array_equal(changed("translation:5", frame=0), changed("translation:5", frame=9))


def test_jpeg_has_the_stated_quality():
    SCENE.save(file := io.BytesIO(), "jpeg", quality=15)
    assert np.array_equal(changed("jpeg:3"), Image.open(file))


def test_resolution_shrinks_the_short_side_and_never_enlarges():
    expected = SCENE.resize((24, 20), Image.Resampling.BILINEAR)
    assert np.abs(changed("resolution:20") - np.asarray(expected)).max() <= 1
    assert np.array_equal(changed("resolution:112"), SCENE)


@pytest.mark.parametrize("size", [(1, 1), (2, 150), (33, 3)])
def test_any_size_of_picture_survives(size):
    for name in expand("spatial:5"):
        assert corrupt(name, 0, 0, picture(0, size)).size == size


def test_temporal_orders():
    frames = list(range(70))
    assert reorder("sampling:2", 0, 70).tolist() == frames[::4]
    assert reorder("reverse_sampling:2", 0, 70).tolist() == frames[::4][::-1]
    for name in ("jumble:3", "box_jumble:4", "shuffle:1"):
        assert sorted(reorder(name, 0, 70)) == frames != reorder(name, 0, 70).tolist()
    assert np.array_equal(reorder("jumble:3", 0, 70) // 8, np.arange(70) // 8)
    assert all(b == a + 1 for a, b in pairwise(reorder("box_jumble:4", 0, 70)) if b % 9)
    for severity, count in enumerate([28, 14, 7, 3, 1], 1):
        held = reorder(f"freeze:{severity}", 0, 70)
        kept = sorted(set(held))
        assert len(kept) == count
        assert held.tolist() == [max([k for k in kept if k <= n] or kept[:1]) for n in frames]
    assert all(reorder(name, 0, 1).tolist() == [0] for name in expand("temporal"))


def test_time_is_perturbed_inside_the_segment_before_clips_are_taken(tmp_path):
    frames, _ = plain_frames(path := write_video(tmp_path / "a.mp4", frames=60))

    def chosen(name, views, **span):
        return numbers(clips(path, feed(views=views, perturbation=name), **span), frames)

    assert chosen("sampling:2", (5, 3, 2)) == [[0, 8, 16], [40, 48, 56]]
    assert chosen("reverse_sampling:1", (10, 7, 1), start=2, end=3) == [
        [28, 26, 24, 22, 20, 28, 26]
    ]
    [shuffled] = chosen("shuffle:1", (10, 20, 1), start=1, end=3)
    assert sorted(shuffled) == list(range(10, 30)) != shuffled


@pytest.mark.parametrize("name", expand("all:3"))
def test_every_encoder_sees_the_same_perturbed_video(tmp_path, name):
    path = write_video(tmp_path / "a.mp4", frames=40)
    dense, sparse = (feed(views=(fps, 6, 1), perturbation=name) for fps in (10, 5))
    others = [(sample("b"), dense), (sample(), feed()), (sample(), sparse), (sample(), dense)]
    *_, few, many = prepare(path, others)
    assert np.array_equal(many.pixels, clips(path, dense))
    if "sampling" not in name:  # which leaves too few frames, so they loop
        assert np.array_equal(few.pixels[0, :3], many.pixels[0, ::2])
    assert not np.array_equal(many.pixels, clips(path, feed(views=(10, 6, 1))))


@pytest.mark.parametrize("name", ["gaussian_noise:1", "translation:3", "shuffle:1"])
def test_draws_differ_by_seed_and_sample(tmp_path, name):
    path = write_video(tmp_path / "a.mp4")
    one, other = (feed(views=(2, 2, 1), perturbation=name, seed=seed) for seed in (0, 1))
    assert not np.array_equal(clips(path, one), clips(path, other))
    assert not np.array_equal(clips(path, one), clips(path, one, id="b"))


@pytest.fixture(scope="module")
def footage(real_data):
    """Real videos, with every other row and column."""
    files = sorted(real_data.glob("ucf101/*/*/*_g01_*.avi"))[:3]
    return [np.stack([frame[::2, ::2] for frame in plain_frames(file)[0]]) for file in files]


@pytest.mark.parametrize("kind", SPATIAL)
def test_spatial_damage_rises_with_severity(footage, kind):
    pictures = [Image.fromarray(video[n]) for video in footage for n in (0, 30)]
    damage = [
        np.mean([np.abs(changed(name, p, seed) - p) for seed, p in enumerate(pictures)])
        for name in expand(kind)
    ]
    assert all(0 < less < more for less, more in pairwise(damage)), damage


@pytest.mark.parametrize("kind", [kind for kind in TEMPORAL if kind != "shuffle"])
def test_temporal_damage_rises_with_severity(footage, kind):
    """Freezing shows ever staler frames; the others make ever larger jumps between frames."""

    def damage(name, video, seed):
        video = video[:, ::4, ::4].astype(np.int16)
        shown = video[reorder(name, seed, len(video))]
        return np.abs(shown - video if kind == "freeze" else np.diff(shown, axis=0)).mean()

    means = [
        np.mean([damage(name, video, seed) for video in footage for seed in range(4)])
        for name in expand(kind)
    ]
    assert all(less < more for less, more in pairwise(means)), means


def test_only_spatial_perturbations_load_torch(tmp_path):
    script = (
        "import sys, pathlib; from tests.decode.helpers import clips, feed; "
        "clips(pathlib.Path(sys.argv[1]), feed(views=(8, 4, 2, True), perturbation='jumble:1')); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, write_video(tmp_path / "a.mp4")], check=True)


def test_perturbed_stores_are_the_same_alone_or_together(tmp_path):
    root = class_folders(tmp_path / "clips", classes=2, each=2, suffix=".mp4")
    common = {"precision": "fp32", "workers": 1}
    together = ood.extract_features(tiny.image(0), root, perturb="jumble", **common)
    alone = ood.extract_features(
        tiny.image(0), root, perturb="jumble:4", batch_size=3, workspace=tmp_path / "w", **common
    )
    same = [s for s in together if np.allclose(s.features, alone.features, atol=1e-5)]
    assert [store.recipe["perturbation"] for store in same] == ["jumble:4"]


def test_the_command_refuses_time_on_images(tmp_path):
    root = class_folders(tmp_path / "pictures")
    run = cli("extract", "--model", tiny.IMAGE, "--dataset", root, "--perturb", "freeze:1")
    assert run.status
    assert "holds images" in run.err
