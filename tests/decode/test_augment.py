from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp, kstest, uniform
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms import functional as vision

from ood.extract.decode.augment import Augment
from ood.extract.decode.views import Timeline, Views
from tests.decode.helpers import clips, feed
from tests.support import write_image, write_video


@pytest.mark.parametrize("mode", ["RGB", "RGBX", "L"])
def test_pixels_are_torchvisions_for_the_same_draw(mode):
    colours = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    picture = Image.fromarray(colours).resize((80, 60), Image.Resampling.BICUBIC).convert(mode)
    for seed in range(40):
        augment = Augment(seed, (24, 32))
        (left, top, right, bottom), flip, jitter, grey = augment.draw(80, 60)
        box = (top, left, bottom - top, right - left)
        x = vision.to_tensor(vision.resized_crop(picture.convert("RGB"), *box, [24, 32]))
        x = vision.hflip(x) if flip else x
        for step, amount in jitter:
            x = getattr(vision, f"adjust_{step}")(x, amount)
        x = vision.rgb_to_grayscale(x, 3) if grey else x
        assert np.abs(augment(picture) - 255 * x.permute(1, 2, 0).numpy()).max() < 0.6


@pytest.mark.parametrize("size", [(320, 240), (100, 400), (1000, 20)])
def test_crops_are_distributed_as_torchvisions(size):
    torch.manual_seed(0)
    picture = Image.new("L", size)
    theirs = [
        RandomResizedCrop.get_params(picture, (0.2, 0.766), (3 / 4, 4 / 3)) for _ in range(600)
    ]
    left, top, right, bottom = np.transpose(
        [Augment(n, (8, 8)).draw(*size).box for n in range(2000)]
    )
    ours = (top, left, bottom - top, right - left)
    for one, other in zip(ours, np.transpose(theirs), strict=True):
        assert ks_2samp(one, other).pvalue > 0.001


def test_flips_grey_and_jitter_have_the_papers_odds():
    draws = [Augment(seed, (8, 8)).draw(32, 24) for seed in range(4000)]
    assert np.mean([draw.flip for draw in draws]) == pytest.approx(0.5, abs=0.025)
    assert np.mean([draw.grey for draw in draws]) == pytest.approx(0.2, abs=0.02)
    factor = uniform(0.6, 0.8)
    laws = {"brightness": factor, "contrast": factor, "saturation": factor}
    for step, law in {**laws, "hue": uniform(-0.2, 0.4)}.items():
        assert kstest([dict(draw.jitter)[step] for draw in draws], law.cdf).pvalue > 0.001
    assert len({tuple(dict(draw.jitter)) for draw in draws}) == 24


def test_starts_cover_the_video_and_clips_stay_inside_it():
    timeline = Timeline(np.arange(250) / 25, 10)
    chosen = Views(8, 16, 3).frame_numbers(timeline, draws=np.array([0, 0.5, 0.9999]))
    assert chosen[:, [0, -1]].tolist() == [[0, 46], [100, 146], [199, 246]]


def test_one_draw_serves_a_whole_clip(tmp_path):
    views = clips(write_image(tmp_path / "a.png"), feed(views=(1, 4, 3, True)))
    assert (views == views[:, :1]).all()
    assert len(np.unique(views, axis=0)) == 3


def test_clips_follow_from_seed_id_and_view(tmp_path):
    path, three = write_video(tmp_path / "a.mp4"), feed(views=(8, 4, 3, True))
    first = clips(path, three)
    assert np.array_equal(clips(path, feed(views=(8, 4, 5, True)))[:3], first)
    assert not np.array_equal(clips(path, three, id="b"), first)
    assert not np.array_equal(clips(path, replace(three, seed=1)), first)
