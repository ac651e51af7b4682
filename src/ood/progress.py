"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("ood")

_SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(title: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to the count. The rate covers the work of this run alone."""
    started = told = time.monotonic()
    count = done

    def status() -> str:
        rate = (count - done) / max(time.monotonic() - started, 1e-9)
        left = timedelta(seconds=round((total - count) / rate)) if rate else "?"
        return f"{count:,}/{total:,} {unit}, {rate:,.{0 if rate > 100 else 1}f}/s, {left} left"

    from rich.console import Console

    console = Console(stderr=True)
    drawn = console.is_jupyter or sys.stderr.isatty()

    def advance(more: int) -> None:
        nonlocal count, told
        count += more
        if not drawn and time.monotonic() - told > _SECONDS_BETWEEN_LINES:
            told = time.monotonic()
            log.info("%s: %s", title, status())

    if not drawn:
        yield advance
    else:
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        def line() -> Table:
            grid = Table.grid(padding=(0, 1))
            grid.add_row(
                Text(printable(title)), ProgressBar(total, count, width=20), Text(status())
            )
            return grid

        with Live(console=console, get_renderable=line, transient=True, redirect_stdout=False):
            yield advance
    if count > done:
        log.info("%s: %s in %.1f s", title, status().rpartition(",")[0], time.monotonic() - started)


def printable(text: str) -> str:
    """Text that cannot steer a terminal: control characters are shown as escapes."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
