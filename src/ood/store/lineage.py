"""Which revisions of a store are superseded.

A header lists the revisions that it supersedes, so history means the same on every machine. Data
can return to an earlier state, and with it to an earlier revision; that revision then gets a
higher edition, which those who superseded it do not reach.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ood.digests import fingerprint
from ood.store.header import Header


def related(a: Header, b: Header) -> bool:
    """Only a store of the same recipe, samples and precision can supersede another."""
    return _family(vars(a)) == _family(vars(b)) and a.subset == b.subset


def superseded(headers: Sequence[Header]) -> set[int]:
    """The places of the headers that are not current. Of copies of one revision, one is current."""
    families = defaultdict(list)
    for place, header in enumerate(headers):
        if header.revision:
            families[_family(vars(header)), fingerprint(header.subset)].append(place)

    def over(a: int, b: int) -> bool:
        upper, lower = headers[a], headers[b]
        if upper.revision == lower.revision:
            return (upper.edition, -a) > (lower.edition, -b)
        return upper.supersedes.get(str(lower.revision), -1) >= lower.edition

    old: set[int] = set()
    for places in families.values():
        below = {a: {b for b in places if over(a, b)} for a in places}
        for via in places:
            for a in places:
                if via in below[a]:
                    below[a] |= below[via]
        # Two people can each have replaced the other's revision; neither then hides the other.
        old |= {b for a in places for b in below[a] if a not in below[b]}
    return old


def succeeding(header: Header, older: Sequence[Header], family: Iterable[Header]) -> Header:
    """`header` as the successor of `older`, in an edition that none of `family` supersedes."""
    reached = (other.supersedes.get(str(header.revision), -1) for other in family)
    edition = max(header.edition, 1 + max(reached, default=-1))
    histories = [{**other.supersedes, str(other.revision): other.edition} for other in older]
    return _with_history(header, edition, histories)


def merged(ours: Header, theirs: Header) -> Header:
    """One copy of a revision, with what another copy knows of its history."""
    return _with_history(ours, max(ours.edition, theirs.edition), [theirs.supersedes])


def is_stale(
    provenance: Mapping[str, Any], headers: Iterable[Header], current: Collection[str | None]
) -> bool:
    """Whether a result's store is not among the `current` revisions, and has a successor."""
    revision = provenance["revision"]
    return revision not in current and any(
        revision in header.supersedes and _family(vars(header)) == _family(provenance)
        for header in headers
    )


def _family(store: Mapping[str, Any]) -> str:
    """An imported file is the same file when its features have another length."""
    recipe = store.get("recipe") or {}
    names = [store.get(key) for key in ("model_id", "dataset", "split", "precision")]
    return fingerprint([*names, "imported" if "imported" in recipe else recipe])


def _with_history(header: Header, edition: int, histories: Sequence[dict[str, int]]) -> Header:
    supersedes = dict(header.supersedes)
    for history in histories:
        supersedes |= {key: max(history[key], supersedes.get(key, 0)) for key in history}
    supersedes.pop(str(header.revision), None)
    return replace(header, edition=edition, supersedes=dict(sorted(supersedes.items())))
