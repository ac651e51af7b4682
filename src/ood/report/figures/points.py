"""Scatter plots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ood.report.figures.canvas import GREY, label_edges, legend, panels, plain, stroke
from ood.report.palette import CLASSES, MARKERS, Look, looks

_DIAGONAL: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": ":"}
_FITTED: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "-"}
MOST_IN_LEGEND = len(CLASSES) * len(MARKERS)


class Point(NamedTuple):
    x: float
    y: float
    x_error: float | None
    y_error: float | None


def shift(points: dict[str, dict[str, Point]], looks: dict[str, Look], x: str, y: str) -> Figure:
    """InD against OoD: by panel, a point for each encoder, the least-squares line and y = x."""
    titles, fits = [], []
    for title, panel in points.items():
        inside, outside = np.array([point[:2] for point in panel.values()]).T
        fit = np.polyfit(inside, outside, 1) if len(panel) > 2 and np.ptp(inside) > 1e-9 else None
        titles.append(title if fit is None else f"{title}, slope {fit[0]:z.2f}")
        fits.append(fit)
    columns = 2 if len(points) in (2, 4) else 3
    side = 3.2 if len(points) == 1 else 5.7 / columns
    figure, found = panels(titles, (side, side), columns, (0.5, 0.4))
    for axes, panel, fit in zip(found, points.values(), fits, strict=True):
        ends = []
        for name, point in panel.items():
            wide, tall = (
                np.clip([value - (error or 0), value + (error or 0)], 0, 100)
                for value, error in zip(point[:2], point[2:], strict=True)
            )
            bars = [*wide, np.nan, point.x, point.x], [point.y, point.y, np.nan, *tall]
            axes.plot(*bars, color=looks[name].colour, linewidth=0.7, alpha=0.5)
            axes.plot(*point[:2], **stroke(looks[name], False), markersize=6, mec="white", zorder=3)
            ends += [*wide, *tall]
        margin = 0.04 * np.ptp(ends) + 0.5
        limits = min(ends) - margin, max(ends) + margin
        _square(axes, limits)
        if fit is not None:
            inside = [point.x for point in panel.values()]
            span = np.array([min(inside) - margin, max(inside) + margin])
            axes.plot(span, np.polyval(fit, span), **_FITTED, zorder=1)
    label_edges(found, columns, x, y)
    shown = {name for panel in points.values() for name in panel}
    entries = [(name, stroke(look, False)) for name, look in looks.items() if name in shown]
    entries += [("least-squares line", _FITTED)] * any(fit is not None for fit in fits)
    legend(figure, [*entries, ("OoD = InD", _DIAGONAL)])
    return figure


def class_clouds(classes: dict[str, Sequence[Sequence[float]]], looks: dict[str, Look]) -> Figure:
    """For each encoder, a point (InD, OoD) for each class."""
    columns = 4 if len(classes) > 6 or len(classes) == 4 else 3
    side = 2.4 if len(classes) < 3 else 6.2 / columns
    figure, found = panels(list(classes), (side, side), columns, (0.2, 0.2))
    for place, (axes, (name, points)) in enumerate(zip(found, classes.items(), strict=True)):
        _square(axes, (-4, 104))
        axes.plot(*np.array(points).T, **stroke(looks[name], False), alpha=0.65, markersize=4)
        axes.set(xticks=[0, 50, 100], yticks=[0, 50, 100])
        axes.tick_params(labelleft=place % columns == 0, labelbottom=place + columns >= len(found))
    label_edges(found, columns, "InD accuracy (%)", "OoD accuracy (%)")
    return figure


def class_drops(names: Sequence[str], inside: Sequence[float], outside: Sequence[float]) -> Figure:
    """A row for each class, with a bar from its InD accuracy to its OoD accuracy."""
    figure, (axes,) = panels([""], (3.8, 0.15 * len(names) + 0.3), 1, (0, 0))
    rows = np.arange(len(names))
    filled = {"color": "#333333", "marker": "o", "linestyle": ""}
    hollow = filled | {"markerfacecolor": "white"}
    axes.hlines(rows, inside, outside, color="#aaaaaa", linewidth=1.6)
    axes.plot(inside, rows, **hollow, markersize=5.5)  # type: ignore[arg-type]
    axes.plot(outside, rows, **filled, markersize=3.8)  # type: ignore[arg-type]
    axes.set_yticks(rows, map(plain, names))
    axes.set(xlim=(-3, 103), ylim=(len(names) - 0.3, -0.7), xlabel="accuracy (%)", ylabel="class")
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labeltop=len(names) > 25)
    axes.grid(True)
    legend(figure, [("InD", hollow), ("OoD", filled)])
    return figure


def embedding(
    title: str, points: Sequence[Sequence[float]], codes: Sequence[int], names: Sequence[str]
) -> Figure:
    """A t-SNE, with `codes` indexing `names`. Its axes have no meaning, so none are drawn."""
    figure, (axes,) = panels([title], (4.8, 4.8), 1, (0, 0))
    styles = [stroke(look, False) for look in looks(names, CLASSES).values()]
    size = float(np.clip(150 / np.sqrt(len(points)), 2.2, 5))
    places, kinds = np.array(points), np.array(codes)
    layers = np.arange(len(kinds)) % (8 if len(names) < 5 else 1)  # so that no set hides another
    for layer in np.unique(layers):
        for code, style in enumerate(styles):
            chosen = places[(kinds == code) & (layers == layer)]
            axes.plot(*chosen.T, **style, markersize=size, markeredgewidth=0, alpha=0.8)
    axes.set_aspect("equal", "datalim")
    axes.set(xticks=[], yticks=[], frame_on=False)
    if len(names) <= MOST_IN_LEGEND:
        legend(figure, list(zip(names, styles, strict=True)))
    return figure


def _square(axes: Axes, limits: tuple[float, float]) -> None:
    axes.plot(limits, limits, **_DIAGONAL, zorder=1)
    axes.set(xlim=limits, ylim=limits)
    axes.grid(True)
