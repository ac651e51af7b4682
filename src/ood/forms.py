"""Checking the tables of a TOML file that a person wrote."""

from typing import Any

from ood.errors import OodError, unknown
from ood.workspace import many

NUMBER = (int, float)


def check_table(table: Any, form: dict[str, Any], place: str) -> None:
    """`form` gives each allowed key's type, or a tuple of types."""
    if not isinstance(table, dict):
        raise OodError(f"{place} must be a table, not {table!r}.")
    for key, value in table.items():
        if key not in form:
            raise unknown(f"key in {place}", key, form)
        if type(value) not in (kinds := many(form[key])):
            expected = " or ".join(kind.__name__.replace("dict", "table") for kind in kinds)
            raise OodError(f"{place}: `{key}` must be {expected}, not {value!r}.")
