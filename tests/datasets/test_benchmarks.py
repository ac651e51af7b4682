"""Every built-in benchmark end to end on small trees, and the form of benchmark files."""

from collections import Counter
from dataclasses import replace

import pytest

import ood
from ood.datasets.catalog import class_lists, datasets
from ood.datasets.catalog.benchmarks import builtin, load_benchmarks
from ood.errors import OodError
from tests import tiny
from tests.datasets.trees import Maker, build
from tests.support import cli

# By benchmark: the samples in training, then those of each test set.
SHIFTS = {
    "context10": (6, 6, 6),
    "context50": (9, 9, 9),
    "egocentric": (18, 18, 18),
    "surveillance": (6, 6, 6),
    "topdown_synthetic": (6, 6, 4),
    "animal": (9, 9, 6),
    "ucf_to_hmdb": (9, 9, 6),
    "hmdb_to_ucf": (6, 6, 9),
}
CLUSTERINGS = {  # the samples and clusters of each set
    "coil100_viewpoint": [(9, 3)],
    "toybox_transformations": [(8, 2)],
    "toybox_objects": [(4, 2)],
    "stl10_low_resolution": [(6, 2)] * 5,
}


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    """A workspace with the stores of all these benchmarks and of `cdfsl`."""
    folder = tmp_path_factory.mktemp("benchmarks")
    names = [*SHIFTS, *CLUSTERINGS, "cdfsl"]
    few_shot = {one.name for one in builtin()["cdfsl"].selections}
    roots = {one.name: folder / one.name for name in names for one in builtin()[name].selections}
    for name, root in roots.items():
        build(name, root, real=True, each=16 if name in few_shot else 3)
    ood.extract_features(
        tiny.IMAGE, benchmark=names, root=roots, workspace=folder / "ws", workers=1
    )
    return folder / "ws"


def probed(workspace, name, *options):
    rows = cli("probe", "--benchmark", name, "--workspace", workspace, "--json", *options).rows
    return [row for row in rows if row["metric"] in ("accuracy", "map")]


@pytest.mark.parametrize("name", SHIFTS)
def test_shift(extracted, name):
    ind, shifted = probed(extracted, name)
    assert (ind["role"], shifted["role"]) == ("ind", "ood")
    assert (ind["train_samples"], ind["samples"], shifted["samples"]) == SHIFTS[name]
    assert min(ind["value"], shifted["value"]) > 80  # classes that should meet share a colour


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_clustering(extracted, name):
    rows = probed(extracted, name)
    assert [(row["samples"], row["clusters"]) for row in rows] == CLUSTERINGS[name]
    assert all(row["value"] > 80 for row in rows)


def test_cdfsl_ignores_groups_as_published(extracted):
    # Each ChestX class is one patient here, so only a group-blind sampler can draw from it.
    rows = probed(extracted, "cdfsl", "--shots", 1, "--episodes", 10, "--classifier", "proto")
    assert [row["dataset"] for row in rows] == ["chestx", "isic2018", "eurosat", "cropdiseases"]
    assert all((row["ways"], row["queries"]) == (5, 15) and row["value"] > 60 for row in rows)


def test_perturbations_are_tested_with_a_probe_trained_on_clean_clips(tmp_path, monkeypatch):
    name = "ucf101_perturbations"
    train, clean, *perturbed = builtin()[name].selections
    kinds = Counter(one.perturb.partition(":")[0] for one in perturbed)
    assert kinds.pop("shuffle") == 1 and list(kinds.values()) == [5] * 16
    part = replace(builtin()[name], selections=[train, clean, *perturbed[::40]])
    monkeypatch.setitem(builtin(), name, part)
    build("ucf101", tmp_path, real=True, each=1)
    ood.extract_features(tiny.IMAGE, benchmark=name, root=tmp_path, workers=1)
    rows = probed(tmp_path / "workspace", name, "--classifier", "proto")
    assert [row.get("perturbation") for row in rows] == [s.perturb for s in part.selections[1:]]
    [trained_on] = {row["train_store"] for row in rows}
    assert "perturbation" not in ood.open_store(trained_on).recipe


def test_classes_that_a_copy_lacks_are_pointed_out(tmp_path):
    build("toybox", tmp_path)
    run = cli("extract", "--dry-run", "--benchmark", "toybox_transformations", "--root", tmp_path)
    assert "toybox has no files of rxminus, ryminus" in run.err


@pytest.mark.parametrize("benchmark", builtin().values(), ids=builtin())
def test_built_in_benchmarks_name_official_splits_and_classes(benchmark):
    assert benchmark.departs and benchmark.source
    for one in benchmark.selections:
        entry = datasets()[one.name]
        assert one.split in (*entry.splits, *entry.others, "all")
        for column, names in one.subset(entry.columns).items():
            one.check_names(column, names, ())
    if benchmark.name in SHIFTS:
        shared = {frozenset((one.classes or {}).values()) for one in benchmark.selections}
        sizes = dict(zip(SHIFTS, (10, 50, 0, 14, 6, 7, 17, 17), strict=True))
        assert [len(names) for names in shared] == [sizes[benchmark.name]]


def test_class_lists_for_unseen_classes():
    lists = class_lists()
    assert [len(lists[name]) for name in ("ucf31", "hmdb22", "hmdb34", "rareact")] == [
        31,
        22,
        34,
        128,
    ]


OWN = """
[sketches]
classes = { pet = ["cat", "dog"], car = "car" }
train = { dataset = "lists/things.csv", root = "pictures", where = { domain = "photo" } }
ood = { dataset = "lists/things.csv", root = "pictures", where = { domain = "sketch" } }
"""


@pytest.fixture
def own(tmp_path):
    make, lines = Maker(tmp_path / "study"), ["path,label,label:domain"]
    for domain in ("photo", "sketch"):
        for label in ("cat", "dog", "car", "tree"):
            make.media(f"pictures/{domain}/{label}.png")
            lines.append(f"{domain}/{label}.png,{label},{domain}")
    make.text("lists/things.csv", *lines)
    make.text("own.toml", OWN)
    return make.root / "own.toml"


def test_a_file_selects_from_a_manifest_by_paths_from_the_file(own, tmp_path):
    def found(**options):
        rows = ood.check_data(benchmark=f"{own}:sketches", **options).rows
        return [(row["class"], row["found"]) for row in rows]

    assert found() == [(None, 3), ("car", 1), ("cat", 1), ("dog", 1)] * 2
    moved = (own.parent / "pictures").rename(tmp_path / "moved")
    assert len(found(root={"things": moved})) == 8


def test_a_definition_follows_the_classes_and_not_the_paths(own, tmp_path):
    def definition(text):
        (tmp_path / "copy.toml").write_text(text)
        return load_benchmarks(tmp_path / "copy.toml")[0].definition

    assert definition(OWN.replace("pictures", "x")) == load_benchmarks(own)[0].definition
    assert definition(OWN.replace('"dog"', '"tree"')) != definition(OWN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"dog"', '"dogg"', "Did you mean 'dog'"),
        ('car = "car"', 'car = "cat"', "maps 'cat' to both"),
        ("domain", "domian", "Did you mean 'domain'"),
        ('"sketch"', '"skech"', "Did you mean 'sketch'"),
        ("classes", "clases", "Did you mean 'classes'"),
        ("ood =", "sets =", "takes `train`, and `ind` or `ood`"),
        ("[sketches]", "[cdfsl]", "is a built-in benchmark"),
        ("[sketches]", "[sketches", "own.toml: Expected"),
        ("[sketches]", 'transform = "big"', "Unknown transform"),
        ("train = {", 'train = { perturb = "jpeg",', "only one perturbation"),
        ("ood = {", 'ood = { perturb = "jpeg:9",', "from 1 to 5"),
        ("ood = {", "ood = { clips = 0,", "must be positive"),
        ("ood = {", 'ood = { clips = "2",', "must be int"),
        ("ood = {", 'ood = { split = "val",', "Unknown split of things"),
        ('domain = "photo"', 'label = "cat"', "both choose the classes"),
    ],
)
def test_a_mistake_in_a_file_is_named(own, old, new, message):
    own.write_text(OWN.replace(old, new))
    with pytest.raises(OodError, match=message):
        ood.check_data(benchmark=own)


def test_roots_are_checked(tmp_path):
    with pytest.raises(OodError, match="--root NAME=PATH"):
        ood.check_data(benchmark="context10", root=tmp_path)
    with pytest.raises(OodError, match="Did you mean 'kinetics400'"):
        ood.check_data(benchmark="context10", root={"kinetics": tmp_path})


def test_catalog_lists_and_describes(own):
    assert {row["name"] for row in cli("catalog", "--json").rows} >= {
        *datasets(),
        *builtin(),
        "dino",
    }
    assert "20 classes merged into 17" in cli("catalog", "ucf_to_hmdb").out
    assert "3 classes merged into 2" in cli("catalog", own).out
    assert "Did you mean 'hmdb51'" in cli("catalog", "hmdb").err
