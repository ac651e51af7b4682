"""The errors that users are meant to read."""

from collections.abc import Iterable


class OodError(ValueError):
    """A request or an input that cannot be served. The message names the cause and next step."""


class DamagedError(OodError):
    """A store or result whose bytes are not the ones that were written."""


def some(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(what: str, name: str, known: Iterable[str]) -> OodError:
    """The error for a misspelt name, with the nearest known one."""
    from difflib import get_close_matches

    choices = list(dict.fromkeys(known))
    close = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return OodError(f"Unknown {what} {name!r}.{hint} Choose from: {some(choices, 30) or 'none'}.")
