"""The `lrplan` program."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

import lrplan
from lrplan.cli import output
from lrplan.core.errors import MissingFact, ScheduleError, printable
from lrplan.core.extras import MissingExtra

COMMANDS = {
    "show": "show:show",
    "tune": "tune:tune",
    "compare": "compare:compare",
    "find": "find:find",
    "scale": "scale:scale",
    "import": "importing:import_",
    "check": "check:check",
    "identify": "identify:identify",
    "forecast": "forecast:forecast",
    "optimize": "optimize:optimize",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lrplan {lrplan.__version__}")
        raise typer.Exit


def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Write a learning-rate schedule once, see it, check a run against it and pick a better one.

    Wherever a schedule is wanted, give a file or its text form in quotes:
    'cosine(3e-4, warmup=1%, end=10%, total=100k)'.
    """


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(
        callback=_about,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    try:
        # Loading only the command that is called keeps the start fast.
        for name in [word for word in arguments[:1] if word in COMMANDS] or COMMANDS:
            module, function = COMMANDS[name].split(":")
            command = getattr(import_module(f"lrplan.cli.{module}"), function)
            app.command(name, short_help=command.__doc__.splitlines()[0])(command)
        program = typer.main.get_command(app)
        called = getattr(program, "commands", {}).get(arguments[0] if arguments else "")
        output.name_flags({option.name: option.opts[0] for option in getattr(called, "params", ())})
        program(arguments, prog_name="lrplan")
    except (ScheduleError, MissingExtra, OSError) as error:
        print(f"Error: {printable(output.with_flags(_explain(error)))}", file=sys.stderr)
        sys.exit(2)


def _explain(error: Exception) -> str:
    if isinstance(error, MissingFact) and output.has_flag(error.fact):
        return f"{error.reason}. Give `{error.fact}=`."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
