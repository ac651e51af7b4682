"""What rows are called in tables and figures, and how they are gathered."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ood.digests import fingerprint
from ood.errors import some
from ood.results.record import Row
from ood.results.result import set_name

METRICS = {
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
TRANSDUCTIVE = " (transductive)"
ROLES = {"ind": "InD", "ood": "OoD"}


def test_set_name(row: Row) -> str:
    return f"{ROLES[row['role']]}\n{set_name(row)}" if "role" in row else set_name(row)


def classifier_name(*rows: Row) -> str:
    first = rows[0]
    if "k" in first:
        return f"{first['classifier']} k={first['k']}"
    costs = "/".join(unique(f"{row['C']:g}" for row in rows if "C" in row))
    on_test = " (on test)" if first.get("select") == "test" else ""
    mark = TRANSDUCTIVE * bool(first.get("transductive"))
    return first["classifier"] + (f" C={costs}" if costs else "") + on_test + mark


def class_list(names: Sequence[str]) -> str:
    """A list that is cut short ends in a digest, so that two such lists can be told apart."""
    return some(names, 4) + f" #{fingerprint(sorted(names))[:4]}" * (len(names) > 4)


def training_name(row: Row) -> str:
    without = f" without {class_list(row['unknown'])}" if row.get("unknown") else ""
    return f"trained on {row['train']}{without}"


def setting_names(row: Row) -> list[str | None]:
    """What tells a contest from others on the same test set."""
    return [
        classifier_name(row),
        training_name(row) if "train" in row else None,
        f"known samples of {row['known']}" if "known" in row else None,
        "{ways}-way {shots}-shot, {queries} queries, {episodes} episodes".format_map(row)
        if "shots" in row
        else None,
        f"imbalance {row['imbalance']:g}" if "imbalance" in row else None,
        f"{row['restarts']} restarts" if "restarts" in row else None,
        row.get("text_encoder"),
        "groups ignored" if row.get("ignore_groups") else None,
    ]


def metric_name(row: Row) -> str:
    return (
        f"class {row['class']}" if "class" in row else METRICS.get(row["metric"]) or row["metric"]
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
