"""Heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ood.report.figures.canvas import panels, plain, wrapped

Matrix = Sequence[Sequence[float | None]]
_MOST_NUMBERS = 700  # beyond this, colours alone are drawn; the table has the numbers


def heat_map(
    matrices: dict[str, Matrix],
    rows: Sequence[str],
    columns: Sequence[str],
    label: str,
    decimals: int = 0,
    centred: bool = False,
) -> Figure:
    """Matrices side by side on one scale of colours. None leaves a cell empty."""
    values = np.array(list(matrices.values()), float)
    low, high = np.nanmin(values), np.nanmax(values)
    if centred:
        low, high = -max(-low, high), max(-low, high)
    slack = 10.0**-decimals * (low == high)
    norm = Normalize(low - slack, high + slack)
    scale = ScalarMappable(norm, "RdBu" if centred else "cividis")
    digits = max(len(f"{value:.{decimals}f}") for value in (low, high))
    names = [plain(name) for name in columns]
    longest = 0.068 * max(map(len, names))
    wide = max(0.075 * digits + 0.07, min(0.7, 1.7 / len(columns)))
    roomy = len(matrices) * len(columns) <= 6  # the names are wrapped under wider cells
    if roomy:
        wide = max(wide, min(longest + 0.15, 1.1))
        names = [wrapped(name, wide - 0.1) for name in names]
    slanted = not roomy and longest > wide
    size = (wide * len(columns), (0.24 if len(rows) > 5 else 0.38) * len(rows))
    across = min(len(matrices), max(2, int(7 / size[0])))
    below = 0.71 * longest if slanted else 0.14 * max(name.count("\n") + 1 for name in names)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    figure, found = panels(list(matrices), size, across, (0.25, below + 0.3))
    for place, (axes, matrix) in enumerate(zip(found, values, strict=True)):
        axes.pcolormesh(
            np.ma.masked_invalid(matrix),
            cmap=scale.get_cmap(),
            norm=norm,
            edgecolors="white",
            linewidth=0.5,
        )
        axes.set(ylim=(len(rows), 0), xticks=[], yticks=[], frame_on=False)
        axes.tick_params(length=0)
        if place % across == 0:
            axes.set_yticks(np.arange(len(rows)) + 0.5, map(plain, rows))
        axes.set_xticks(np.arange(len(columns)) + 0.5, names, **(slant if slanted else {}))
        if np.isfinite(values).sum() > _MOST_NUMBERS:
            continue
        light = scale.to_rgba(matrix)[..., :3] @ (0.299, 0.587, 0.114) > 0.5
        for row, column in np.argwhere(np.isfinite(matrix)):
            axes.text(
                column + 0.5,
                row + 0.5,
                f"{matrix[row, column]:z.{decimals}f}",
                color="black" if light[row, column] else "white",
                size=7,
                ha="center",
                va="center_baseline",
                in_layout=False,
            )
    width, height = figure.get_size_inches()
    tall = float(np.clip(size[1], 1.3, 2.4))
    bar = figure.add_axes((1 + 0.22 / width, 1 - tall / height, 0.1 / width, tall / height))
    figure.colorbar(scale, bar, label=label).outline.set_visible(False)
    return figure
