"""What `ood.probe` and `ood.compare` return."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ood.digests import fingerprint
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

        frame = pl.DataFrame(self.rows, infer_schema_length=None)
        # Polars prints a wide table's first and last columns.
        last = [key for key in ("shots", "metric", "value", "ci95") if key in frame]
        return frame.select(*(key for key in frame.columns if key not in last), *last)

    def __repr__(self) -> str:
        return repr(self.to_polars())


class Result(Rows):
    """The figures of a probe, in percent, and the `records` that hold its predictions."""

    def __init__(self, records: Sequence[Record], per_class: bool = False) -> None:
        self.records = list(records)
        inside = ind_results(self.records)
        rows = [row for one in self.records for row in with_drops(one, inside.get(one.key))]
        super().__init__([row for row in rows if per_class or "class" not in row])

    def __repr__(self) -> str:
        shown = ("model", "variant", "dataset", "split", "classifier", "metric", "class")
        return "\n".join(
            " ".join(str(row[key]) for key in shown if row.get(key))
            + (f" {row['shots']}-shot" if "shots" in row else "")
            + "".join(f" {key}={row[key]:g}" for key in ("C", "k") if row.get(key))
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


def set_name(row: Row) -> str:
    name = row["dataset"] if row["split"] == "all" else f"{row['dataset']}:{row['split']}"
    details = [f"by {row['label']}"] if row.get("label") else []
    for column, kept in row.get("where", {}).items():
        details.append(
            f"{column} {'/'.join(kept)}" if len(kept) < 4 else f"{len(kept)} by {column}"
        )
    details += [f"#{row['part']}"] if "part" in row else []
    return " ".join([name, *details, *filter(None, [row.get("perturbation")])])


def fit_key(row: Row) -> tuple[Any, ...]:
    """Equal for the rows that one trained probe gives on different test sets."""
    chosen_on_test = row.get("select") == "test"
    keys = ("train_store", "classifier", "benchmark", "k", "select", "metric", "class")
    return (*(row.get(key) for key in keys), None if chosen_on_test else row.get("C"))


def ind_results(records: Sequence[Record]) -> dict[str, Record]:
    """By `Record.key`, the InD result that an OoD result goes with.

    It is the one that it was probed with, or failing that the first of the same fitted probe.
    """
    inside: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in records:
        if record.settings.get("role") == "ind":
            inside[_fit(record)][record.key] = record
    return {
        record.key: own.get(record.stores["test"].get("ind_result", "")) or next(iter(own.values()))
        for record in records
        if record.settings.get("role") == "ood" and (own := inside.get(_fit(record)))
    }


def linked(records: list[Record]) -> list[Record]:
    """One probe's new records, where each OoD one now names its InD result."""
    inside = ind_results(records)
    for record in records:
        if ind := inside.get(record.key):
            record.stores["test"]["ind_result"] = ind.key
    return records


def with_ind(chosen: Sequence[Record], records: Sequence[Record]) -> list[Record]:
    """`chosen` and their InD results, in the order of `records`."""
    inside, keys = ind_results(records), {record.key for record in chosen}
    keys |= {inside[key].key for key in keys & inside.keys()}
    return [record for record in records if record.key in keys]


def ind_of(repeats: Sequence[Record], inside: Mapping[str, Record]) -> list[Record]:
    """The InD result of each repeat; none, unless all have one and on the same set."""
    found = [inside[record.key] for record in repeats if record.key in inside]
    alike = len({set_name(record.rows[0]) for record in found}) == 1
    return found if alike and len(found) == len(repeats) else []


def with_drops(record: Record, ind: Record | None) -> list[Row]:
    """The record's rows, each with the figure of `ind` and the drop from it."""
    inside = {(row["metric"], row.get("class")): row for row in (ind.rows if ind else ())}
    classes = [{row.get("class") for row in one.rows} for one in (record, ind or record)]
    unlike = {"other_classes": True} if classes[0] != classes[1] else {}
    return [
        row
        | {"ind": own["value"], "ind_set": set_name(own), "drop": own["value"] - row["value"]}
        | unlike
        if (own := inside.get((row["metric"], row.get("class"))))
        and None not in (own["value"], row["value"])
        else row
        for row in record.rows
    ]


def _fit(record: Record) -> str:
    """Equal for the results of one fitted probe."""
    settings = {key: value for key, value in record.settings.items() if key != "role"}
    train = record.stores.get("train", {})
    return fingerprint([record.protocol, train.get("revision"), train.get("selection"), settings])
