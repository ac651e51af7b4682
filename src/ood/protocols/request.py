"""The settings of one `ood probe`, and which protocol each belongs to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ood.datasets.catalog.benchmarks import Benchmark
from ood.errors import OodError, unknown
from ood.probes.episodes import whole_number
from ood.protocols.classifiers import Classifier
from ood.protocols.data import Data
from ood.results.record import Record
from ood.workspace import many

_EPISODE_SETTINGS = ("episodes", "ways", "shots", "queries", "ignore_groups", "imbalance")
_TRAINING_SETTINGS = ("C", "select", "k", "drop_duplicates")


@dataclass(frozen=True, kw_only=True)
class Request:
    """None stands for a setting that was not given. One that cannot apply is an error."""

    classifier: Any = None
    episodes: int | None = None
    ways: int | None = None
    shots: Any = None
    queries: int | None = None
    ignore_groups: bool | None = None
    imbalance: float | None = None
    C: Any = None
    select: str | None = None
    k: Any = None
    drop_duplicates: bool | None = None
    restarts: int | None = None
    seed: int = 10
    device: str = "auto"
    context: dict[str, Any] = field(default_factory=dict)  # the benchmark, for every record

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        if self.select not in (None, "holdout", "test"):
            raise unknown("--select", str(self.select), ("holdout", "test"))
        if self.select and self.C is not None:
            raise OodError("--C fixes C and --select chooses it; give one of them.")
        if not all(0 < cost < math.inf for cost in many(self.C)):
            raise OodError(f"--C must be positive and finite, not {self.C}.")

    def within(self, benchmark: Benchmark) -> Self:
        """With the benchmark's settings wherever the user gave none."""
        settings = {"classifier": "kmeans"} if benchmark.task == "clustering" else {}
        settings |= benchmark.settings
        unset = {key: value for key, value in settings.items() if getattr(self, key) is None}
        context = {"benchmark": benchmark.name, "definition": benchmark.definition}
        return replace(self, **unset, context=context)  # type: ignore[arg-type]

    def alone(self, data: Data) -> list[Record]:
        """Episodes or clustering, which need no second set."""
        self._refuse(_TRAINING_SETTINGS, "needs --train and --test")
        classifiers = many(self.classifier) or ["proto"]
        others = [one for one in classifiers if not _called(one, "kmeans")]
        records = []
        if others:
            from ood.protocols import fewshot

            records += fewshot.evaluate(
                data,
                others,
                self.context,
                ways=_or(self.ways, 5),
                shots=many(self.shots) or [5],
                queries=self.queries,
                episodes=_or(self.episodes, 600),
                seed=self.seed,
                ignore_groups=bool(self.ignore_groups),
                imbalance=self.imbalance,
            )
        else:
            self._refuse(_EPISODE_SETTINGS, "is for episodes, and kmeans clusters all samples")
        if len(others) < len(classifiers):
            from ood.protocols import clustering

            restarts = whole_number("restarts", _or(self.restarts, 10), 1)
            options = {"restarts": restarts, "seed": self.seed, "device": self.device}
            records.append(clustering.evaluate(data, self.context, **options))  # type: ignore[arg-type]
        else:
            self._refuse(("restarts",), "is for --classifier kmeans")
        return records

    def trained(self, train: Data, tests: Sequence[Data]) -> list[Record]:
        from ood.protocols import shift

        self._refuse((*_EPISODE_SETTINGS, "restarts"), "does not apply to a train/test probe")
        classifiers = many(self.classifier) or ["svm"]
        if not any(_called(one, "knn") for one in classifiers):
            self._refuse(("k",), "is for --classifier knn")
        if not any(_called(one, "svm", "svm-ovr", "svm-ovo", "lr") for one in classifiers):
            self._refuse(("C", "select"), "is for --classifier svm or lr")
        return shift.evaluate(
            train,
            tests,
            classifiers,
            self.context,
            costs=[float(cost) for cost in many(self.C)],
            select=self.select or "holdout",
            ks=[whole_number("k", k, 1) for k in many(self.k)] or [20],
            seed=self.seed,
            device=self.device,
            drop_duplicates=bool(self.drop_duplicates),
        )

    def _refuse(self, names: Sequence[str], why: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise OodError(f"--{name.replace('_', '-')} {why}.")


def _called(classifier: Classifier, *names: str) -> bool:
    return isinstance(classifier, str) and classifier.lower() in names


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
