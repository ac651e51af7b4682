"""Reading a header, which may come from anyone: nothing in it is believed until it is checked."""

import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from ood.digests import checksum, fingerprint
from ood.errors import DamagedError, OodError
from ood.store import arrays
from ood.store.forms import COUNT, RECIPE, Each, Maybe, misfit
from ood.store.header import FORMAT_VERSION, LIMITS, Header, within_limit

_DIGEST = re.compile(r"[0-9a-f]{32}")
_NAME = re.compile(rf".{{1,{LIMITS['characters in a name']}}}", re.DOTALL)
_FORM = {
    **dict.fromkeys(("model", "model_id", "dataset", "split", "source"), _NAME),
    **dict.fromkeys(("rows", "views", "dim", "chunk_rows", "absent", "skipped", "edition"), COUNT),
    "format_version": range(1, FORMAT_VERSION + 1),
    "generated_ids": bool,
    "subset": Maybe(Each(str, [str])),
    "recipe": RECIPE,
    "precision": Maybe(_NAME),
    "made_with": Each(str, str),
    "columns": [{"name": _NAME, "width": Maybe(range(1, 1 << 63))}],
    "files": Each(str, _DIGEST),
    "revision": Maybe(_DIGEST),
    "finished": Maybe(_NAME),
    "supersedes": Each(_DIGEST, COUNT),
}
_CONTENT = "source precision generated_ids rows views dim chunk_rows absent skipped columns files"


def revision_of(header: Header) -> str:
    """The digest of all that a probe can see. Names for show, times and history stay out."""
    return fingerprint([header.key, {name: getattr(header, name) for name in _CONTENT.split()}])


def load(store: Path) -> Header:
    file = store / "zarr.json"
    if not file.is_file():
        raise lost(store)
    within_limit("bytes in the header", file.stat().st_size, store)
    return parse(file.read_bytes(), store)


def lost(where: object) -> DamagedError:
    return DamagedError(f"{where} is not a store, or has lost its zarr.json. {arrays.REPAIR}")


def parse(text: bytes, where: object) -> Header:
    try:
        group = json.loads(text)
        record = group["attributes"]["ood"]
        if (version := record["format_version"]) > FORMAT_VERSION:
            raise OodError(
                f"{where} has store format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade ood to open it."
            )
        json.dumps(record, allow_nan=False)
        if fingerprint(record) != group["attributes"]["checksum"]:
            raise arrays.damaged(where, "zarr.json", "does not match its checksum")
        if (group["zarr_format"], group["node_type"]) != (3, "group"):
            raise ValueError
        if wrong := misfit(record, _FORM):
            raise arrays.damaged(where, "zarr.json", f"has a bad value for {wrong}")
        header = Header(**{item.name: record[item.name] for item in fields(Header)})
    except OodError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise arrays.damaged(where, "zarr.json", "is not the header of an ood store") from None
    header.check_limits(where)
    if problem := _contradiction(header, group):
        raise arrays.damaged(where, "zarr.json", problem)
    return header


def _contradiction(header: Header, group: dict[str, Any]) -> str | None:
    if group.get("consolidated_metadata"):  # other Zarr readers would prefer it to the arrays' own
        return "holds consolidated metadata"
    if len({column["name"] for column in header.columns}) < len(header.columns):
        return "names a label column twice"
    if header.skipped >= header.rows:
        return "counts no readable sample"
    if header.revision is None:
        return "is unfinished, yet has a history" if header.supersedes else None
    if len(header.files) < header.chunks or header.files.keys() != {*arrays.expected_files(header)}:
        return "does not list exactly the files of a store"
    for name in arrays.array_names(header):
        if header.files[f"{name}/zarr.json"] != checksum(arrays.metadata(header, name)):
            return f"disagrees with {name}/zarr.json"
    if header.revision != revision_of(header):
        return "has a revision that does not follow from its content"
    return None
