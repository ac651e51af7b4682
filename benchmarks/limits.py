"""What this machine can do: its rates of matrix products and of reading memory."""

import time
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np

from benchmarks.clock import timed
from ood.probes.rows import Rows


@cache
def product_rate(precision="fp32", device="cpu"):
    """Operations a second in a large matrix product on all cores: the best in a few seconds."""
    side = 2048 if device == "cpu" else 8192
    a, b = np.random.default_rng(0).standard_normal((2, side, side), np.float32)
    if (precision, device) != ("fp32", "cpu"):
        import torch

        from ood.extract.encoders.run import DTYPES

        a, b = (torch.from_numpy(x).to(device, DTYPES[precision]) for x in (a, b))
    best, end = float("inf"), time.monotonic() + 5
    while time.monotonic() < end:
        best = min(best, timed(lambda: (a @ b)[0, 0].item(), 5)[0])
    return 2 * side**3 / best


@cache
def reading_rate():
    """Bytes a second, on all cores."""
    x = np.ones((50_000, 2048), np.float32)
    return x.nbytes / timed(lambda: x @ x[0], 5)[0]


def episode_limit(episodes, dim, classifier):
    """The time to read each episode's rows, or to form the products that a classifier needs."""
    count, ways, shots = episodes.support.shape
    support, queries = ways * shots, episodes.query.shape[1]
    products = (support / 2 + queries) * support
    if classifier in ("proto", "simpleshot", "bd-cspn"):
        products = queries * ways
    elif classifier in ("nn", "cc"):
        products = queries * support
    elif classifier in ("laplacianshot", "pt-map", "tim"):
        products = (support + queries) ** 2 / 2
    reading = 4 * (support + queries) / reading_rate()
    return count * dim * max(2 * products / product_rate(), reading)


@contextmanager
def counting():
    """Yields a list that gets the operations of each product that a solver forms with its rows."""
    from ood.probes.linear import hessian

    operations = []

    class Counted(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *inputs, **more):
            inputs = [np.asarray(x) if isinstance(x, Counted) else x for x in inputs]
            if "out" in more:
                more["out"] = tuple(map(np.asarray, more["out"]))
            result = getattr(ufunc, method)(*inputs, **more)
            if ufunc is np.matmul:
                symmetric = np.may_share_memory(*inputs) and inputs[0].size == inputs[1].size
                operations.append((2 - symmetric) * result.size * inputs[0].shape[-1])
            return result

    def counted(owner, name):
        plain = getattr(owner, name)
        return patch.object(owner, name, lambda *args: plain(*args).view(Counted))

    with counted(Rows, "__getitem__"), counted(hessian.Hessian, "_gather"):
        yield operations


def model_operations(name):
    """Operations for one picture in a timm model, as it is before any shortcut."""
    import timm
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        model = timm.create_model(name, num_classes=0).eval()
        model(torch.zeros(1, *model.pretrained_cfg["input_size"]))
    return counter.get_total_flops()
