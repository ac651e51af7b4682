"""Which folder on this machine a store was made from, and how its files looked then.

Claims hold paths and file times, so they live in the workspace's `local/` and never in a store.
They only save work and tell namesake folders apart: losing them loses no features.
"""

import shutil
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from ood.digests import fingerprint
from ood.workspace import Workspace, replacing


class Claim(NamedTuple):
    origin: str  # the dataset's folder or manifest, or the imported file
    listing: str  # a digest of the sample table and the stamps
    stamps: np.ndarray  # per row, a digest of its file's path, size and times
    root: str = ""  # where the paths of a user's own dataset start; empty for the catalogue's
    edited: int = 0  # a manifest's change time


def save(workspace: Workspace, store: Path, claim: Claim) -> None:
    file = _folder(workspace, store) / f"{fingerprint(claim.origin)}.npz"
    with replacing(file) as scratch, scratch.open("wb") as stream:
        np.savez(stream, **claim._asdict())


def of(workspace: Workspace, store: Path) -> list[Claim]:
    found = []
    for file in _folder(workspace, store).glob("*.npz"):
        try:
            with np.load(file) as saved:
                plain = {key: saved[key].item() for key in Claim._fields if key != "stamps"}
                found.append(Claim(**plain, stamps=saved["stamps"]))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            continue
    return found


def forget(workspace: Workspace, store: Path, origin: str | None = None) -> None:
    """Drop one origin's claim on a store, or all claims."""
    if origin is None:
        shutil.rmtree(_folder(workspace, store), ignore_errors=True)
    else:
        (_folder(workspace, store) / f"{fingerprint(origin)}.npz").unlink(missing_ok=True)


def _folder(workspace: Workspace, store: Path) -> Path:
    return workspace.local / "claims" / store.name
