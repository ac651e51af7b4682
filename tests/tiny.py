"""Small seeded encoders. Pass `IMAGE` or `VIDEO` as a model's name, or `image()` as a module."""

import torch
from torch import nn

IMAGE, VIDEO = f"{__file__}:image", f"{__file__}:video"


def image(seed=0):
    """32 px pictures to 32 features."""
    return _network(nn.Conv2d, nn.AdaptiveAvgPool2d(2), 4, seed, {"size": 32})


def video(seed=0):
    """Clips of 4 frames at 32 px to 32 features, which depend on the frames' order."""
    pool = nn.AdaptiveAvgPool3d((1, 2, 2))
    return _network(nn.Conv3d, pool, (2, 4, 4), seed, {"size": 32, "frames": 4})


def _network(convolution, pool, patch, seed, takes):
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        first, second = convolution(3, 24, patch, patch), convolution(24, 8, 1)
    network = nn.Sequential(first, nn.ReLU(), second, pool, nn.Flatten())
    network.ood_input = takes
    return network
