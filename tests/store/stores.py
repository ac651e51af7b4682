"""Stores written through `Draft` and `publish`, and ways to damage and forge them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from ood.digests import checksum, fingerprint, number
from ood.store import manifest
from ood.store.claims import Claim
from ood.store.draft import Draft, Table
from ood.store.header import Subject
from ood.store.revisions import publish
from ood.workspace import Workspace

CHUNK_ROWS = 4
CHUNK = "features/c/1/0/0"
RECIPE = {
    "encoder": {"architecture": "tiny", "weights": "0123456789abcdef", "pool": "mean"},
    "pixels": {"mode": "short", "resize": [8, 8], "size": [8, 8], "interpolation": "bilinear"},
}


def content(version=0, rows=10):
    """Features and labels. Versions differ in their first chunk alone."""
    features = np.random.default_rng(0).normal(size=(rows, 2, 3)).astype(np.float32)
    features[0] += version
    return features, [f"class{row % 2}" for row in range(rows)]


def begin(home, version=0, *, model="m", dataset="d", rows=10, labels=None, name=None, **more):
    workspace = Workspace(Path(home))
    names = {"model": model, "model_id": model, "dataset": dataset, "source": dataset}
    subject = Subject(**{"split": "all", "recipe": RECIPE, **names, **more})
    table = Table(
        [f"é/{row:03}" for row in range(rows)],
        labels or {"label": content(version, rows)[1]},
        [f"g{row // 2}" for row in range(rows)],
    )
    taken = sorted(path.name for path in workspace.stores.glob("*"))
    path = workspace.stores / subject.folder(fingerprint([name, version, str(home), taken]))
    layout = {"views": 2, "dim": 3, "chunk_rows": CHUNK_ROWS}
    return Draft.create(workspace, path, subject, table, precision="fp32", made_with={}, **layout)


def fill(draft, version=0, chunks=None, lost=()):
    features = content(version, draft.header.rows)[0]
    digests = [number(row.tolist()) for row in features]
    reasons = ["torn" * (row in lost) for row in range(len(features))]
    features[list(lost)] = np.nan
    for chunk in range(draft.header.chunks) if chunks is None else chunks:
        span = draft.header.span(chunk)
        draft.write(chunk, features[span], digests[span], reasons[span])


def finish(draft, origin="origin"):
    return publish(draft, Claim(str(origin), "", np.zeros(0, np.uint64)))


def make(home, version=0, lost=(), origin="origin", **options):
    draft = begin(home, version, **options)
    fill(draft, version, lost=lost)
    return finish(draft, origin)


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put(path, data):
    """Without touching another revision that shares the file."""
    path.unlink()
    path.write_bytes(data)


def flip(path, place=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if place is None else place] ^= 1
    put(path, data)


DAMAGES = {
    "flipped": flip,
    "deleted": Path.unlink,
    "emptied": lambda path: put(path, b""),
    "truncated": lambda path: put(path, path.read_bytes()[:-5]),
    "extended": lambda path: put(path, path.read_bytes() + b"\0"),
}


def rewrite(store, **changes):
    """Change a header's fields, and make its own checksum agree."""
    group = json.loads((store / "zarr.json").read_bytes())
    group["attributes"]["ood"] |= changes
    group["attributes"]["checksum"] = fingerprint(group["attributes"]["ood"])
    (store / "zarr.json").write_text(json.dumps(group))


def forge(store, file, data):
    """Replace a file, and make every checksum and the revision agree."""
    header = manifest.load(store)
    put(store / file, data)
    header = replace(header, files=header.files | {file: checksum(data)})
    replace(header, revision=manifest.revision_of(header)).save(store)
