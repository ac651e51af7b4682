import shutil
from pathlib import Path

import pytest

import ood
from ood.extract.encoders.run import Encoder
from ood.study.file import read_study
from tests.support import blobs, class_folders, cli, imported

STUDY = """
encoders = ["tiny.py:image", { model = "tiny.py:video", name = "clips" }]
datasets = ["pets:test"]
seeds = [1, 2]
precision = "fp32"

[[probes]]
classifier = ["proto", "nn"]
ways = 3
shots = 1
episodes = 5

[[probes]]
train = "pets:train"
test = "pets:test"

[[probes]]
benchmarks = "shift.toml"
classifier = "proto"
"""


@pytest.fixture
def study(tmp_path):
    for seed, name in enumerate(("pets/train", "pets/test", "far")):
        class_folders(tmp_path / name, seed=seed)
    shutil.copy(Path(__file__).parents[1] / "tiny.py", tmp_path)
    (tmp_path / "shift.toml").write_text(
        'train = { dataset = "pets", split = "train" }\nood = { dataset = "far" }'
    )
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("ood.report.build.write_report", lambda *args, **options: None)


def test_a_study_runs_once_and_writes_its_report(study, workspace, monkeypatch):
    assert {row["status"] for row in cli("run", study, "--dry-run", "--json").rows} == {"to do"}
    assert not ood.list_stores()

    rows = cli("run", study, "--json").rows
    assert [(row["status"], row["fit"]) for row in rows[:2]] == [("done", 4)] * 2
    assert len(rows) == 6
    assert "clips" in (study.parent / "report/report.html").read_text()
    saved = {path: path.stat().st_mtime_ns for path in workspace.glob("results/*")}

    monkeypatch.delattr(Encoder, "_forward")
    monkeypatch.setattr("ood.report.build.write_report", lambda *args, **options: None)
    again = ood.run_study(study)
    assert {row["status"] for row in again.rows} == {"up to date"}
    assert {path: path.stat().st_mtime_ns for path in workspace.glob("results/*")} == saved
    alone = ood.probe(model="clips", split="test", ways=3, shots=1, episodes=5, seed=2)
    assert alone.rows[0]["value"] in [
        r.rows[0]["value"] for r in again.records if r.key == alone.records[0].key
    ]


@pytest.mark.usefixtures("no_report")
def test_a_failed_cell_is_listed_and_the_others_run(study):
    study.write_text(STUDY.replace('"tiny.py:image",', '"tiny.py:image", "tiny.py:nothing",'))
    shutil.rmtree(study.parent / "far")
    run = cli("run", study)
    assert run.status == 1
    assert "5 of 9 cells failed" in run.err
    assert run.out.count("done") == 4
    assert all(word in run.err.partition("cells failed")[2] for word in ("nothing", "far"))


@pytest.mark.usefixtures("no_report")
def test_stored_features_need_no_data_and_no_model(tmp_path):
    imported(tmp_path, *blobs(), "mine")
    imported(tmp_path, *blobs(seed=1), "other")
    file = tmp_path / "study.toml"
    file.write_text('encoders = [{ model = "mine", stored = true }]\ndatasets = "d"')
    assert [record.rows[0]["model"] for record in ood.run_study(file).records] == ["mine"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("encoders", "encoder", "Did you mean 'encoders'"),
        ("shots", "shot", "Did you mean 'shots'"),
        ("name =", "nmae =", "Did you mean 'name'"),
        ("ways = 3", 'ways = "3"', "`ways` must be int"),
        ('test = "pets:test"', "", "go together"),
        ('"shift.toml"', '"context5"', "Did you mean 'context50'"),
        ("[1, 2]", "[1, 2", "study.toml"),
        ('precision = "fp32"', 'roots = { pest = "x" }', "Did you mean 'pets'"),
    ],
)
def test_mistakes_stop_a_study_before_any_work(study, old, new, words):
    study.write_text(STUDY.replace(old, new))
    run = cli("run", study)
    assert run.status == 1
    assert words in run.err
    assert not ood.list_stores()


def test_the_examples_cover_both_papers():
    examples = Path(__file__).parents[2] / "examples"
    video, few_shot = (
        read_study(examples / f"{name}-paper.toml") for name in ("video", "few-shot")
    )
    assert (len(video.encoders), len(video.tasks)) == (7, 21)
    assert [task.benchmark for task in few_shot.tasks] == ["cdfsl"]
