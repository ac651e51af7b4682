"""Publishing a draft as the current revision of its store."""

import logging
from pathlib import Path

from ood.digests import file_checksum
from ood.errors import DamagedError, OodError
from ood.store import arrays, claims, lineage
from ood.store.claims import Claim
from ood.store.draft import Draft
from ood.store.find import Shelf
from ood.store.header import Header, stem
from ood.store.places import Folder, discard
from ood.store.read import Store
from ood.workspace import Workspace

log = logging.getLogger("ood")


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
        if not older and twin not in shelf.current:
            _refuse_old_copy(draft, header, claim.origin, rivals)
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
                if store.complete:
                    log.warning(
                        "%s: %s stays current beside %.8s, since it comes from other data than "
                        "%s holds. If it is out of date, remove it with `ood rm %s`.",
                        *(header.title, store.id, header.revision, claim.origin, store.id),
                    )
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
    if origin in origins and "imported" in header.recipe:  # other files were copies of this one
        return True
    if any(Path(elsewhere).exists() for elsewhere in origins - {origin}):
        return False
    if origin in origins or not other.complete:
        return origin in origins
    # Its folder has moved, or it came from a teammate: nothing that it says may be lost.
    if header.revision in other.header.supersedes:
        return False
    columns = other.columns
    if not set(columns) <= {column["name"] for column in header.columns}:
        return False
    try:
        theirs, ours = (
            _facts(other.path, other.header, columns),
            _facts(draft.path, header, columns),
        )
    except DamagedError:
        return False
    # What a teammate's revised store lacks may have been removed on purpose.
    return theirs == ours if other.header.supersedes and not origins else theirs <= ours


def _facts(store: Path, header: Header, columns: list[str]) -> set[tuple[object, ...]]:
    """The content, group and labels of each readable sample."""
    places = [column["name"] for column in header.columns]
    names = ["status", "digests", "groups", *(arrays.label_array(places.index(c)) for c in columns)]
    status, digests, groups, *labels = (arrays.read_table(store, header, name) for name in names)
    kept = status == arrays.READABLE
    named = (
        [frozenset(row) - {""} for row in one.reshape(header.rows, -1)[kept].tolist()]
        for one in labels
    )
    return set(zip(digests[kept].tolist(), groups[kept].tolist(), *named, strict=True))


def _refuse_old_copy(draft: Draft, header: Header, origin: str, rivals: list[Store]) -> None:
    """Only the data that a correction was made in can take it back."""
    for store in rivals:
        if header.revision in store.header.supersedes:
            remove(draft.workspace, draft.path)
            raise OodError(
                f"{header.title}: {origin} is an old copy. It gives the revision "
                f"{header.revision:.8}, which {store.id} has replaced, and {store.id} was made "
                "from another copy. That store is ready to use. To extract here, bring this copy "
                "up to date; to keep both, use another dataset name or --workspace."
            )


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
