"""One table for every dataset."""

import re
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Literal, NamedTuple, Self

from ood.digests import number

Label = str | tuple[str, ...]
Subset = dict[str, list[str]]  # by label column, the names that are kept
Media = Literal["image", "video"]
WHOLE = (0.0, inf)  # the segment of a sample that is a whole file
_INTEGER = re.compile(r"0*(\d+)(\.0+)?")


class Sample(NamedTuple):
    id: str  # unique in its dataset, whatever the root and layout
    path: str | None  # relative to the root; None for a listed file that is absent
    labels: tuple[Label, ...]  # one per label column; a tuple of names where there are several
    group: str = ""  # what must not straddle a split; empty when the sample stands alone
    start: float | None = None  # a time segment of the file, in seconds
    end: float | None = None
    position: int | None = None  # which picture, in a file that holds many

    @property
    def segment(self) -> tuple[float, float]:
        if self.start is None and self.end is None:
            return WHOLE
        return float(self.start or 0), inf if self.end is None else float(self.end)


Splits = dict[str, list[Sample]]


def names(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


def segment_digest(start: float, end: float) -> int:
    """XOR with this turns a file's digest into its segment's, and back."""
    return 0 if (start, end) == WHOLE else number(start, end)


def plain_group(name: str) -> str:
    """Equal for the spellings of one group: `P1` and `p1`; `07`, `7` and `7.0`."""
    name = name.casefold().strip()
    return match[1] if name[:1].isdigit() and (match := _INTEGER.fullmatch(name)) else name


def segment_id(name: str, start: float, end: float | None) -> str:
    """`name@00012.5-00015`: padded, so that one file's segments sort together and by time."""
    times = ("" if t is None else f"{t:012.6f}".rstrip("0").rstrip(".") for t in (start, end))
    return f"{name}@{'-'.join(times)}"


@dataclass(frozen=True)
class Samples:
    """One split of a dataset. `rows` are the samples whose files exist.

    They are sorted by id, except that the samples of one file always follow its first one.
    """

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
    edited: int = 0  # the manifest's change time when it was read, in nanoseconds
    splits: tuple[str, ...] = ()  # all that a user's own dataset has
    listed: bool = True  # false where only the files were seen, so `absent` cannot be known
    published: dict[str | None, int] = field(default_factory=dict)  # by class; None is the total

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
        published: dict[str | None, int] = {}
        classes = subset.get(self.columns[0], [])
        if len(subset) == 1 and classes and self.published.keys() >= set(classes):
            published = {name: self.published[name] for name in classes}
            published[None] = sum(published.values())
        expected = max(len(rows) + len(absent), published.get(None, 0))
        return replace(
            self, rows=rows, absent=absent, expected=expected, subset=subset, published=published
        )
