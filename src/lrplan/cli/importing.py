"""`lrplan import`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lrplan import importers
from lrplan.cli import options, output
from lrplan.core.errors import ScheduleError, quoted
from lrplan.report import figures


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A config or a launch script.")],
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    world_size: Annotated[
        int | None,
        typer.Option(parser=options.count, metavar="N", help="Processes, if timm's lr is null."),
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help='The rate behind DeepSpeed\'s "auto".')
    ] = None,
    warmup_steps: Annotated[
        int | None, typer.Option(metavar="N", help='The warmup behind DeepSpeed\'s "auto".')
    ] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A script's variable. May be repeated."),
    ] = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Print the schedule in another tool's config.

    Reads transformers training arguments (JSON or YAML), timm's args.yaml, a DeepSpeed config,
    a Megatron-LM launch script (which is never run) and a serialised Keras schedule.
    """
    schedule, notes = importers.read(
        file,
        steps=steps,
        steps_per_epoch=steps_per_epoch,
        tokens_per_step=tokens_per_step,
        samples_per_step=samples_per_step,
        world_size=world_size,
        learning_rate=learning_rate,
        warmup_steps=warmup_steps,
        variables=dict(map(_variable, variables)) if variables else None,
    )
    if plot:
        figure, (axes,) = figures.panels()
        figures.draw_rates(axes, {file.name: schedule})
        axes.set_title(figures.plain(file.name), loc="left")
        axes.set_xlabel("step")
        figures.save(figure, plot)
    for note in notes:
        output.note(note)
    if json:
        text, data = str(schedule), schedule.to_dict()
        output.emit_json({"text": text, "total": schedule.total, "notes": notes, "schedule": data})
    else:
        print(schedule)


def _variable(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise ScheduleError(f"--set takes NAME=VALUE, not {quoted(setting)}.")
    return name.strip().removeprefix("$"), value
