"""`ood run`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

import ood
from ood.cli.options import Json, WorkspaceOption, flag, option
from ood.cli.output import show
from ood.errors import OodError
from ood.workspace import many

log = logging.getLogger("ood")


def run(
    file: Annotated[Path, typer.Argument(help="The study, in TOML.")],
    dry_run: Annotated[bool, flag("--dry-run", "Only show what would be done.")] = False,
    out: Annotated[Path | None, option("For the report. [default: the study's]", "DIR")] = None,
    workspace: WorkspaceOption = None,
    as_json: Json = False,
) -> None:
    """Run a study file, and write its report.

    Only what is missing is extracted or fitted. A cell that fails does not stop the others.
    """
    outcome = ood.run_study(file, dry_run=dry_run, out=out, workspace=workspace)
    show(outcome.rows, as_json, _table)
    if outcome.report:
        log.info("The report is %s", outcome.report)
    if outcome.failed:
        causes: dict[tuple[str, str], list[str]] = {}
        for row in outcome.failed:
            causes.setdefault((row["data"], row["error"]), []).append(row["model"])
        lines = (f"- {', '.join(many(m))} on {data}: {why}" for (data, why), m in causes.items())
        raise OodError(
            f"{len(outcome.failed)} of {len(outcome.rows)} cells failed.\n" + "\n".join(lines)
        )


def _table(rows: list[dict[str, Any]]) -> list[Any]:
    from ood.report.tables import Table

    body = [
        [
            row["model"],
            row["data"],
            " ".join(f"{k}={','.join(map(str, many(v)))}" for k, v in row["probe"].items())
            or "default",
            row["status"],
            str(row["extract"]),
            "all" if row["fit"] is None and not row["error"] else str(row["fit"] or 0),
        ]
        for row in rows
    ]
    return [
        Table(
            "",
            ["model", "data", "probe", "status", "stores to\nextract", "probes\nto fit"],
            body,
            4,
        )
    ]
