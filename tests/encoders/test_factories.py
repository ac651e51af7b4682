"""Users' own code as an encoder."""

import copy
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import ood
from ood.errors import OodError
from tests import tiny
from tests.support import class_folders, cli

FACTORY = """
import torch
from helper import finish

class Net(torch.nn.Module):
    ood_input = {"size": 8}

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def forward(self, x):
        return finish(self.conv(x))

def build():
    print("building")
    return Net()
"""


def factory(folder, body="x.mean((2, 3))"):
    folder.mkdir(exist_ok=True)
    (folder / "helper.py").write_text(f"import torch\ndef finish(x):\n    return {body}\n")
    (folder / "net.py").write_text(FACTORY)
    return f"{folder / 'net.py'}:build"


class Wrapped(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.conv, self.finish, self.ood_input = nn.Conv2d(3, 4, 3), finish, {"size": 8}

    def forward(self, x):
        return self.finish(self.conv(x))


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "data", 2, 2)


def test_changed_code_is_never_served_old_rows(data, tmp_path):
    def extract(body):
        model = factory(tmp_path / "my code", body)
        return ood.extract_features(model, data, precision="fp32")

    first, doubled = extract("x.mean((2, 3))"), extract("x.mean((2, 3)) * 2")
    assert first.recipe["encoder"]["weights"] == doubled.recipe["encoder"]["weights"]
    np.testing.assert_allclose(doubled.features, 2 * first.features)
    assert extract("x.mean((2, 3))  # a comment").path == first.path
    assert first.header.model == "net.py:build"
    assert str(tmp_path) not in (first.path / "zarr.json").read_text()
    assert len(ood.list_stores(model=factory(tmp_path / "my code"))) == 2


def test_code_digest_sees_settings_constants_and_branches(loaded, tmp_path):
    bodies = [
        "x.mean((2, 3))",
        "x.amax((2, 3))",
        "x[:, :, 0, 0]",
        "x[:, :, 0, 1]",
        "x[:, :, 0, 0] * torch.tensor([1, 2, 3, 4])",
        "x[:, :, 0, 0] * torch.tensor([1, 2, 3, 5])",
        "x[:, :, 0, 0] + 1 if x.max() > 99 else x[:, :, 0, 0]",
        "x[:, :, 0, 0] + 2 if x.max() > 99 else x[:, :, 0, 0]",
        "torch.from_numpy(x.numpy().max((2, 3)))",
        "torch.from_numpy(x.numpy().min((2, 3)))",
    ]
    models = [loaded(factory(tmp_path / str(n), body)) for n, body in enumerate(bodies)]
    assert len({model.description.encoder["code"] for model in models}) == len(bodies)
    assert "helper" not in sys.modules


def test_code_digest_holds_no_computed_value(loaded):
    a, b = (loaded(tiny.image(seed)).description.encoder for seed in (0, 1))
    assert a["code"] == b["code"] and a["weights"] != b["weights"]
    assert loaded(tiny.IMAGE).description.encoder == a


def test_random_weights_are_seeded_and_announced(data, tmp_path):
    command = ("extract", "--dataset", data, "--json", "--model")
    state = torch.get_rng_state()
    first = cli(*command, factory(tmp_path / "code"))
    assert torch.equal(torch.get_rng_state(), state) and "random weights" in first.err
    torch.manual_seed(5)
    assert cli(*command, factory(tmp_path / "code")).rows == first.rows
    assert "random weights" not in cli(*command, tiny.IMAGE).err


def test_module_is_left_as_it_was(data):
    module = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Dropout()).double()
    before = copy.deepcopy(module.state_dict())
    store = ood.extract_features(module, data, layer=1)
    assert store.recipe["pixels"]["size"] == [224, 224] and store.header.model == "Sequential"
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(weight.requires_grad for weight in module.parameters())
    module[0].weight += 1
    assert ood.extract_features(module, data, layer=1).path != store.path


def test_view_and_squeeze_work_in_the_runner(data):
    plain = Wrapped(lambda x: x.flatten(1))
    expected = ood.extract_features(plain, data, precision="fp32").features
    for finish in (lambda x: x.view(len(x), -1), lambda x: x.flatten(1).squeeze()):
        plain.finish = finish
        store = ood.extract_features(plain, data, precision="fp32", batch_size=3)
        np.testing.assert_allclose(store.features, expected, atol=1e-5)


def test_module_with_state_is_not_run_by_two_threads_at_once(loaded):
    class Stashing(Wrapped):
        def forward(self, x):
            self.maps = self.conv(x)
            time.sleep(0.002)
            return self.maps.mean((2, 3))

    module, batches = loaded(Stashing(None)).module, torch.randn(20, 2, 3, 8, 8)
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(module, batches)), list(map(module, batches)))
    assert not loaded(tiny.IMAGE, layer=0).module.serial


def test_hook_that_points_at_the_original_is_refused(loaded, tmp_path):
    (tmp_path / "hooked.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Conv2d):\n"
        "    def __init__(self):\n"
        "        super().__init__(3, 4, 32, 32)\n"
        "        self.act = torch.nn.ReLU()\n"
        "        self.act.register_forward_hook(lambda m, i, o: setattr(self, 'maps', o))\n"
        "    def forward(self, x):\n"
        "        self.act(super().forward(x))\n"
        "        return self.maps\n"
    )
    with pytest.raises(OodError, match="still points at the original"):
        loaded(f"{tmp_path}/hooked.py:Net")


@pytest.mark.parametrize(
    ("finish", "cause"),
    [
        (lambda x: nn.functional.dropout(x), "different features each time"),
        (lambda x: x - x.mean(0), "other inputs in the batch"),
        (lambda x: x.flatten(0, 1), "one row for each"),
        (lambda x: (x, x), "gives a tuple"),
        (lambda x: x.flatten(1) @ torch.ones(5, 5), r"shape \(1, 3, 8, 8\).*ood_input"),
    ],
)
def test_unsound_module_is_refused(finish, cause, loaded):
    with pytest.raises(OodError, match=cause):
        loaded(Wrapped(finish))


@pytest.mark.parametrize(
    "stated",
    [
        {"sise": 8},
        {"size": 0},
        {"size": "big"},
        {"std": 0},
        {"mean": (124, 116, 104)},
        {"mode": "fit"},
        8,
    ],
)
def test_bad_statement_of_input(stated, loaded):
    module = tiny.image()
    module.ood_input = stated
    with pytest.raises(OodError, match="ood_input"):
        loaded(module)


def test_stated_input_and_frames(loaded):
    module = tiny.video()
    module.ood_input = {"size": (16, 24), "resize": 28, "mean": 0.5, "std": 0.25, "frames": 4}
    pixels = loaded(module).description.pixels
    assert (pixels["size"], pixels["resize"], pixels["std"]) == ([16, 24], [28, 28], [0.25] * 3)
    assert loaded(tiny.VIDEO, frames=8).description.encoder["frames"] == 8
    assert "frames" not in loaded(tiny.IMAGE, frames=8).description.encoder


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("def make(): ...", "net.py:build", "Choose from: make"),
        ("def build(): return 3", "net.py:build", "not an nn.Module"),
        ("def build(size): ...", "net.py:build", "missing 1 required"),
        ("\nimport absent", "net.py:build", "line 2: ModuleNotFoundError"),
        ("def build(:", "net.py:build", "SyntaxError"),
        ("raise SystemExit(2)", "net.py:build", "SystemExit"),
        ("", "net.py", "Name the function"),
        ("", "other.py:build", "does not exist"),
    ],
)
def test_bad_factory(text, name, cause, data, tmp_path):
    (tmp_path / "net.py").write_text(text)
    run = cli("extract", "--model", tmp_path / name, "--dataset", data)
    assert run.status == 1 and cause in run.err
