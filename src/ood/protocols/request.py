"""The settings of one `ood probe`, and which protocol each belongs to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from ood.datasets.catalog.benchmarks import Benchmark
from ood.errors import OodError, unknown
from ood.probes.episodes import whole_number
from ood.protocols.classifiers import Classifier
from ood.protocols.data import Data
from ood.results.record import Record
from ood.workspace import many

if TYPE_CHECKING:
    from ood.protocols.zeroshot import Text

SCORES = ("evidential", "msp", "max-logit", "energy", "mahalanobis", "knn")
_EPISODE_SETTINGS = ("episodes", "ways", "shots", "queries", "ignore_groups", "imbalance")
_TRAINING_SETTINGS = ("C", "select", "k", "drop_duplicates")
_LINEAR = ("svm", "svm-ovr", "svm-ovo", "lr", "msp", "max-logit", "energy")


@dataclass(frozen=True, kw_only=True)
class Request:
    """None stands for a setting that was not given. One that cannot apply is an error."""

    task: str | None = None  # open-set or zero-shot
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
    unknown: Any = None
    text: "Text | None" = None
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
        if self.task not in (None, benchmark.task):
            raise OodError(f"The task of {benchmark.name} is {benchmark.task}, not --{self.task}.")
        settings = {"classifier": "kmeans"} if benchmark.task == "clustering" else {}
        settings |= {"task": benchmark.task} if benchmark.task in ("open-set", "zero-shot") else {}
        settings |= benchmark.settings
        unset = {key: value for key, value in settings.items() if getattr(self, key) is None}
        context = {"benchmark": benchmark.name, "definition": benchmark.definition}
        return replace(self, **unset, context=context)  # type: ignore[arg-type]

    def classifiers(self, trained: bool) -> list[Classifier]:
        usual = {
            "open-set": SCORES,
            "zero-shot": ["text-mlp"],
            None: ["svm" if trained else "proto"],
        }
        return many(self.classifier) or list(usual[self.task])

    def check(self, trained: bool) -> None:
        """Refuse settings that none of the classifiers would use."""
        if not self.task:
            self._refuse(("unknown",), "needs --open-set or --zero-shot")
        if self.task != "zero-shot" and self.text and self.text.chosen:
            raise OodError("--text-encoder needs --zero-shot.")
        if not trained:
            self._refuse(_TRAINING_SETTINGS, "needs --train and --test")
        else:
            self._refuse((*_EPISODE_SETTINGS, "restarts"), "does not apply to a train/test probe")
        if self.task:
            self._refuse(
                ("select",), f"does not apply to --{self.task}, which never tunes on tests"
            )
        for name, why in self._unused(self.classifiers(trained)).items():
            self._refuse((name,), why)

    def only(self, classifiers: Sequence[Classifier], shots: Sequence[int]) -> Self:
        """The part of this request that concerns some of its classifiers and shots."""
        changes = {"classifier": list(classifiers), "shots": list(shots) or None}
        return replace(self, **changes | dict.fromkeys(self._unused(classifiers)))  # type: ignore[arg-type]

    def alone(self, data: Data) -> list[Record]:
        """Episodes or clustering, which need no second set."""
        self.check(trained=False)
        classifiers = self.classifiers(trained=False)
        others = [one for one in classifiers if not called(one, "kmeans")]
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
        if len(others) < len(classifiers):
            from ood.protocols import clustering

            restarts = whole_number("restarts", _or(self.restarts, 10), 1)
            options = {"restarts": restarts, "seed": self.seed, "device": self.device}
            records.append(clustering.evaluate(data, self.context, **options))  # type: ignore[arg-type]
        return records

    def trained(self, train: Data, tests: Sequence[Data]) -> list[Record]:
        self.check(trained=True)
        problem = (train, tests, self.classifiers(trained=True), self.context)
        options: dict[str, Any] = {"seed": self.seed, "drop_duplicates": bool(self.drop_duplicates)}
        if self.task == "zero-shot":
            from ood.protocols import zeroshot

            assert self.text is not None
            return zeroshot.evaluate(*problem, unknown=self.held_out, text=self.text, **options)
        options |= {"costs": [float(cost) for cost in many(self.C)], "device": self.device}
        ks = [whole_number("k", k, 1) for k in many(self.k)]
        if self.task == "open-set":
            from ood.protocols import openset

            return openset.evaluate(*problem, unknown=self.held_out, ks=ks, **options)
        from ood.protocols import shift

        return shift.evaluate(*problem, select=self.select or "holdout", ks=ks or [20], **options)

    @property
    def held_out(self) -> list[str]:
        return sorted({str(name) for name in many(self.unknown)})

    def _unused(self, classifiers: Sequence[Classifier]) -> dict[str, str]:
        """The settings that mean nothing to these classifiers, each with the reason."""
        unused = {}
        if not any(called(one, "knn") for one in classifiers):
            unused["k"] = "is for --classifier knn"
        if not any(called(one, *_LINEAR) for one in classifiers):
            users = "msp, max-logit or energy" if self.task == "open-set" else "svm or lr"
            unused |= dict.fromkeys(("C", "select"), f"is for --classifier {users}")
        clusters = [called(one, "kmeans") for one in classifiers]
        if not any(clusters):
            unused["restarts"] = "is for --classifier kmeans"
        if all(clusters):
            why = "is for episodes, and kmeans clusters all samples"
            unused |= dict.fromkeys(_EPISODE_SETTINGS, why)
        return unused

    def _refuse(self, names: Sequence[str], why: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise OodError(f"--{name.replace('_', '-')} {why}.")


def called(classifier: Classifier, *names: str) -> bool:
    return isinstance(classifier, str) and classifier.lower() in names


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
