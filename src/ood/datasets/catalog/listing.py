"""The rows of `ood catalog`."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from ood.datasets.catalog import Entry, datasets
from ood.datasets.catalog.benchmarks import Benchmark, Selection, builtin, load_benchmarks
from ood.errors import some, unknown
from ood.presets import ALIASES, BUILT_IN


def catalog_rows(name: str | None = None) -> list[dict[str, Any]]:
    """Every dataset, benchmark and alias; or the one called `name`; or a TOML file's benchmarks."""
    if name and ".toml" in name.lower():
        return [_benchmark(one) for one in load_benchmarks(name)]
    name = name and name.lower()
    rows = [*map(_dataset, datasets().values()), *map(_benchmark, builtin().values())]
    rows += [{"kind": "alias", "name": a, "summary": m, "model": m} for a, m in ALIASES.items()]
    rows += [
        {"kind": "architecture", "name": a, "summary": s, "model": s, "needs": "--checkpoint"}
        for a, s in BUILT_IN.items()
    ]
    if name and not any(row["name"] == name for row in rows):
        raise unknown("catalogue entry", name, (row["name"] for row in rows))
    return [row for row in rows if name in (None, row["name"])]


def _dataset(entry: Entry) -> dict[str, Any]:
    splits, others = (
        ", ".join(f"{split} {size:,}" if size else split for split, size in sizes.items())
        for sizes in (entry.splits, entry.others)
    )
    return {
        "kind": "dataset",
        "name": entry.name,
        "summary": f"{entry.title}; {entry.media}s: {splits}",
        **{key: getattr(entry, key) for key in ("title", "media", "layout", "page", "licence")},
        "splits": splits,
        "other_splits": others,
        "labels": entry.columns,
        "groups": entry.groups,
    }


def _benchmark(benchmark: Benchmark) -> dict[str, Any]:
    sets = ", ".join(dict.fromkeys(selection.name for selection in benchmark.selections))
    roles: dict[str, list[str]] = {}
    for _, alike in groupby(
        benchmark.selections, lambda s: (replace(s, perturb=None), not s.perturb)
    ):
        first, *others = alike
        first = (
            replace(first, perturb=some((s.perturb for s in (first, *others)), 5))
            if others
            else first
        )
        roles.setdefault(first.role, []).append(_selection(first))
    return {
        "kind": "benchmark",
        "name": benchmark.name,
        "summary": f"{benchmark.title or benchmark.task} ({sets})",
        **{
            key: getattr(benchmark, key)
            for key in ("title", "task", "transform", "source", "departs")
        },
        **roles,
        "settings": ", ".join(f"{key}={value}" for key, value in benchmark.settings.items()),
    }


def _selection(selection: Selection) -> str:
    parts = [selection.title]
    if selection.classes:
        own, shared = len(selection.classes), len(set(selection.classes.values()))
        parts.append(f"{own} classes" + (f" merged into {shared}" if own != shared else ""))
    shown = {key: value for key, value in vars(selection).items() if value not in (None, {})}
    hidden = ("role", "dataset", "split", "root", "classes")
    return ", ".join(parts + [f"{key}={shown[key]}" for key in shown if key not in hidden])
