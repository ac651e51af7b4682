"""What `ood.probe` and `ood.compare` return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ood.errors import OodError
from ood.results.record import Record, Row

if TYPE_CHECKING:
    import polars as pl


class Rows:
    """A table of figures. `rows` are the objects that the command prints with `--json`."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.rows, infer_schema_length=None)

    def __repr__(self) -> str:
        return repr(self.to_polars())


class Result(Rows):
    """The figures of a probe, in percent, and the `records` that hold its predictions."""

    def __init__(self, records: Sequence[Record], per_class: bool = False) -> None:
        self.records = list(records)
        rows = [row for record in records for row in record.rows]
        super().__init__(_with_drops([row for row in rows if per_class or "class" not in row]))

    def __repr__(self) -> str:
        shown = ("model", "variant", "dataset", "split", "classifier", "metric", "class")
        return "\n".join(
            " ".join(str(row[key]) for key in shown if row.get(key))
            + (f" {row['shots']}-shot" if "shots" in row else "")
            + f": {percent(row['value'], row['ci95'])}"
            for row in self.rows
        )

    @property
    def value(self) -> float:
        """The headline figure, where one encoder met one test set with one classifier."""
        return self._headline()["value"]

    @property
    def ci95(self) -> float:
        """Half the width of the headline figure's 95% interval."""
        return self._headline()["ci95"]

    def _headline(self) -> Row:
        if len(self.records) != 1:
            raise OodError(
                f"This result has {len(self.records)} evaluations; use .rows or .to_polars()."
            )
        return self.records[0].rows[0]


def percent(value: float | None, ci95: float | None = None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.2f}" if ci95 is None else f"{value:.2f} ± {ci95:.2f}"


def fit_key(row: Row) -> tuple[Any, ...]:
    """Equal for the rows that one trained probe gives on different test sets."""
    chosen_on_test = row.get("select") == "test"
    keys = ("train_store", "classifier", "benchmark", "k", "select", "metric", "class")
    return (*(row.get(key) for key in keys), None if chosen_on_test else row.get("C"))


def _with_drops(rows: list[Row]) -> list[Row]:
    """Give each OoD row the InD figure of the same probe, and the drop from it."""
    inside: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        if row.get("role") == "ind" and row["value"] is not None:
            inside.setdefault(fit_key(row), row)
    return [
        {**row, "ind": ind["value"], "drop": ind["value"] - row["value"]}
        if row.get("role") == "ood"
        and row["value"] is not None
        and (ind := inside.get(fit_key(row)))
        else row
        for row in rows
    ]
