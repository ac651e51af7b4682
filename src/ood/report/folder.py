"""A report's folder, which may hold the user's own files too."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from ood.digests import checksum, file_checksum
from ood.errors import OodError, some
from ood.workspace import replacing

_LEDGER = ".ood-report.json"
_OWN = re.compile(r"(figures/|tables/)?\w[\w.-]*")


class Folder:
    """Its ledger lists what earlier reports wrote. No other file is replaced or removed."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise OodError(f"{path} is a file; --out takes a folder.")
        self.path = path
        self._written: dict[str, list[str]] = {}  # file -> the checksums that it may have
        self._drawn: dict[str, str] = {}  # figure -> the digest of what it shows
        if (path / _LEDGER).exists():
            try:
                ledger = json.loads((path / _LEDGER).read_bytes())
                self._written = {
                    k: list(v) for k, v in ledger["files"].items() if _OWN.fullmatch(k)
                }
                self._drawn = dict(ledger["figures"])
            except (ValueError, KeyError, TypeError, AttributeError):
                raise OodError(
                    f"{path / _LEDGER} is damaged. Delete the old report, or name another --out."
                ) from None

    def kept(self, figure: str, digest: str, file: str) -> bytes | None:
        """A figure's file from the last report, if it shows the same thing."""
        same = self._drawn.get(figure) == digest and self._is_ours(file)
        return (self.path / file).read_bytes() if same else None

    def replace(self, files: Mapping[str, bytes], figures: dict[str, str]) -> None:
        """Write `files`, and remove those of the last report that this one does not have."""
        new = {name: [checksum(content)] for name, content in files.items()}
        changed = [name for name in files if [self._checksum(name)] != new[name]]
        if foreign := [n for n in changed if (self.path / n).exists() and not self._is_ours(n)]:
            raise OodError(
                f"The report would overwrite files in {self.path} that are yours or that you have "
                f"edited: {some(foreign, 4)}. Move them, or name another --out."
            )
        # Both versions are listed meanwhile, so that an interrupted report can be written again.
        self._note({n: self._written.get(n, []) + new.get(n, []) for n in self._written | new}, {})
        for name in changed:
            with replacing(self.path / name) as scratch:
                scratch.write_bytes(files[name])
        for name in self._written:
            if name not in files and self._is_ours(name):
                (self.path / name).unlink()
        self._note(new, figures)

    def _checksum(self, name: str) -> str | None:
        return file_checksum(self.path / name) if (self.path / name).is_file() else None

    def _is_ours(self, name: str) -> bool:
        return self._checksum(name) in self._written.get(name, [])

    def _note(self, files: dict[str, list[str]], figures: dict[str, str]) -> None:
        with replacing(self.path / _LEDGER) as scratch:
            scratch.write_text(json.dumps({"files": files, "figures": figures}, indent=1))
