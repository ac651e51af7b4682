"""One table for every dataset."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

Label = str | tuple[str, ...]
Subset = dict[str, list[str]]  # by label column, the names that are kept
Media = Literal["image", "video"]


class Sample(NamedTuple):
    id: str  # unique in its dataset, whatever the root and layout
    path: str | None  # relative to the root; None for a listed file that is absent
    labels: tuple[Label, ...]  # one per label column; a tuple of names where there are several
    group: str = ""  # what must not straddle a split; empty when the sample stands alone
    start: float | None = None  # a time segment of the file, in seconds
    end: float | None = None
    position: int | None = None  # which picture, in a file that holds many


Splits = dict[str, list[Sample]]


def names(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


@dataclass(frozen=True)
class Samples:
    """One split of a dataset. `rows` are the samples whose files exist, sorted by id."""

    dataset: str
    split: str
    source: str  # ids and groups are comparable between datasets of one source
    root: Path
    media: Media
    rows: list[Sample]
    absent: list[Sample]
    expected: int  # how many samples a complete copy has
    columns: tuple[str, ...] = ("label",)
    subset: Subset | None = None  # set where some of the split was left out
    manifest: Path | None = None  # the user's own list, where the samples come from one

    @property
    def title(self) -> str:
        return self.dataset if self.split == "all" else f"{self.dataset}:{self.split}"

    @property
    def origin(self) -> Path:
        """What tells this dataset from another of the same name."""
        return (self.manifest or self.root).resolve()

    def only(self, subset: Subset) -> Self:
        """The samples that have, in each column of `subset`, one of its names."""
        wanted = [(self.columns.index(column), set(kept)) for column, kept in subset.items()]
        rows, absent = (
            [
                row
                for row in part
                if not any(kept.isdisjoint(names(row.labels[place])) for place, kept in wanted)
            ]
            for part in (self.rows, self.absent)
        )
        if len(rows) == len(self.rows) and len(absent) == len(self.absent):
            return self
        subset = {column: sorted(set(kept)) for column, kept in subset.items()}
        expected = len(rows) + len(absent)
        return replace(self, rows=rows, absent=absent, expected=expected, subset=subset)
