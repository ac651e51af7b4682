"""What rows are called in tables and figures, and how they are gathered."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ood.results.record import Row

_METRICS = {
    "accuracy": "top-1",
    "top5": "top-5",
    "mean_class_accuracy": "class mean",
    "map": "mAP",
    "f1": "F1",
    "auroc": "AUROC",
    "aupr": "AUPR",
    "fpr95": "FPR at 95% TPR",
    "balanced_accuracy": "balanced accuracy",
    "open_f1": "open macro-F1",
    "closed_accuracy": "closed-set accuracy",
    "nmi": "NMI",
    "ari": "ARI",
    "error_consistency": "error consistency",
}
ROLES = {"ind": "InD", "ood": "OoD"}


def set_name(row: Row) -> str:
    name = row["dataset"] if row["split"] == "all" else f"{row['dataset']}:{row['split']}"
    details = [f"by {row['label']}"] if row.get("label") else []
    for column, kept in row.get("where", {}).items():
        details.append(
            f"{column} {'/'.join(kept)}" if len(kept) < 4 else f"{len(kept)} by {column}"
        )
    details += [f"#{row['part']}"] if "part" in row else []
    return " ".join([name, *details, *filter(None, [row.get("perturbation")])])


def test_set_name(row: Row) -> str:
    return f"{ROLES[row['role']]}\n{set_name(row)}" if "role" in row else set_name(row)


def classifier_name(*rows: Row) -> str:
    first = rows[0]
    if "k" in first:
        return f"{first['classifier']} k={first['k']}"
    costs = "/".join(unique(f"{row['C']:g}" for row in rows if "C" in row))
    on_test = " (on test)" if first.get("select") == "test" else ""
    return first["classifier"] + (f" C={costs}" if costs else "") + on_test


def metric_name(row: Row) -> str:
    return (
        f"class {row['class']}" if "class" in row else _METRICS.get(row["metric"]) or row["metric"]
    )


def with_commas(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def training_key(row: Row) -> tuple[Any, ...]:
    asked = (
        str(row.get(key)) for key in ("train", "benchmark", "protocol", "unknown", "text_digest")
    )
    return (*asked, "known" in row and (row["known"], set_name(row)))
