"""Where every figure came from."""

from collections.abc import Iterator
from typing import Any

from ood.datasets.catalog.benchmarks import builtin
from ood.report.findings import Findings
from ood.report.naming import grouped, unique
from ood.report.parts import Part, Sheet
from ood.report.tables import Table
from ood.results.record import Row
from ood.results.result import set_name
from ood.store.variants import traits_of


def stores(findings: Findings) -> Iterator[Part]:
    used = {
        store["revision"]: _row(store)
        for record in findings.records
        for store in record.stores.values()
        if "recipe" in store
    }
    rows = sorted(used.values(), key=lambda row: (row["model"], set_name(row)))
    if rows:
        yield _coverage(rows)
        yield _recipes(rows)
    names = unique(record.settings.get("benchmark", "") for record in findings.records)
    if known := [builtin()[name] for name in names if name in builtin()]:
        rows = [{"benchmark": b.name, "source": b.source, "departures": b.departs} for b in known]
        body = [[row["benchmark"], row["source"]] for row in rows]
        notes = [f"{row['benchmark']}: {row['departures']}" for row in rows]
        title = "Benchmarks, and how each departs from its paper"
        yield Sheet(["benchmarks"], Table(title, ["benchmark", "source"], body, 2, notes), rows)


def _row(store: dict[str, Any]) -> Row:
    traits = {key: value for key, value in traits_of(store).items() if key != "model"}
    return {
        **{key: store[key] for key in ("model", "model_id", "dataset", "split")},
        "perturbation": store["recipe"].get("perturbation"),
        "samples": store["samples"] + store["excluded"] + store["selection"].get("elsewhere", 0),
        **{key: store[key] for key in ("skipped", "absent", "coverage", "revision")},
        "settings": ", ".join(f"{key} {value}" for key, value in traits.items()),
        "made_with": ", ".join(f"{key} {value}" for key, value in store["made_with"].items()),
        "recipe": store["recipe"],
    }


def _coverage(rows: list[Row]) -> Sheet:
    body = [
        [
            *(row["model"], set_name(row), row["revision"][:8]),
            *(f"{row[key]:,}" for key in ("samples", "skipped", "absent")),
            f"{min(row['coverage'], 99.9) if row['coverage'] < 100 else 100:.1f}",
        ]
        for row in rows
    ]
    header = ["encoder", "data", "store", "samples", "unreadable", "absent", "coverage (%)"]
    note = "Coverage is the share of the listed samples that were found and could be read."
    table = Table("Every store used, and its coverage", header, body, 3, [note])
    return Sheet(["stores"], table, rows, folded=len(rows) > 40)


def _recipes(rows: list[Row]) -> Sheet:
    keys = ("model", "model_id", "settings", "made_with")
    alike = grouped(rows, lambda row: tuple(row[key] for key in keys))
    body = [[*(one[0][key] for key in keys), str(len(one))] for one in alike]
    header = ["encoder", "model id", "recipe", "made with", "stores"]
    table = Table("How the features were made", header, body, 4)
    return Sheet(["recipes"], table, [{key: r[key] for key in (*keys, "revision")} for r in rows])
