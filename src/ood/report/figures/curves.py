"""One line for each encoder, in a panel for each question."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ood.report.figures.canvas import GREY, label_edges, legend, panels, stroke
from ood.report.palette import Look


class Line(NamedTuple):
    x: Sequence[float]
    y: Sequence[float | None]
    error: Sequence[float | None] | None = None


def curves(
    lines: dict[str, dict[str, Line]],
    looks: dict[str, Look],
    x: str,
    y: str,
    ticks: dict[float, str] | None = None,
    log: bool = False,
    diagonal: bool = False,
) -> Figure:
    """`lines` is by panel, then by encoder. The panels share their vertical scale."""
    columns = 2 if len(lines) == 4 else 3 if len(lines) < 10 else 4
    size = {1: (3.6, 2.6), 2: (2.8, 2.2), 4: (2.8, 2.0)}.get(len(lines), (6 / columns, 1.6))
    size = (size[0], size[0]) if diagonal else size
    figure, found = panels(list(lines), size, columns, (0.4, 0.4))
    for axes, panel in zip(found, lines.values(), strict=True):
        middle = (len(panel) - 1) / 2
        for place, (name, line) in enumerate(panel.items()):
            values, style = np.array(line.y, float), stroke(looks[name])
            # On a dense curve a few markers do, each encoder's in other places.
            every = (0.25 * (place + 0.5) / len(panel), 0.25) if len(values) > 12 else None
            places = np.log(line.x) if log else np.array(line.x, float)
            if line.error is not None:  # a step sideways, so that no bar hides another
                places += np.ptp(places) * min(0.012, 0.05 / len(panel)) * (place - middle)
            places = np.exp(places) if log else places
            axes.plot(places, values, **style, markevery=every, markersize=4)
            if line.error is not None:
                error = np.array(line.error, float)
                ends = np.clip([values - error, values + error], min(0, np.nanmin(values)), 100)
                axes.vlines(places, *ends, color=style["color"], linewidth=0.8, alpha=0.55)
        if log:
            axes.set_xscale("log")
            axes.minorticks_off()
        if ticks:
            axes.set_xticks(list(ticks), list(ticks.values()))
        if diagonal:
            axes.plot([0, 100], [0, 100], color=GREY, linewidth=0.6, linestyle=":", zorder=1)
            axes.set(xlim=(-2, 102), ylim=(-2, 102))
        axes.grid(True)
    limits = np.array([axes.get_ylim() for axes in found])
    for axes in found:
        axes.set_ylim(limits.min(), limits.max())
    label_edges(found, columns, x, y)
    shown = {name for panel in lines.values() for name in panel}
    legend(figure, [(name, stroke(look)) for name, look in looks.items() if name in shown])
    return figure
