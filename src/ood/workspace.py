"""The folder that holds stores and results, and how files get into it."""

import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

from ood.errors import OodError

T = TypeVar("T")
PathLike = str | os.PathLike[str]
OneOrMany: TypeAlias = T | Sequence[T] | None


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def at(cls, path: PathLike | None = None) -> Self:
        """The workspace at `path`, else at `OOD_WORKSPACE`, else at `./ood-workspace`."""
        folder = Path(path or os.environ.get("OOD_WORKSPACE") or "ood-workspace").expanduser()
        if folder.exists() and not folder.is_dir():
            raise OodError(f"The workspace {folder} is a file; name a folder with --workspace.")
        return cls(folder.absolute())

    @property
    def stores(self) -> Path:
        return self.path / "stores"

    @property
    def results(self) -> Path:
        return self.path / "results"

    @property
    def local(self) -> Path:
        """What is true of this machine alone (paths, file times). It is never shared."""
        return self.path / "local"

    def lock(self) -> Any:
        """Held briefly by whoever creates, adds to, publishes or removes a store."""
        from filelock import FileLock

        self.local.mkdir(parents=True, exist_ok=True)
        return FileLock(self.local / "lock", is_singleton=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name; what the block writes there replaces `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def slug(*names: str) -> str:
    """A file name that recalls `names` and is safe on any file system."""
    safe = (re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-.")[:48] for name in names)
    return "--".join(name or "x" for name in safe)


def many(value: Any) -> list[Any]:
    """An argument that may repeat, as a list without repeats."""
    if value is None:
        return []
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    return [item for place, item in enumerate(values) if item not in values[:place]]
