"""What every figure shares: its style, its panels, its legend and its files.

Panels have fixed sizes in inches and the page is cut to fit around whatever was drawn, so a long
name makes a figure larger and is never clipped.
"""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

from ood.progress import printable
from ood.report.palette import Look

log = logging.getLogger("ood")

DPI = 200
GREY = "#666666"
_CHARACTER = 0.068  # inches; generous for 8-point DejaVu Sans
_MOST_CHARACTERS = 120
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0.6,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def render(
    draw: Callable[..., Figure], data: Mapping[str, Any], formats: Iterable[str]
) -> dict[str, bytes]:
    """A figure's file in each format, whatever the user's own matplotlib settings are."""
    installed = {font.name for font in fontManager.ttflist}
    family = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    files = {}
    with mpl.rc_context(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        mpl.rcdefaults()
        mpl.rcParams.update({**_STYLE, "font.family": family})  # type: ignore[dict-item]
        figure = draw(**data)
        page = figure.get_tightbbox().padded(0.06)
        for format in formats:
            stream = io.BytesIO()
            undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(format)
            figure.savefig(stream, format=format, dpi=DPI, bbox_inches=page, metadata=undated)
            files[format] = stream.getvalue()
    if any("Glyph" in str(warning.message) for warning in caught):
        log.warning("A figure lacks letters of some names; install the font Noto Sans CJK.")
    return files


def panels(
    titles: Sequence[str], size: tuple[float, float], columns: int, gap: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    """One panel of `size` inches for each title, in rows, with `gap` inches between them."""
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    titles = [wrapped(title, size[0] + gap[0] / 2) for title in titles]
    above = 0.14 * max(title.count("\n") + 1 for title in titles)
    step = (size[0] + gap[0], size[1] + gap[1] + above)
    width, height = columns * step[0] - gap[0], rows * step[1] - gap[1] - above
    figure = Figure((width, height), DPI)
    FigureCanvasAgg(figure)
    found = []
    for place, title in enumerate(titles):
        row, column = divmod(place, columns)
        left, bottom = column * step[0], (rows - 1 - row) * step[1]
        axes = figure.add_axes((left / width, bottom / height, size[0] / width, size[1] / height))
        axes.set_title(title)
        found.append(axes)
    return figure, found


def label_edges(found: Sequence[Axes], columns: int, x: str | Sequence[str], y: str) -> None:
    """Name the axes of the panels on the left and at the bottom; each, where `x` is a list."""
    for place, axes in enumerate(found):
        if not isinstance(x, str):
            axes.set_xlabel(x[place])
        elif place + columns >= len(found):
            axes.set_xlabel(x)
        if place % columns == 0:
            axes.set_ylabel(y)


def legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Below everything, in as many columns as fit. Each entry is a name and its line's style."""
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    names = [wrapped(name, 3) for name, _ in entries]
    widths = np.array([_CHARACTER * max(map(len, name.split("\n"))) + 0.4 for name in names])
    room = max(drawn.width, 5.5 if len(names) > 6 else 4)
    counts = {-(-len(names) // rows) for rows in range(1, len(names) + 1)}
    fit = (n for n in counts if sum(map(max, np.array_split(widths, n))) <= room)
    made = figure.legend(
        [Line2D([], [], **style) for _, style in entries],
        ["-"] * len(names),  # set below, since matplotlib hides a label that starts with "_"
        loc="upper center",
        bbox_to_anchor=((drawn.x0 + drawn.x1) / 2 / width, (drawn.y0 - 0.02) / height),
        ncols=max(fit, default=1),
        handlelength=2.6 if any(style.get("linestyle") != "" for _, style in entries) else 1,
        columnspacing=1.4,
        handletextpad=0.5,
    )
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set_text(name)


def stroke(look: Look, line: bool = True) -> dict[str, Any]:
    return {"color": look.colour, "marker": look.marker, "linestyle": look.dashes if line else ""}


def plain(text: str) -> str:
    """On one line, and without the middle of a name that would dwarf its figure."""
    text, half = printable(text).replace("\n", " "), _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}…{text[-half:]}"


def wrapped(text: str, inches: float) -> str:
    """Lines break at a space, or failing that after punctuation."""
    most = max(8, int(inches / _CHARACTER))
    upto = f".{{{most // 3},{most}}}"
    piece = re.compile(f".{{1,{most}}}$|{upto} |{upto}[,:/_.-]|.{{{most}}}")
    lines = (line for part in text.split("\n") for line in piece.findall(plain(part)))
    return "\n".join(line.strip() for line in lines)
