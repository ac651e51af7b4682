"""Hub models against transformers' own processors and models."""

import json
import os
import shutil
import sys

import av
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import ood
from ood.errors import OodError
from ood.extract.encoders.run import cosines
from tests.support import class_folders, write_image

SMALL = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 16}
VISION = {**SMALL, "intermediate_size": 32, "image_size": 32}
CROP = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}


def saved(folder, kind):
    """A small random model, with its processor, as `save_pretrained` leaves them."""
    t = transformers
    model, processor = {
        "videomae": lambda: (
            t.VideoMAEForPreTraining(
                t.VideoMAEConfig(
                    **VISION, num_frames=4, use_mean_pooling=False, decoder_num_hidden_layers=1
                )
            ),
            t.VideoMAEImageProcessor(**CROP),
        ),
        "vjepa2": lambda: (
            t.VJEPA2Model(
                t.VJEPA2Config(**SMALL, crop_size=32, frames_per_clip=4, pred_num_hidden_layers=1)
            ),
            t.VJEPA2VideoProcessor(crop_size=32),
        ),
        "vit": lambda: (
            t.ViTForImageClassification(t.ViTConfig(**VISION)),
            t.ViTImageProcessor(size={"height": 32, "width": 32}),
        ),
        "resnet": lambda: (
            t.ResNetModel(t.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])),
            t.ConvNextImageProcessor(size={"shortest_edge": 32}),
        ),
        "clip": lambda: (
            t.CLIPModel(t.CLIPConfig(vision_config=VISION, text_config={**SMALL, "vocab_size": 8})),
            t.CLIPImageProcessor(**CROP),
        ),
    }[kind]()
    model.save_pretrained(folder / kind)
    processor.save_pretrained(folder / kind)
    return folder / kind


def their_output(place, pictures, video=False, **options):
    kind = transformers.AutoVideoProcessor if video else transformers.AutoImageProcessor
    model = transformers.AutoModel.from_pretrained(place, **options).eval()
    given = kind.from_pretrained(place)(pictures, return_tensors="pt")
    return getattr(model, "vision_model", model)(**given)


def first_clip(path, frames, fps):
    with av.open(str(path)) as video:
        rate = video.streams.video[0].average_rate
        decoded = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return np.stack([decoded[int(number * rate / fps)] for number in range(frames)])


@pytest.mark.parametrize("model", ["facebook/dinov2-small", "resnet", "vit", "clip"])
def test_image_model(model, tmp_path):
    place = model if "/" in model else saved(tmp_path, model)
    files = [write_image(tmp_path / "data" / str(n) / "a.png", n, (340, 256), n) for n in range(2)]
    store = ood.extract_features(f"hf:{place}", tmp_path / "data", precision="fp32")
    output = their_output(place, [Image.open(file) for file in files])
    expected = output.last_hidden_state[:, 0] if model == "vit" else output.pooler_output.flatten(1)
    assert cosines(np.array(store.features[:, 0]), expected.numpy()).min() > 0.999
    assert store.header.model == f"hf:{model}"
    assert str(tmp_path) not in (store.path / "zarr.json").read_text()


@pytest.mark.parametrize("frames", [None, 8])
@pytest.mark.parametrize("kind", ["videomae", "vjepa2"])
def test_video_model(kind, frames, tmp_path):
    place, data = saved(tmp_path, kind), class_folders(tmp_path / "data", 2, 1, suffix=".mp4")
    store = ood.extract_features(f"hf:{place}", data, frames=frames, fps=5, precision="fp32")
    clips = [first_clip(file, frames or 4, 5) for file in sorted(data.glob("*/*"))]
    options = {"num_frames": frames or 4} if kind == "videomae" else {}
    expected = their_output(place, clips, True, **options).last_hidden_state.mean(1)
    np.testing.assert_allclose(store.features[:, 0], expected, atol=0.02)
    assert abs(expected[0] - expected[1]).max() > 0.2


def test_layer_pool_and_checkpoint(tmp_path, loaded, inputs):
    place, x = saved(tmp_path, "vit"), inputs(32)
    model = transformers.AutoModel.from_pretrained(place, add_pooling_layer=False).eval()
    tokens = model(x, output_hidden_states=True).hidden_states[1]
    both = loaded(f"hf:{place}", layer=0, pool="both").module(x)
    torch.testing.assert_close(both, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    torch.save({f"vit.{k}": v for k, v in model.state_dict().items()}, tmp_path / "tuned.pt")
    tuned = loaded(f"hf:{place}", tmp_path / "tuned.pt")
    assert tuned.description == loaded(f"hf:{place}").description


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_edited_folder_is_noticed(tmp_path):
    place, data = saved(tmp_path, "vit"), class_folders(tmp_path / "data", 2, 1)
    first = ood.extract_features(f"hf:{place}", data)
    edit(place / "config.json", num_attention_heads=4)
    assert ood.extract_features(f"hf:{place}", data).recipe != first.recipe


def test_refusals(tmp_path, loaded, monkeypatch):
    place = saved(tmp_path, "vit")

    def refused(cause, model=f"hf:{place}", **options):
        with pytest.raises(OodError, match=cause):
            loaded(model, **options)

    refused("no config.json", f"hf:{tmp_path}")
    refused("multiples of 2", f"hf:{saved(tmp_path, 'videomae')}", frames=3)
    weights = load_file(place / "model.safetensors")
    save_file(
        {k: v for k, v in weights.items() if "cls_token" not in k}, place / "model.safetensors"
    )
    refused("lack embeddings.cls_token")
    edit(place / "preprocessor_config.json", image_processor_type="MobileViTImageProcessor")
    refused("--transform")
    (place / "preprocessor_config.json").unlink()
    refused("preprocessing cannot be read")
    (place / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(place / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    refused("never run")
    assert not (tmp_path / "ran").exists()
    monkeypatch.setitem(sys.modules, "transformers", None)
    refused(r"ood-probes\[hf\]")


@pytest.mark.skipif(not os.environ.get("OOD_TEST_VJEPA2"), reason="OOD_TEST_VJEPA2 is not set")
def test_real_vjepa2(real_data, tmp_path):
    repo, files = "facebook/vjepa2-vitl-fpc64-256", []
    for dataset, suffix in (("hmdb51", "avi"), ("kinetics400", "mp4"), ("ucf101", "avi")):
        (tmp_path / "data" / dataset).mkdir(parents=True)
        source = min((real_data / dataset).rglob(f"*.{suffix}"))
        files.append(shutil.copy(source, tmp_path / "data" / dataset))
    options = {"frames": 4, "fps": 4, "clips": 1, "precision": "fp32"}
    ours = np.array(ood.extract_features(f"hf:{repo}", tmp_path / "data", **options).features[:, 0])
    clips = [first_clip(file, 4, 4) for file in files]
    theirs = their_output(repo, clips, True).last_hidden_state.mean(1).numpy()
    errors = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
    print(
        "cosines",
        cosines(ours, theirs),
        "errors",
        errors,
        "across",
        cosines(ours, theirs[[1, 2, 0]]),
    )
    assert cosines(ours, theirs).min() > 0.999 > cosines(ours, theirs[[1, 2, 0]]).max()
