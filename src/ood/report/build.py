"""`ood.write_report`: saved results in; one HTML file, its figures and its tables out."""

import base64
import re
import struct
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ood.digests import file_checksum, fingerprint
from ood.errors import OodError, some
from ood.progress import progress
from ood.report import exports
from ood.report.current import current_records
from ood.report.figures.canvas import DPI, render
from ood.report.findings import Findings
from ood.report.folder import Folder
from ood.report.parts import Chart, Part, Sheet, spans
from ood.report.sections import (
    comparisons,
    fewshot,
    openset,
    provenance,
    robustness,
    shift,
    structure,
)
from ood.results.record import Record
from ood.results.result import with_ind
from ood.store.find import names_match
from ood.version import __version__
from ood.workspace import OneOrMany, PathLike, Workspace, many

PAGE = "report.html"
SECTIONS = {
    "Overview": comparisons.summary,
    "In and out of distribution": shift.overall,
    "Decision similarity": comparisons.similarity,
    "Class by class": shift.by_class,
    "Few-shot": fewshot.episodes,
    "Few-shot classifiers": fewshot.classifiers,
    "Severity and resolution": robustness.perturbations,
    "Open-set recognition": openset.detection,
    "Clustering": structure.clusters,
    "Similarity of features": comparisons.representations,
    "t-SNE": structure.maps,
    "Provenance and coverage": provenance.stores,
}
_PIXELS_PER_INCH = 120  # on the page


def write_report(
    out: PathLike,
    *,
    workspace: PathLike | None = None,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    benchmark: OneOrMany[PathLike] = None,
    records: Iterable[Record] | None = None,
) -> Path:
    """Write `report.html`, `figures/` and `tables/` in the folder `out`, and give the HTML file.

    The report holds the workspace's current results, or else `records`. `dataset` keeps the
    results that were trained or tested on it, with their InD results.

    >>> ood.write_report("report", benchmark="context50")
    """
    folder, home = Folder(Path(out).expanduser()), Workspace.at(workspace)
    found = current_records(home, many(benchmark)) if records is None else list(records)
    findings = Findings(_chosen(found, model, dataset, home))
    sections = {title: parts for title, of in SECTIONS.items() if (parts := list(of(findings)))}
    if not sections:
        raise OodError(f"{home.path} has no such results to report. Run `ood probe` first.")
    files: dict[str, bytes] = {}
    drawn: dict[str, str] = {}
    page: dict[str, list[dict[str, Any]]] = {title: [] for title in sections}
    charts = sum(isinstance(part, Chart) for parts in sections.values() for part in parts)
    with progress("Report", charts, "figures") as advance:
        for title, parts in sections.items():
            for part in parts:
                name = _free_name(part, files)
                if isinstance(part, Sheet):
                    page[title].append(_add_sheet(part, name, files))
                else:
                    page[title].append(_add_chart(part, name, files, drawn, folder))
                    advance(1)
    tables = [name.removeprefix("tables/") for name in files if name.endswith(".tex")]
    files["tables/all-tables.tex"] = exports.latex_document(tables).encode()
    files[PAGE] = _html(findings, page).encode()
    folder.replace(files, drawn)
    return folder.path / PAGE


def _chosen(
    records: list[Record], model: OneOrMany[str], dataset: OneOrMany[PathLike], home: Workspace
) -> list[Record]:
    def uses(record: Record, models: Any, datasets: Any) -> bool:
        stores = [
            store for role, store in record.stores.items() if role in ("train", "test", "other")
        ]
        return all(names_match(store, models) for store in stores) and any(
            names_match(store, dataset=datasets) for store in stores
        )

    chosen = [record for record in records if uses(record, model, dataset)]
    for asked in [*((one, None) for one in many(model)), *((None, one) for one in many(dataset))]:
        if not any(uses(record, *asked) for record in chosen):
            raise OodError(
                f"{home.path} has no such result of {asked[0] or asked[1]}. Run `ood probe` on it "
                "first; `ood ls` lists the names."
            )
    return list({record.key: record for record in with_ind(chosen, records)}.values())


def _free_name(part: Part, files: dict[str, bytes]) -> str:
    """Letters, digits and hyphens only, which suit any file system, link and LaTeX command."""
    words = (re.sub(r"[^a-z0-9]+", "-", word.lower()).strip("-")[:32] for word in part.name)
    stem = name = "-".join(filter(None, words))
    form, count = "tables/{}.csv" if isinstance(part, Sheet) else "figures/{}.png", 1
    while form.format(name) in files:
        count += 1
        name = f"{stem}-{count}"
    return name


def _add_sheet(sheet: Sheet, name: str, files: dict[str, bytes]) -> dict[str, Any]:
    files[f"tables/{name}.csv"] = exports.as_csv(sheet).encode()
    files[f"tables/{name}.md"] = exports.as_markdown(sheet).encode()
    files[f"tables/{name}.tex"] = exports.as_latex(sheet, name).encode()
    return {"name": name, "sheet": sheet}


def _add_chart(
    chart: Chart, name: str, files: dict[str, bytes], drawn: dict[str, str], folder: Folder
) -> dict[str, Any]:
    """A figure that shows what it did in the last report is not drawn again."""
    drawn[name] = fingerprint([_style(), chart.draw.__name__, repr(chart.data)])
    paths = {format: f"figures/{name}.{format}" for format in ("png", "pdf")}
    kept = {
        form: old for form, path in paths.items() if (old := folder.kept(name, drawn[name], path))
    }
    made = kept if len(kept) == len(paths) else render(chart.draw, chart.data, paths)
    files |= {path: made[format] for format, path in paths.items()}
    width, height = (n * _PIXELS_PER_INCH // DPI for n in struct.unpack(">II", made["png"][16:24]))
    png = base64.b64encode(made["png"]).decode()
    return {"name": name, "caption": chart.caption, "png": png, "width": width, "height": height}


@cache
def _style() -> list[str]:
    """Changes with the code that draws."""
    code = sorted(Path(__file__).with_name("figures").glob("*.py"))
    return [version("matplotlib"), *map(file_checksum, code)]


def _html(findings: Findings, sections: dict[str, list[dict[str, Any]]]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("ood.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: exports.one_line(value) if isinstance(value, str) else value,
    )
    latest = max(record.created for record in findings.records)[:10]
    summary = (
        f"{len(findings.records):,} results of {some(findings.looks, 20) or 'imported models'}. "
        f"The latest is from {latest}. Written by ood {__version__}."
    )
    return environment.get_template(PAGE).render(summary=summary, sections=sections, spans=spans)
