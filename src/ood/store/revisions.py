"""Publishing a draft as the current revision of its store."""

from pathlib import Path

import numpy as np

from ood.digests import file_checksum
from ood.errors import DamagedError
from ood.store import arrays, claims, lineage
from ood.store.claims import Claim
from ood.store.draft import Draft
from ood.store.find import Shelf
from ood.store.header import Header, stem
from ood.store.places import Folder, discard
from ood.store.read import Store
from ood.workspace import Workspace


def publish(draft: Draft, claim: Claim) -> Store | None:
    """Seal a draft whose chunks are all written; None if some are not, or if it is sealed already.

    A draft that equals a finished store is not kept: it mends that store's damaged files, if any,
    and makes it current. A draft outside the workspace's stores is moved among them.
    """
    workspace = draft.workspace
    with workspace.lock():
        if not draft.open or Store(draft.path).complete or (header := draft.prepare()) is None:
            return None
        shelf = Shelf(workspace)
        family = [
            s for s in shelf.all if lineage.related(s.header, header) and s.path != draft.path
        ]
        twins = [store for store in family if store.revision == header.revision]
        twin = next(
            (store for store in twins if store in shelf.current), twins[0] if twins else None
        )
        rivals = [store for store in family if store in shelf.current and store not in twins]
        older = [store for store in rivals if _outdates(draft, header, claim.origin, store)]
        header = lineage.succeeding(
            twin.header if twin else header,
            [store.header for store in older if store.complete],
            [store.header for store in family],
        )
        published = (
            _mend(twin, draft, header, claim) if twin else _seal(draft, header, claim, older)
        )
        for store in rivals:
            if store not in older:
                claims.forget(workspace, store.path, claim.origin)
            elif not store.complete:
                remove(workspace, store.path)
        for path, problem in shelf.unreadable.items():  # this job's store, with its header lost
            origins = [other.origin for other in claims.of(workspace, path)]
            ours = stem(path.name) == stem(published.name) and origins == [claim.origin]
            if isinstance(problem, DamagedError) and ours and path != published:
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


def _seal(draft: Draft, header: Header, claim: Claim, older: list[Store]) -> Path:
    for store in older:
        draft.share_files(header, store.path)
    path = draft.path
    if path.parent != draft.workspace.stores:
        path = draft.workspace.stores / header.folder(str(header.revision))
    claims.save(draft.workspace, path, claim)
    draft.seal(header)
    if path != draft.path:
        if path.exists():  # the same revision, with a damaged header
            discard(path)
        draft.path.rename(path)
    return path


def _mend(store: Store, draft: Draft, header: Header, claim: Claim) -> Path:
    for name in (problem.partition(" ")[0] for problem in store.damage()):
        if file_checksum(draft.path / name) == header.files[name]:
            Folder(store.path).write(name, (draft.path / name).read_bytes())
    if header != store.header:
        header.save(store.path)
    remove(draft.workspace, draft.path)
    claims.save(draft.workspace, store.path, claim)
    return store.path
