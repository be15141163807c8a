"""`lrplan import`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lrplan import importers
from lrplan.cli import options, output
from lrplan.core.errors import ScheduleError, quoted
from lrplan.importers.formats import FORMATS
from lrplan.importers.questions import Question

_TOOLS = ", ".join(sorted(each.name for each in FORMATS))


def import_(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A config, a launch script or a run's folder.")
    ],
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    samples_per_epoch: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="Samples in the data.")
    ] = None,
    world_size: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="Training processes.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="The peak, if the file leaves it open.")
    ] = None,
    warmup_steps: Annotated[
        int | None, typer.Option(metavar="N", help="The warmup, if the file leaves it open.")
    ] = None,
    interval: Annotated[
        str | None,
        typer.Option(metavar="step|epoch", help="How often a PyTorch scheduler is stepped."),
    ] = None,
    tool: Annotated[
        str | None, typer.Option("--from", metavar="TOOL", help=f"Whose rules apply: {_TOOLS}.")
    ] = None,
    tool_version: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Of transformers, DeepSpeed or Ultralytics."),
    ] = None,
    section: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The section to read, or a script's command by number."),
    ] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A script's variable, or a config's setting. May be repeated.",
        ),
    ] = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Print the schedule in another tool's config.

    The file is read and never run. Whatever it leaves open is asked for by its flag.
    """
    try:
        imported = importers.convert(
            file,
            steps=steps,
            steps_per_epoch=steps_per_epoch,
            tokens_per_step=tokens_per_step,
            samples_per_step=samples_per_step,
            samples_per_epoch=samples_per_epoch,
            world_size=world_size,
            learning_rate=learning_rate,
            warmup_steps=warmup_steps,
            interval=interval,
            tool=tool,
            tool_version=tool_version,
            section=section,
            variables=dict(map(_variable, variables)) if variables else None,
        )
    except Question as question:
        flags = " and ".join(question.flags())
        raise ScheduleError(f"{question.reason}. {question.lead} {flags}.") from None
    if imported.file != file:
        output.note(f"this is the schedule in {imported.file}.")
    for note in imported.notes:
        output.note(note)
    output.present(imported, json, plot)


def _variable(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise ScheduleError(f"--set takes NAME=VALUE, not {quoted(setting)}.")
    return name.strip().removeprefix("$"), value
