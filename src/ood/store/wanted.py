"""Which stores and results a command's names and filters mean."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from ood.datasets.catalog.benchmarks import Benchmark, load_benchmarks
from ood.errors import OodError, some
from ood.results.record import Record
from ood.store.find import matches, names_match
from ood.store.header import Header
from ood.store.holdings import Copy, Holdings
from ood.store.serving import serves
from ood.workspace import OneOrMany, PathLike, many


@dataclass(frozen=True)
class Wanted:
    store: OneOrMany[PathLike] = None
    model: OneOrMany[str] = None
    dataset: OneOrMany[PathLike] = None
    split: OneOrMany[str] = None
    benchmark: OneOrMany[PathLike] = None

    def __bool__(self) -> bool:
        return bool(str(self))

    def __str__(self) -> str:
        given = {item.name: many(getattr(self, item.name)) for item in fields(self)}
        return ", ".join(f"{key} {' or '.join(map(str, v))}" for key, v in given.items() if v)

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        return [one for name in many(self.benchmark) for one in load_benchmarks(name)]

    def stores(self, holdings: Holdings, superseded: bool = False) -> list[Copy]:
        """The stores named, or else the current ones; of those, the ones that match."""
        named = [_named(holdings, name) for name in many(self.store)]
        offered = list(dict.fromkeys(named)) or (holdings.all if superseded else holdings.current)
        return [one for one in offered if self._covers(one.header)]

    def result(self, record: Record, stores: Sequence[Copy]) -> bool:
        """Whether a result belongs with the `stores` that were chosen."""
        test = record.stores["test"]
        if many(self.store) and test["revision"] not in {one.header.revision for one in stores}:
            return False
        if not names_match(test, self.model, self.dataset, self.split):
            return False
        if self.benchmarks and record.protocol == "imported":
            parts = (one for benchmark in self.benchmarks for one in benchmark.selections)
            return any(names_match(test, None, one.name, one.split) for one in parts)
        names = [one.name for one in self.benchmarks]
        return not names or record.settings.get("benchmark") in names

    def unmet(self, stores: Sequence[Copy], records: Sequence[Record]) -> list[str]:
        """The models, datasets and splits given that nothing chosen has: most likely misspelt."""
        chosen = [vars(one.header) for one in stores] + [one.stores["test"] for one in records]
        return [
            f"{key} {name}"
            for key in ("model", "dataset", "split")
            for name in many(getattr(self, key))
            if not any(names_match(one, **{key: name}) for one in chosen)
        ]

    def _covers(self, header: Header) -> bool:
        return matches(header, self.model, self.dataset, self.split) and (
            not self.benchmarks
            or any(
                matches(header, None, one.name, one.split) and serves(header, one, each.transform)
                for each in self.benchmarks
                for one in each.selections
            )
        )


def nothing(holdings: Holdings, sought: str) -> OodError:
    held = some(sorted({one.header.title for one in holdings.current}))
    return OodError(
        f"{holdings.place.shown} has no store{f' with {sought}' if sought else 's'}. "
        + (f"It has: {held}." if held else "`ood extract`, `ood import` and `ood push` add them.")
    )


def _named(holdings: Holdings, name: PathLike) -> Copy:
    """The store with this id, folder name or path."""
    text, path = str(name), Path(name).expanduser()
    for offered in (holdings.current, holdings.all):
        found = [
            one
            for one in offered
            if (len(text) >= 4 and (one.header.revision or one.id).startswith(text))
            or text == Path(one.folder).name
            or (path.is_dir() and path.resolve() == Path(one.shown).resolve())
        ]
        if len(found) == 1:
            return found[0]
    raise OodError(
        f"{name} is not the id or folder of one store in {holdings.place.shown}. "
        "`ood ls` lists them."
    )
