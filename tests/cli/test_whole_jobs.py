"""The commands of the README, from files to tables."""

import csv
import itertools
import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageFilter

import ood
from tests.support import IMAGE, VIDEO, blobs, class_folders, cli, imported


def test_mimetics_from_official_names_to_an_accuracy(tmp_path, real_data, monkeypatch):
    root = tmp_path / "data" / "mimetics"
    root.mkdir(parents=True)
    listing = shutil.copy(real_data / "annotations/mimetics/mimetics_v1.0.csv", root)
    rows = list(csv.DictReader((root / listing).read_text().splitlines()))
    classes = ["driving car", "golf driving", "playing piano", "shooting goal (soccer)", "writing"]
    for label, source in zip(classes, sorted(real_data.glob("ucf101/UCF-101/*")), strict=False):
        videos = {row["youtube_id"]: row for row in rows if row["label"] == label}
        for row, file in zip(
            itertools.islice(videos.values(), 7), sorted(source.iterdir()), strict=False
        ):
            name = f"{row['youtube_id']}_{int(row['time_start']):06}_{int(row['time_end']):06}.mp4"
            (root / label).mkdir(exist_ok=True)
            (root / label / name).symlink_to(file)
    monkeypatch.chdir(tmp_path)

    run = cli("extract", "--model", IMAGE, "--dataset", "mimetics50")
    assert "35 of 713 samples found; 678 absent" in run.err
    [row] = cli("probe", "--classifier", "proto", "--episodes", 600, "--json").rows
    assert (row["queries"], row["absent"], row["episodes"]) == (2, 678, 600)
    assert f"{row['value']:.2f} ± {row['ci95']:.2f}" in cli("probe", "--episodes", 600).out
    assert "0 encoded" in cli("extract", "--model", IMAGE, "--dataset", "mimetics10").err


def test_a_benchmark_file_runs_from_files_to_a_table_and_a_matrix(tmp_path, real_data):
    renamed = {"Forest": "woods", "River": "stream", "SeaLake": "sea", "Highway": "road"}
    for name, number in itertools.product(renamed, range(1, 19)):
        picture = Image.open(real_data / f"eurosat/2750/{name}/{name}_{number}.jpg")
        places = {f"sat/{'train' if number <= 12 else 'test'}/{name}": picture}
        if number > 12:
            places[f"blurred/{renamed[name]}"] = picture.filter(ImageFilter.GaussianBlur(3))
        for folder, image in places.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            image.save(tmp_path / folder / f"{number}.png")
    file = tmp_path / "blur.toml"
    file.write_text("""
[blur]
classes = { water = ["River", "SeaLake"], trees = "Forest" }
train = { dataset = "sat", split = "train" }
ind = { dataset = "sat", split = "test" }
ood = { dataset = "blurred", classes = { water = ["stream", "sea"], trees = "woods" } }
""")
    assert "ood extract" in cli("probe", "--benchmark", file).err
    stores = cli("extract", "--model", IMAGE, "--model", VIDEO, "--benchmark", file, "--json").rows
    assert [row["samples"] for row in stores] == [36, 36, 18, 18, 18, 18]

    result = ood.probe(benchmark=file)
    assert [record.rows[0]["role"] for record in result.records] == ["ind", "ood"] * 2
    assert all(record.arrays["classes"].tolist() == ["trees", "water"] for record in result.records)
    assert all(record.arrays["truth"].sum() == 12 for record in result.records)
    assert "drop" in cli("probe", "--benchmark", file).out
    for name in (file, "blur"):
        rows = cli("compare", "--benchmark", name, "--json").rows
        assert [row["role"] for row in rows if row["metric"] == "agreement"] == ["ind", "ood"]

    assert "--store" in cli("probe", "--dataset", "blurred").err
    file.write_text(file.read_text().replace('["stream", "sea"]', '"sea"'))
    assert "Nothing to compare" in cli("compare", "--benchmark", file).err
    file.write_text(file.read_text().replace('"Forest"', '"Forrest"'))
    assert "Did you mean 'Forest'" in cli("extract", "--model", IMAGE, "--benchmark", file).err


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--model", "dinno", "--dataset", "."], "dino"),
        (["--model", "dino", "--dataset", "eurosat"], "zenodo.org"),
        (["--model", "dino", "--dataset", "eurosta"], "Did you mean 'eurosat'"),
        (["--dataset", "."], "--model"),
        (["--model", IMAGE, "--dataset", ".", "--precision", "half"], "bf16"),
        (["--model", IMAGE, "--dataset", ".", "--device", "gpu"], "'gpu'"),
        (["--model", IMAGE, "--dataset", ".", "--clips", 0], "--clips"),
        (["--model", IMAGE, "--dataset", ".", "--transform", "cdfs"], "cdfsl"),
        (["--model", IMAGE, "--dataset", ".", "--split", "val"], "split"),
    ],
)
def test_mistakes_in_extract_name_their_cause(tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(class_folders(tmp_path / "pets", 2, 1))
    run = cli("extract", *args)
    assert (run.status, run.out) == (1, "")
    assert words in run.err
    assert not ood.list_stores()


def test_names_stay_text_in_the_terminal_and_in_paths(tmp_path, workspace):
    features, labels = blobs()
    imported(tmp_path, features, labels)
    name = "../[bold]<b>&\x1b[2J"
    assert (
        cli("import", tmp_path / "m-d-all.npz", "--model", name, "--dataset", "../..").status == 0
    )
    for command in ("ls", "probe", "info"):
        assert "../[bold]<b>&\\x1b[2J" in cli(command).out
    assert {path.parent.parent for path in tmp_path.rglob("*--*")} <= {
        workspace,
        workspace / "local",
    }


def test_help_imports_nothing_heavy():
    script = "import sys, ood.cli; assert not {'numpy', 'torch', 'rich.console'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
