"""Real pretrained weights, saved as each training code saves them."""

import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import ood
from ood.errors import OodError
from ood.extract.encoders.checkpoints import load_checkpoint
from ood.extract.encoders.spec import Checkpoint
from ood.presets import resolve
from tests import tiny
from tests.support import class_folders, cli


def under(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


def decoy(weights):
    """Another encoder of the same shapes. Expanded tensors take no room on disk."""
    return {name: torch.ones(()).expand(tensor.shape) for name, tensor in weights.items()}


def head(*names):
    return {f"{name}.{part}": torch.ones(4) for name in names for part in ("weight", "bias")}


def moco(w):
    state = under("module.encoder_q.", w | head("fc.0", "fc.2"))
    state = under("module.encoder_k.", decoy(w)) | state | {"module.queue": torch.ones(4, 4)}
    return {"epoch": 200, "state_dict": state, "optimizer": {"state": {0: head("momentum")}}}


def moco_v3(w):
    state = under("module.base_encoder.", w | head("head.0", "head.3")) | head("module.predictor.0")
    return {"state_dict": under("module.momentum_encoder.", decoy(w)) | state}


def pycontrast(w):
    model = under("module.encoder.", w) | head("module.head.0", "module.head_jig.fc1")
    options = argparse.Namespace(method="InfoMin", folder=Path("runs"))
    return {"opt": options, "model_ema": under("module.encoder.", decoy(w)), "model": model}


def dino(w):
    return {
        "student": under("module.backbone.", decoy(w)) | head("module.head.mlp.0"),
        "teacher": under("backbone.", w) | head("head.mlp.0"),
        "args": argparse.Namespace(arch="vit_small"),
    }


def vissl(w):
    model = {"trunk": under("_feature_blocks.", w), "heads": head("0.clf.0")}
    return {"classy_state_dict": {"base_model": {"model": model}}, "loss": np.float64(1.5)}


def lightning(w):
    state = under("momentum_backbone.", decoy(w)) | under("backbone.", w) | head("classifier")
    return {"state_dict": state, "pytorch-lightning_version": "1.6", "optimizer_states": [{}]}


LAYOUTS = {
    "moco": ("resnet18", moco),
    "moco-v3": ("dino-small", moco_v3),
    "simsiam": (
        "resnet18",
        lambda w: {
            "state_dict": under("module.encoder.", w | head("fc.0")) | head("module.predictor.0")
        },
    ),
    "insdis-pirl-infomin": ("resnet18", pycontrast),
    "swav": ("resnet18", lambda w: under("module.", w | head("projection_head.0", "prototypes"))),
    "dino-backbone": ("dino-small", dict),
    "dino-full": ("dino-small", dino),
    "vissl": ("resnet18", vissl),
    "vissl-flat": ("resnet18", lambda w: {"model_state_dict": under("_feature_blocks.", w)}),
    "lightning": ("resnet18", lightning),
    "lightning-old": ("resnet18", lambda w: {"state_dict": under("encoder.", w)}),
    "safetensors": ("resnet18", lambda w: w | head("fc")),
}


@pytest.fixture(scope="module")
def originals():
    names = ("resnet18", "dino-small")
    return {n: timm.create_model(resolve(n), pretrained=True, num_classes=0).eval() for n in names}


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="weights.pth", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        torch.save(content, tmp_path / name, **options)
        return tmp_path / name

    yield saved
    for file in tmp_path.glob("*.pth"):
        file.unlink()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_original_features_and_no_tensor_may_be_missing(
    layout, originals, loaded, inputs, saved, monkeypatch
):
    monkeypatch.setattr(timm.models._builder, "load_pretrained", None)  # nothing is downloaded
    model, arrange = LAYOUTS[layout]
    original, x = originals[model], inputs(224)[:1]
    weights = dict(original.state_dict())
    file = saved({})
    save = save_file if layout == "safetensors" else torch.save
    save(arrange(weights), file)
    module = loaded(model, file).module
    assert torch.equal(module(x), original(x))

    lost = "layer3.1.bn1.running_var" if model == "resnet18" else "blocks.7.norm2.bias"
    del weights[lost]
    save(arrange(weights), file)
    with pytest.raises(OodError, match=f"1 missing: .*{lost}"):
        load_checkpoint(module, Checkpoint.at(file))


def test_recipe_is_that_of_the_same_weights_from_timm(originals, loaded, saved):
    weights = {k: v for k, v in originals["resnet18"].state_dict().items() if "tracked" not in k}
    file = saved(moco(weights), _use_new_zipfile_serialization=False)
    plain = loaded("resnet18").description
    assert loaded("resnet18", file).description == plain
    assert set(plain.encoder) == {"architecture", "weights"}


def test_untagged_architecture_takes_imagenet_statistics(loaded, saved):
    file = saved(timm.create_model("test_vit").state_dict())
    assert loaded("test_vit", file).description.pixels["mean"] == [0.485, 0.456, 0.406]
    tagged = loaded("test_vit.r160_in1k", file)
    assert tagged.description.pixels["mean"] == [0.5] * 3


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ("resnet18", "layer1.2.conv1.weight"),  # a ResNet34 has every tensor of a ResNet18
        ("test_vit", "blocks.0.ls1.gamma"),
        ("test_vit", "register_tokens"),
        ("test_vit", "fc_norm.weight"),
    ],
)
def test_encoder_tensor_without_a_place_is_refused(model, extra, loaded, saved):
    weights = decoy(timm.create_model(model).state_dict()) | {extra: torch.ones(1)}
    with pytest.raises(OodError, match=f"1 with no place in the model: module.{extra}"):
        loaded(model, saved(under("module.", weights)))


def test_moco_v3_small_needs_twelve_heads(originals, saved):
    weights = decoy(originals["dino-small"].state_dict()) | {"pos_embed": torch.zeros(1, 197, 384)}
    file = saved(moco_v3(weights))
    with pytest.raises(OodError, match="num_heads=12"):
        load_checkpoint(originals["dino-small"], Checkpoint.at(file))


def test_other_architecture_is_refused(originals, loaded, saved):
    weights = decoy(originals["resnet18"].state_dict())
    with pytest.raises(OodError, match="none of this architecture's tensors"):
        loaded(tiny.IMAGE, saved({"conv1.kernel": torch.ones(1)}))
    with pytest.raises(OodError, match=r"another shape: conv1.weight \(1,\) for \(64, 3, 7, 7\)"):
        loaded("resnet18", saved(weights | {"conv1.weight": torch.ones(1)}))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("resnet18.a1_in1", "Close names: resnet18.a1_in1k"),
        ("vit_huge_patch14_xp_224", "no pretrained weights"),
        ("facebook/dinov2-small", "hf:REPO"),
    ],
)
def test_name_without_weights(model, cause, loaded):
    with pytest.raises(OodError, match=cause):
        loaded(model)


def test_two_candidates(loaded, saved, inputs):
    (a, b), x = (tiny.image(seed) for seed in (1, 2)), inputs(32)

    def features(content, branch=None):
        return loaded(tiny.IMAGE, saved(content), branch=branch).module(x)

    both = {"student": a.state_dict(), "teacher": b.state_dict()}
    assert torch.equal(features(both), b(x))
    assert torch.equal(features(both, "student"), a(x))
    averaged = a.state_dict() | under("ema.", b.state_dict())
    assert torch.equal(features(averaged), a(x))
    assert torch.equal(features(averaged, "ema"), b(x))
    assert torch.equal(features({"left": a.state_dict(), "right": a.state_dict()}), a(x))
    with pytest.raises(OodError, match=r"several encoders: left, right. Choose with --branch"):
        features({"left": a.state_dict(), "right": b.state_dict()})
    with pytest.raises(OodError, match="no branch 'tutor', only student, teacher"):
        features(both, "tutor")
    del both["teacher"]["2.bias"]
    with pytest.raises(OodError, match=r"1 missing: teacher\.2\.bias.*also holds student"):
        features(both)


@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoint_never_runs_code(zipped, loaded, saved, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = {"model": tiny.image().state_dict(), "extra": Maker()}
    with pytest.raises(OodError, match=r"holds more than weights.*mkdir"):
        loaded(tiny.IMAGE, saved(content, _use_new_zipfile_serialization=zipped))
    assert not (tmp_path / "made").exists()


def test_bad_files_are_explained(loaded, saved):
    with pytest.raises(OodError, match="holds more than weights"):
        loaded(tiny.IMAGE, saved(tiny.image()))
    with pytest.raises(OodError, match="NaN"):
        loaded(tiny.IMAGE, saved({k: v * np.nan for k, v in tiny.image().state_dict().items()}))
    file = saved(tiny.image().state_dict())
    for content in (file.read_bytes()[:900], b"", b"<!DOCTYPE html>", b"12345678{"):
        file.write_bytes(content)
        with pytest.raises(OodError, match="not a PyTorch or safetensors checkpoint"):
            loaded(tiny.IMAGE, file)
    for path, cause in ((file.parent, "is a folder"), (file.parent / "no.pth", "does not exist")):
        with pytest.raises(OodError, match=cause):
            loaded(tiny.IMAGE, path)


def test_checkpoints_of_one_model_get_names_of_their_own(saved, tmp_path):
    data = class_folders(tmp_path / "data", 2, 2)
    files = [saved(tiny.image(seed).state_dict(), f"run{seed}/last.ckpt") for seed in (1, 2)]
    first, second = ood.extract_features(tiny.IMAGE, data, checkpoint=files)
    assert first.header.model.startswith("tiny.py:image@last-")
    assert ood.open_store(model=second.header.model).path == second.path != first.path
    assert str(tmp_path) not in (first.path / "zarr.json").read_text()
    run = cli(
        "extract", "--dataset", data, *["--model", "a", "--model", "b"], "--checkpoint", files[0]
    )
    assert run.status == 1 and "one --checkpoint for each --model" in run.err


def test_overwritten_checkpoint_is_noticed(saved, tmp_path):
    data, stores = class_folders(tmp_path / "data", 2, 1), []
    for _ in range(2):
        file = saved(timm.create_model("test_resnet").state_dict())
        os.utime(file, (0, 0))
        stores.append(ood.extract_features("test_resnet", data, checkpoint=file))
    assert not np.allclose(stores[0].features, stores[1].features)
    assert len(ood.list_stores(model="test_resnet@weights")) == 2
    assert not ood.list_stores(model="test_resnet")
