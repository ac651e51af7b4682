"""Results as a report sees them: one row for each figure, averaged over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from statistics import fmean, stdev
from typing import Any

from ood.digests import fingerprint
from ood.report.contests import repeated_contests, unseeded
from ood.report.differences import ranking
from ood.report.naming import TRANSDUCTIVE, grouped, unique
from ood.report.palette import looks
from ood.report.tables import probe_tables
from ood.results.record import Record, Row
from ood.results.result import ind_of, ind_results, set_name, with_drops

_AVERAGED = ("value", "ci95", "ci95_data", "episodes_per_second", "ind", "drop")
_FILE_KEY = 12  # the characters of a result's key that end its file's name


class Findings:
    """`rows` are the records' own, with these changes.

    `model` tells namesakes apart, `probe` is the classifier with its settings, `results` names the
    runs that were averaged, `sd` is their spread, and `standing` compares the row with its rivals.
    An OoD row has `ind` and `drop`, and `ind_results` names the runs that they come from.
    """

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = list(records)
        probed = [record for record in self.records if record.protocol != "imported"]
        entrants = _entrants(probed)
        self.looks = looks(sorted({name for name, _ in entrants}))
        self._by_key = {record.key[:_FILE_KEY]: record for record in probed}
        ranks, inside = ranking(probed), ind_results(probed)
        entrants.sort(key=lambda one: (_order(one[1][0]), one[0]))
        self.rows = [
            row
            for name, runs in entrants
            for row in _averaged(
                name, runs, ind_of(runs, inside), ranks.get(runs[0].key, {}).get("standing")
            )
        ]

    def of(self, protocol: str) -> list[Row]:
        return [row for row in self.rows if row["protocol"] == protocol]

    def behind(self, rows: Iterable[Row]) -> list[Record]:
        """The records that `rows` were made from, each row's in the order of their seeds."""
        return [self._by_key[key] for key in unique(k for row in rows for k in row["results"])]

    def notes(self, rows: Iterable[Row]) -> list[str]:
        """What `ood probe` says of gaps and leaks under these figures."""
        own = ([row for row in one.rows if "class" not in row] for one in self.behind(rows))
        tables = (table for whole in own for table in probe_tables(whole))
        return [note for table in tables for note in table.notes if not note.startswith("±")]


def _entrants(records: Sequence[Record]) -> list[tuple[str, list[Record]]]:
    """Each encoder's repeats of each question. Stores told apart in one place are in all."""
    found = [
        (fingerprint(unseeded(runs[0])), name, runs)
        for contest in repeated_contests(records)
        for name, runs in contest.items()
    ]
    names: dict[str, str] = defaultdict(str)
    for stores, name, _ in found:
        names[stores] = max(name, names[stores], key=len)
    met: dict[Any, dict[str, Record]] = defaultdict(dict)
    for stores, _, runs in found:
        met[names[stores], _data(runs[0])][stores] = runs[0]
    for namesakes in met.values():
        if len(namesakes) > 1:  # they never met in one contest
            for stores, record in namesakes.items():
                names[stores] += f" (store={record.stores['test']['revision'][:8]})"
    return [
        (names[stores], sorted(runs, key=lambda run: run.settings.get("seed", 0)))
        for stores, _, runs in found
    ]


def _averaged(
    name: str, runs: list[Record], inside: list[Record], standing: str | None
) -> list[Row]:
    first = runs[0]
    shared = {"model": name, "protocol": first.protocol, "probe": _probe(first)}
    shared |= {"runs": len(runs), "results": [run.key[:_FILE_KEY] for run in runs]}  # type: ignore[dict-item]
    shared |= {"ind_results": [run.key[:_FILE_KEY] for run in inside]} if inside else {}  # type: ignore[dict-item]
    rows = []
    every = [row for run, ind in zip_longest(runs, inside) for row in with_drops(run, ind)]
    for alike in grouped(every, lambda row: (row["metric"], row.get("class"))):
        headline = alike[0] is every[0]
        row = alike[0] | shared | {"headline": headline, "standing": standing if headline else None}
        if len(alike) > 1:
            for key in row.keys() & _AVERAGED:
                values: list[Any] = [one.get(key) for one in alike]
                row[key] = None if None in values else fmean(values)
            row["sd"] = None if row["value"] is None else stdev(one["value"] for one in alike)
            for key in row.keys() & {"seed", "C"}:
                values = sorted({one[key] for one in alike})
                row[key] = values if len(values) > 1 else values[0]
        rows.append(row)
    return rows


def _data(record: Record) -> tuple[str, ...]:
    row = record.rows[0]
    asked = (str(row.get(key, "")) for key in ("benchmark", "train", "known"))
    return record.protocol, *asked, set_name(row)


def _order(record: Record) -> tuple[Any, ...]:
    *asked, test = _data(record)
    role, shots = record.settings.get("role", ""), record.settings.get("shots", 0)
    return *asked, _probe(record), role, test, shots


def _probe(record: Record) -> str:
    settings = record.settings
    words = [settings["classifier"]]
    words += [f"{key}={settings[key]:g}" for key in ("C", "k") if key in settings]
    words += ["(C chosen on test)"] * (settings.get("select") == "test")
    words += [f"#{settings['estimator'][:4]}"] if "estimator" in settings else []
    return " ".join(words) + TRANSDUCTIVE * bool(record.rows[0].get("transductive"))
