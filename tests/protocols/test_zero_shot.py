"""`ood probe --zero-shot`, and the vectors of class names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ood
from ood.datasets.names import words
from ood.errors import OodError
from ood.extract import text
from ood.workspace import Workspace
from tests.support import cli, imported

NAMES = np.array([f"word{code}" for code in range(50)])
VECTORS = np.random.default_rng(0).normal(size=(50, 6))
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
SEEN, UNSEEN = range(40), range(40, 50)


def samples(codes, seed, each=6):
    """Features that are a noisy linear image of their class's name vector."""
    codes, mix = np.repeat(codes, each), np.random.default_rng(1).normal(size=(6, 16))
    noise = np.random.default_rng(seed).normal(size=(len(codes), 2, 16))
    return 3 + (VECTORS[codes] @ mix)[:, None] + 0.3 * noise, NAMES[codes]


def probe(vectors, *tests, train=SEEN, **options):
    own = dict(zip(NAMES, vectors, strict=True))
    return ood.probe(
        train=samples(train, 0), test=list(tests), zero_shot=True, text_encoder=own, **options
    )


def word_file(path, names=NAMES, vectors=VECTORS):
    from gensim.models import KeyedVectors

    table = KeyedVectors(len(vectors[0]))
    table.add_vectors(list(names), np.array(vectors))
    table.save_word2vec_format(str(path), binary=".bin" in path.name)
    return path


def test_unseen_classes_are_recovered_and_shuffled_names_give_chance():
    inside, outside = probe(VECTORS, samples(SEEN, 1), samples(UNSEEN, 2)).records
    assert [r.rows[0]["candidates"] for r in (inside, outside)] == [40, 10]
    assert min(inside.rows[0]["value"], outside.rows[0]["value"]) > 80
    shuffles = [np.random.default_rng(seed).permutation(VECTORS) for seed in range(4)]
    assert np.mean([probe(vectors, samples(UNSEEN, 2)).value for vectors in shuffles]) < 20


def test_training_does_not_depend_on_the_test_set():
    a, b = (probe(VECTORS, samples(SEEN, 1), samples(c, 2)) for c in (UNSEEN, range(45, 48)))
    assert_allclose(a.records[0].arrays["scores"], b.records[0].arrays["scores"])


@pytest.mark.parametrize(
    ("tests", "options", "message"),
    [
        ([range(39, 50)], {}, "also training classes: word39"),
        ([SEEN], {}, "none is unseen"),
        ([[45]], {}, "one unseen class"),
        ([UNSEEN], {"train": range(3)}, "needs 4 or more"),
        ([UNSEEN], {"unknown": "word3"}, "no test set has a sample"),
        ([UNSEEN], {"classifier": "svm"}, "Unknown classifier for --zero-shot"),
    ],
)
def test_mistakes_are_named(tests, options, message):
    with pytest.raises(OodError, match=message):
        probe(VECTORS, *(samples(codes, 1) for codes in tests), **options)


def test_the_command_holds_classes_out_and_caches_vectors_apart(tmp_path, monkeypatch):
    for seed, split in enumerate(("train", "test")):
        imported(tmp_path, *samples(range(50), seed), split=split)
    imported(tmp_path, *samples(SEEN, 5), dataset="other")
    command = ["probe", "--zero-shot", "--text-encoder", word_file(tmp_path / "words.bin")]
    command += ["--train", "d:train", "--test", "d:test"]
    command += [word for name in NAMES[40:] for word in ("--unknown", name)]
    rows = cli(*command, "--json").rows
    inside, outside = (row for row in rows if row["metric"] == "accuracy")
    assert (inside["train_samples"], inside["samples"], outside["samples"]) == (240, 240, 60)
    assert outside["value"] > 80 and outside["text_encoder"] == "words.bin"
    monkeypatch.delattr(text, "_word_vectors")
    assert "60 samples, 10 unseen classes, chance 10.0%" in cli(*command).out
    assert {row["dataset"] for row in cli("ls", "--json").rows} == {"d", "other"}
    assert "also training classes" in cli(*command, "--test", "other").err


@pytest.mark.parametrize(
    ("name", "spoken"),
    [
        ("ApplyEyeMakeup", "apply eye makeup"),
        ("brush_hair", "brush hair"),
        ("WatchTV", "watch tv"),
        ("TVShow", "tv show"),
        ("massaging person's head", "massaging person's head"),
        ("Corn_(maize)___Common_rust_", "corn maize common rust"),
        ("CaféÉclair", "café éclair"),
    ],
)
def test_names_are_split_into_words(name, spoken):
    assert words(name) == spoken.split()


def test_word_vectors(tmp_path):
    def vectors(names, file):
        return text.TextEncoder(file, Workspace.at()).vectors(names)

    file = word_file(tmp_path / "w.txt", ["brush", "Hair"], [[2.0, 0], [0, 5]])
    assert_allclose(vectors(["BrushTheHair", "brush (not hair)"], file), [[0.5, 0.5], [1, 0]])
    with pytest.raises(OodError, match=r"no vector for 'teeth' \(in brush_teeth\)"):
        vectors(["brush_teeth"], file)
    word_file(file, ["brush", "hair"], [[0.0, 1], [1, 0]])
    assert_allclose(vectors(["BrushTheHair", "brush (not hair)"], file), [[0.5, 0.5], [0, 1]])
    file.write_text("brush 1 0\n")
    with pytest.raises(OodError, match="not a word2vec file"):
        vectors(["brush"], file)


def test_sentence_vectors_are_means_over_tokens_without_padding(tmp_path):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "apply", "eye", "makeup", "run"]
    BertTokenizer(vocab={w: n for n, w in enumerate(vocabulary)}).save_pretrained(tmp_path / "m")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    net = BertModel(BertConfig(vocab_size=9, intermediate_size=8, **sizes)).eval()
    net.save_pretrained(tmp_path / "m")
    ours = text.TextEncoder(tmp_path / "m", Workspace.at()).vectors(["ApplyEyeMakeup", "run"])
    for vector, tokens in zip(ours, ([2, 5, 6, 7, 3], [2, 8, 3]), strict=True):
        states = net(torch.tensor([tokens])).last_hidden_state[0].detach()
        assert_allclose(vector, states.mean(0), atol=1e-5)
    with pytest.raises(OodError, match="Cannot use the text encoder"):
        text.TextEncoder(tmp_path / "no" / "words.bin", Workspace.at()).vectors(["run"])
