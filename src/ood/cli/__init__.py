"""The `ood` command: parse, call, print. Each command imports what it needs when it runs."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import ood
from ood.cli import catalog, compare, demo, extract, probe, report, sharing, stores, study
from ood.cli.output import Notes
from ood.errors import OodError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "extract": extract.extract,
    "probe": probe.probe,
    "compare": compare.compare,
    "run": study.run,
    "report": report.report,
    "plot": report.plot,
    "ls": stores.ls,
    "info": stores.info,
    "verify": sharing.verify,
    "push": sharing.push,
    "pull": sharing.pull,
    "import": stores.import_file,
    "export": stores.export,
    "rm": stores.rm,
    "catalog": catalog.catalog,
}


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Some options repeat, so quietly keeping the last of one that does not would mislead."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                raise OodError(f"{option.opts[0]} was given more than once, and takes one value.")
        return super().parse_args(ctx, args)


for name, command in COMMANDS.items():
    app.command(name, cls=_Command)(command)


def _version(asked: bool) -> None:
    if asked:
        print(f"ood {ood.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Extract features from frozen image and video encoders once; evaluate them in seconds."""


def main(args: list[str] | None = None) -> None:
    log, notes = logging.getLogger("ood"), Notes()
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(args, prog_name="ood")
    except (OodError, OSError, MemoryError) as error:
        if os.environ.get("OOD_DEBUG"):
            raise
        log.error("Error: %s", _explain(error))
        sys.exit(1)
    finally:
        log.removeHandler(notes)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"This machine ran out of memory. {error}"
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return (
            f"{error.strerror}{place}. Finished work is kept; mend this and run the command again."
        )
    return str(error)
