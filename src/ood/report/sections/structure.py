"""The structure of features: clusters and t-SNE maps."""

from collections.abc import Iterator

import numpy as np

from ood.report.figures.points import MOST_IN_LEGEND, embedding
from ood.report.findings import Findings
from ood.report.naming import grouped, metric_name, with_commas
from ood.report.parts import Chart, Part
from ood.report.pivot import model, pivot
from ood.results.record import Record
from ood.results.result import set_name


def clusters(findings: Findings) -> Iterator[Part]:
    plain = (row for row in findings.of("clustering") if "perturbation" not in row)
    for rows in grouped(plain, lambda row: (row.get("benchmark"), set_name(row), row["restarts"])):
        first = rows[0]
        how = f"k-means, {first['clusters']} clusters, best start of {first['restarts']} (%)"
        yield pivot(
            ["clustering", first.get("benchmark") or set_name(first)],
            with_commas(first.get("benchmark"), set_name(first), how),
            rows,
            {"encoder": model},
            lambda row: "accuracy" if row["metric"] == "accuracy" else metric_name(row),
            [
                "± is half a 95% interval over samples, by whole groups, with the clusters fixed.",
                *findings.notes(rows),
            ],
        )


def maps(findings: Findings) -> Iterator[Part]:
    return (tsne_chart(record) for record in findings.records if record.protocol == "tsne")


def tsne_chart(record: Record) -> Chart:
    """One store is coloured by class, and two by domain."""
    arrays, stores = record.arrays, list(record.stores.values())
    sets = [
        set_name(store | store["selection"] | {"perturbation": store["recipe"].get("perturbation")})
        for store in stores
    ]
    if len(set(sets)) < len(sets):
        sets = [f"{n} ({store['revision'][:8]})" for n, store in zip(sets, stores, strict=True)]
    by_domain = len(stores) > 1
    names = sets if by_domain else arrays["classes"].tolist()
    title = f"{stores[0]['model']} on {' and '.join(sets)}"
    total = sum(store["samples"] for store in stores)
    return Chart(
        ["tsne", stores[0]["model"], *sets],
        f"t-SNE of {title}, by {'domain' if by_domain else 'class'}: {len(arrays['ids']):,} of "
        f"{total:,} samples, seed {record.settings['seed']}. The sizes of clusters and the "
        "distances between them mean nothing."
        + " There are too many classes for a legend."
        * (len(names) > MOST_IN_LEGEND),
        embedding,
        {
            "title": title,
            "points": np.round(arrays["points"].astype(float), 3).tolist(),
            "codes": arrays["domain" if by_domain else "truth"].tolist(),
            "names": names,
        },
    )
