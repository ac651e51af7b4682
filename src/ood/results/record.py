"""One evaluation of one encoder on one test set: its settings, figures and every prediction."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.lib.npyio import NpzFile

from ood.digests import fingerprint
from ood.errors import DamagedError, OodError
from ood.workspace import Workspace, replacing, slug

log = logging.getLogger("ood")

FORMAT_VERSION = 1
MOST_BYTES = 1 << 34  # of one result's arrays, unpacked
Row = dict[str, Any]


@dataclass
class Record:
    protocol: str  # episodes, train-test, clustering or imported
    settings: dict[str, Any]  # what was asked; equal for records that may be compared
    stores: dict[str, dict[str, Any]]  # by role, "test" and perhaps "train": see `Data.provenance`
    rows: list[Row]  # one for each metric
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    path: Path | None = None
    _arrays: dict[str, np.ndarray] | None = field(default=None, repr=False)

    @property
    def key(self) -> str:
        """Changes when a store, a setting or the benchmark's definition does."""
        data = {role: [s["revision"], s["selection"]] for role, s in self.stores.items()}
        return fingerprint([self.protocol, self.settings, data])

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Ids, truth, predictions and scores; read from the file when first asked for."""
        if self._arrays is None:
            assert self.path is not None
            with _opened(self.path) as saved:
                if broken := saved.zip.testzip():
                    raise ValueError(f"{broken} does not match its checksum")
                self._arrays = {name: saved[name] for name in saved if name != "record"}
        return self._arrays

    def save(self, workspace: Workspace) -> None:
        test = self.stores["test"]
        name = slug(test["model"], test["dataset"], test["split"], self.settings["classifier"])
        path = workspace.results / f"{name}--{self.key[:12]}.npz"
        record = {"format_version": FORMAT_VERSION}
        record |= {key: getattr(self, key) for key in _FIELDS}
        text = np.frombuffer(json.dumps(record).encode(), np.uint8)
        with replacing(path) as scratch, scratch.open("wb") as stream:
            np.savez(stream, allow_pickle=False, record=text, **self.arrays)
        self.path = path

    @classmethod
    def load(cls, path: Path) -> Self:
        with _opened(path) as saved:
            record = json.loads(saved["record"].tobytes())
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise OodError(
                    f"{path} has result format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade ood to open it."
                )
            return cls(**{key: record[key] for key in _FIELDS}, path=path)


_FIELDS = ("protocol", "settings", "stores", "rows", "created")


def saved_records(workspace: Workspace) -> list[Record]:
    """Oldest first."""
    records = map(Record.load, workspace.results.glob("[!.]*.npz"))
    return sorted(records, key=lambda record: record.created)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Zip keeps a CRC-32 of each array."""
    try:
        with path.open("rb") as file, NpzFile(file) as saved:
            assert saved.zip is not None
            if sum(member.file_size for member in saved.zip.infolist()) > MOST_BYTES:
                raise OodError(f"{path} unpacks to more than {MOST_BYTES >> 30} GiB.")
            yield saved
    except OodError:
        raise
    except Exception as error:  # zipfile and NumPy raise nearly anything on altered bytes
        raise DamagedError(
            f"The result {path} is damaged ({error}). Delete it, and run its probe again."
        ) from None
