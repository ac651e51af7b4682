"""Which array or column of a file of features is which."""

import logging
from collections.abc import Iterable
from pathlib import Path

from ood.datasets.manifests import COLUMNS, FURTHER_LABEL
from ood.datasets.tables import column_key
from ood.errors import OodError, some

log = logging.getLogger("ood")

EXTRA_LABELS = "labels."  # followed by the name of a label column after the first
_SPELLINGS = {
    "features": ("features", "feature", "embeddings", "embedding"),
    "labels": ("labels", "label"),
    "ids": ("ids", "id"),
    "groups": ("groups", "group"),
    "splits": ("splits", "split"),
    "generated_ids": ("generated_ids",),
}


def assign(path: Path, names: Iterable[str], key: str | None) -> tuple[str, dict[str, str]]:
    """Which name holds the features, and which holds each column of the sample table."""
    names = list(names)
    roles = {name: name for name in names if name.startswith(EXTRA_LABELS)}
    roles |= {EXTRA_LABELS + m[1]: name for name in names if (m := FURTHER_LABEL.fullmatch(name))}
    for role, spellings in _SPELLINGS.items():
        found = [name for name in names if name.strip().lower() in spellings and name != key]
        if len(found) > 1 and role not in found and not (role == "features" and key):
            raise OodError(f"{path} has both {found[0]!r} and {found[1]!r}; call one {role!r}.")
        if found:
            roles[role] = role if role in found else found[0]
    features = roles.pop("features", None)
    others = [name for name in names if name not in (*roles.values(), key or features)]
    if key or features or len(others) > 1:  # a lone array is the features, whatever its name
        roles = _as_in_manifests(others) | roles
        others = [name for name in others if name not in roles.values()]
    if (features := key or features or (others.pop() if len(others) == 1 else None)) not in names:
        raise OodError(
            f"{path} has no array {key or 'features'!r}; it has: {some(names) or 'none'}. "
            "Name the features with --key."
        )
    if others:
        log.info("%s: ignoring %s.", path.name, some(others))
    return str(features), roles


def _as_in_manifests(names: list[str]) -> dict[str, str]:
    """By a manifest's names for its columns, or their plurals."""
    present = {column_key(name): name for name in names}
    roles = {}
    for column in ("path", "label", "split", "group", "id"):
        keys = (column_key(one) + end for one in COLUMNS[column].split() for end in ("", "s"))
        if name := next((present[key] for key in keys if key in present), None):
            roles[f"{column}s"] = name
    return roles
