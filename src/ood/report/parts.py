"""What a report is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ood.report.tables import Table
from ood.results.record import Row


@dataclass
class Sheet:
    """A table as it is read, and the `rows` of numbers behind it."""

    name: Sequence[str]  # the words of its files' name
    table: Table
    rows: Sequence[Row]
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # by line and column
    folded: bool = False  # the page shows only its title until it is clicked

    @property
    def blocks(self) -> set[int]:
        """The lines with a rule above: where the first column moves on, having repeated itself."""
        firsts = [line[0] for line in self.table.body]
        starts = {n for n in range(1, len(firsts)) if firsts[n] != firsts[n - 1]}
        return starts if 2 * len(starts) < len(firsts) else set()


@dataclass
class Chart:
    """A figure, which is `draw(**data)`. `data` holds no arrays, so its `repr` is complete."""

    name: Sequence[str]
    caption: str
    draw: Callable[..., Any]
    data: dict[str, Any]


Part = Sheet | Chart


def spans(header: Sequence[str]) -> list[list[tuple[str, int]]]:
    """A header's lines as (text, columns), with neighbours that share their upper lines joined."""
    depth = max(name.count("\n") for name in header) + 1
    stacks = [[""] * (depth - 1 - name.count("\n")) + name.split("\n") for name in header]
    lines = []
    for level in range(depth):
        line: list[tuple[str, int]] = []
        for place, stack in enumerate(stacks):
            same = place and stack[: level + 1] == stacks[place - 1][: level + 1]
            if same and stack[level] and level < depth - 1:
                line[-1] = (stack[level], line[-1][1] + 1)
            else:
                line.append((stack[level], 1))
        lines.append(line)
    return lines
