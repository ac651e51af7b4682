"""Class names as vectors, from a sentence encoder or a word2vec file."""

import logging
import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ood.datasets.names import words
from ood.digests import file_checksum, fingerprint
from ood.errors import OodError, some
from ood.workspace import PathLike, Workspace

log = logging.getLogger("ood")

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
# word2vec files often leave these out, and they say little.
STOP_WORDS = frozenset(
    ["a", "an", "and", "at", "do", "in", "of", "on", "or", "the", "to", "using", "with"]
)
_BATCH = 128


class TextEncoder:
    """`source` is a hub name, a model's folder, a word2vec file, or a mapping of name to vector.

    Vectors are kept as stores in a workspace of their own, `text/` within `workspace`, where no
    probe looks for samples.
    """

    def __init__(self, source: PathLike | Mapping[str, Any] | None, workspace: Workspace) -> None:
        self.chosen = source is not None
        self._cache = Workspace(workspace.path / "text")
        self._given = (
            {str(k): v for k, v in source.items()} if isinstance(source, Mapping) else None
        )
        self._place = (
            DEFAULT
            if source is None or self._given is not None
            else str(source).removeprefix("hf:")
        )
        self._path = Path(self._place).expanduser()

    @property
    def name(self) -> str:
        """For tables. It reveals no folder."""
        if self._given is not None:
            return "own vectors"
        return self._path.resolve().name if self._path.exists() else self._place

    @cached_property
    def identity(self) -> str:
        """Changes with the content of a local source."""
        if self._given is not None:
            return fingerprint({name: np.asarray(v).tolist() for name, v in self._given.items()})
        if not self._path.exists():
            return fingerprint(self._place)
        files = sorted(self._path.iterdir()) if self._path.is_dir() else [self._path]
        return fingerprint([file_checksum(file) for file in files if file.is_file()])

    def vectors(self, names: Sequence[str]) -> np.ndarray:
        """(names, dim), float32."""
        from ood.store.find import Shelf
        from ood.store.importing import import_features

        if self._given is not None:
            return _own_vectors(self._given, names)
        texts = [" ".join(words(name)) for name in names]
        if "" in texts:
            raise OodError(f"The class name {names[texts.index('')]!r} has no words; rename it.")
        key = f"class-names-{fingerprint([self.identity, list(names), texts])}"
        for store in Shelf(self._cache).matching(dataset=key):
            if not store.damage():
                return store.read(average=True)
        log.info("Encoding %d class names with %s.", len(names), self.name)
        if self._path.is_file():
            vectors = _word_vectors(self._path, names)
        else:
            vectors = _sentence_vectors(
                str(self._path) if self._path.exists() else self._place, texts
            )
        try:
            with tempfile.TemporaryDirectory() as folder:
                np.savez(file := Path(folder, "names.npz"), features=vectors, labels=texts)
                import_features(file, model=self.name, dataset=key, workspace=self._cache.path)
        except OSError as error:
            log.warning(
                "The text vectors are not saved: %s (%s).", error.strerror, self._cache.path
            )
        return vectors


def _own_vectors(given: Mapping[str, Any], names: Sequence[str]) -> np.ndarray:
    if lacking := [name for name in names if name not in given]:
        raise OodError(f"text_encoder has no vector for {some(lacking)}.")
    try:
        vectors = np.array([given[name] for name in names], np.float32)
    except (TypeError, ValueError):
        vectors = np.empty(0, np.float32)
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise OodError("text_encoder must give every class a finite vector of the same length.")
    return vectors


def _sentence_vectors(place: str, texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors."""
    if not find_spec("transformers"):
        raise OodError("A sentence encoder needs transformers: pip install 'ood-probes[hf]'.")
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    parts = []
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        net, loading = transformers.AutoModel.from_pretrained(
            place, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
        if lacking := [key for key in loading["missing_keys"] if not key.startswith("pooler.")]:
            raise ValueError(f"its weights lack {some(lacking, 4)}")
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            with torch.inference_mode():
                states = net(**tokens).last_hidden_state
            mask = tokens["attention_mask"][..., None]
            parts.append(((states * mask).sum(1) / mask.sum(1)).numpy())
    except Exception as error:  # the hub, the tokenizer and the model each raise their own kinds
        raise OodError(
            f"Cannot use the text encoder {place}: {str(error).partition(chr(10))[0]}\n"
            "--text-encoder takes a sentence encoder's hub name or folder, or a word2vec file."
        ) from None
    return np.concatenate(parts)


def _word_vectors(path: Path, names: Sequence[str]) -> np.ndarray:
    """The mean of each name's unit word vectors. What follows "(not" is no part of a name."""
    if not find_spec("gensim"):
        raise OodError("A word2vec file needs gensim: pip install 'ood-probes[word2vec]'.")
    from gensim.models import KeyedVectors

    try:
        binary = ".bin" in path.name.lower()
        table = KeyedVectors.load_word2vec_format(str(path), binary=binary, encoding="utf-8")
    except (ValueError, EOFError, OSError, MemoryError) as error:
        raise OodError(
            f"{path} is not a word2vec file ({error!s:.80}). Its first line gives the number of "
            "words and their length, and a binary file has .bin in its name."
        ) from None
    found, lacking = [], []
    for name in names:
        spoken = words(re.split(r"\(not\b", name)[0]) or words(name)
        kept = [word for word in spoken if word not in STOP_WORDS] or spoken
        forms = [next((w for w in (word, word.title()) if w in table), word) for word in kept]
        lacking += [f"{word!r} (in {name})" for word in forms if word not in table]
        found.append(forms)
    if lacking:
        raise OodError(
            f"{path.name} has no vector for {some(lacking)}. Rename those classes in a benchmark "
            "file, or use a sentence encoder."
        )
    vectors = np.array([table.get_mean_vector(forms, pre_normalize=True) for forms in found])
    return _own_vectors(dict(zip(names, vectors, strict=True)), names)
