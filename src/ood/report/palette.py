"""How encoders and classes are told apart in figures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Both are safe for colour-blind readers: Okabe and Ito's without its yellow, and Tol's "muted".
_ENCODERS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
CLASSES = (
    *("#332288", "#CC6677", "#117733", "#88CCEE", "#882255"),
    *("#DDCC77", "#44AA99", "#AA4499", "#999933", "#000000"),
)
MARKERS = "os^DvPX<>dp"
_DASHES = ("-", "--", ":", "-.")


class Look(NamedTuple):
    colour: str
    marker: str
    dashes: str


def looks(names: Iterable[str], colours: Sequence[str] = _ENCODERS) -> dict[str, Look]:
    """The counts of colours and markers share no factor, so every pair is used before any twice."""
    return {
        name: Look(
            colours[n % len(colours)],
            MARKERS[n % len(MARKERS)],
            _DASHES[n // len(colours) % len(_DASHES)],
        )
        for n, name in enumerate(names)
    }
