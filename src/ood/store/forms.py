"""Checking JSON from elsewhere against the form that it should have.

A form is a type or a tuple of types, a range of integers, a pattern for a string, `[form]` for a
list, a dict of forms for an object (which may have more keys), `Each` or `Maybe`.
"""

import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Maybe:
    """Absent or null; or with `null` false, only absent."""

    form: Any
    null: bool = True


@dataclass(frozen=True)
class Each:
    """An object whose keys have one form and whose values have another."""

    key: Any
    value: Any


@dataclass(frozen=True)
class Pair:
    form: Any


COUNT = range(1 << 63)
NUMBER = (int, float)
RECIPE = {
    "encoder": Maybe({"frames": Maybe(COUNT)}, null=False),
    "views": Maybe(dict, null=False),
    "imported": Maybe(dict, null=False),
    "pixels": Maybe({"size": Maybe(Pair(NUMBER), False), "resize": Maybe(Pair(NUMBER), False)}),
    "perturbation": Maybe(str),
}
_ABSENT = object()


def misfit(value: Any, form: Any, place: str = "") -> str | None:
    """Where `value` first departs from `form`, such as `columns.name`; None if it fits."""
    parts: list[tuple[Any, Any, str]] = []
    if isinstance(form, Maybe):
        missing = value is _ABSENT or (value is None and form.null)
        return None if missing else misfit(value, form.form, place)
    if isinstance(form, range):
        fits = type(value) is int and value in form
    elif isinstance(form, re.Pattern):
        fits = type(value) is str and form.fullmatch(value) is not None
    elif isinstance(form, Pair):
        fits = type(value) is list and len(value) == 2 and not misfit(value, [form.form])
    elif isinstance(form, list):
        if fits := type(value) is list:
            parts = [(item, form[0], place) for item in value]
    elif isinstance(form, Each):
        if fits := type(value) is dict:
            parts = [([*value], [form.key], place), ([*value.values()], [form.value], place)]
    elif isinstance(form, dict):
        if fits := type(value) is dict:
            parts = [(value.get(key, _ABSENT), form[key], f"{place}.{key}") for key in form]
    else:
        fits = type(value) in (form if isinstance(form, tuple) else (form,))
    if not fits:
        return place.lstrip(".") or "the whole"
    return next(filter(None, (misfit(*part) for part in parts)), None)
