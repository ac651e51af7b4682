"""Publishing a draft as the current revision of its store."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from ood.errors import DamagedError
from ood.store import arrays, claims
from ood.store.claims import Claim
from ood.store.draft import Draft, discard
from ood.store.find import Shelf
from ood.store.header import Header
from ood.store.read import Store
from ood.workspace import Workspace, replacing


def publish(draft: Draft, claim: Claim) -> Store | None:
    """Seal a draft whose chunks are all written; None if some are not, or if it is sealed already.

    A draft that equals a current store is not kept: it mends that store's damaged files, if any.
    """
    workspace = draft.workspace
    with workspace.lock():
        if not draft.open or (header := draft.prepare()) is None:
            return None
        shelf = Shelf(workspace)
        kin = [
            store
            for store in shelf.current
            if (store.header.key, store.precision) == (header.key, header.precision)
            and store.path != draft.path
        ]
        twin = next((store for store in kin if store.revision == header.revision), None)
        older = [s for s in kin if s is not twin and _outdates(draft, header, claim.origin, s)]
        finished = [store for store in older if store.complete]
        if twin and not finished and _mend(twin, draft.path, header):
            claims.save(workspace, twin.path, claim)
            remove(workspace, draft.path)
            published = twin.path
        else:
            finished += [twin] if twin else []
            for store in finished:
                draft.share_files(header, store.path)
            names = {name for s in finished for name in (s.path.name, *s.header.supersedes)}
            claims.save(workspace, draft.path, claim)
            draft.seal(replace(header, supersedes=sorted(names)))
            published = draft.path
        for store in older:
            if not store.complete:
                remove(workspace, store.path)
        for store in kin:
            if store.path != published and store not in older:
                claims.forget(workspace, store.path, claim.origin)
        for path, problem in shelf.unreadable.items():  # this job's store, with its header lost
            origins = [other.origin for other in claims.of(workspace, path)]
            same_name = path.name.rpartition("--")[0] == published.name.rpartition("--")[0]
            if isinstance(problem, DamagedError) and same_name and origins == [claim.origin]:
                remove(workspace, path)
        return Store(published)


def remove(workspace: Workspace, store: Path) -> None:
    discard(store)
    claims.forget(workspace, store)


def _outdates(draft: Draft, header: Header, origin: str, other: Store) -> bool:
    """Whether `other` comes from an older listing of the same data, and not from a namesake."""
    origins = {claim.origin for claim in claims.of(draft.workspace, other.path)}
    if any(Path(elsewhere).exists() for elsewhere in origins - {origin}):
        return False
    if origin in origins or not other.complete:
        return origin in origins
    try:  # its folder has moved, or it came from a teammate: the new store must hold all of it
        return bool(np.isin(other.digests, arrays.read_table(draft.path, header, "digests")).all())
    except DamagedError:
        return False


def _mend(store: Store, source: Path, header: Header) -> bool:
    broken = [problem.partition(" ")[0] for problem in store.damage()]
    if any(header.files[name] != store.header.files.get(name) for name in broken):
        return False
    for name in broken:
        with replacing(store.path / name) as scratch:
            shutil.copyfile(source / name, scratch)
    return True
