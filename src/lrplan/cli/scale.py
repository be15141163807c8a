"""`lrplan scale`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from lrplan.cli import options, output


def _amount(help: str) -> Any:
    return typer.Option(metavar="N", help=help)


def _column(what: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="NAME", help=f"The column of {what}.")


def _pair(condition: str) -> tuple[str, str]:
    column, equals, value = condition.partition("=")
    if not equals:
        raise typer.BadParameter("write it as COLUMN=VALUE.", param_hint="--where")
    return column.strip(), value.strip()


def scale(
    sweep: Annotated[Path, typer.Argument(help="A CSV file with a row for each finished run.")],
    params: Annotated[str, _amount("The new model's parameters, such as 7B.")],
    tokens: Annotated[str | None, _amount("The new run's length, such as 2T.")] = None,
    samples: Annotated[str | None, _amount("Its length, in samples.")] = None,
    steps: Annotated[str | None, _amount("Its length, in updates of a fixed batch.")] = None,
    batch_tokens: Annotated[str | None, _amount("Fix its batch, such as 4M.")] = None,
    batch_size: Annotated[str | None, _amount("Fix its batch, in samples.")] = None,
    next: Annotated[
        int | None,
        typer.Option(
            parser=options.count, metavar="K", help="Name the K most useful small runs to add."
        ),
    ] = None,
    schedule: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The shape that the runs had, at any peak.")
    ] = None,
    seq_len: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="Tokens in a sample.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Keep only such runs.")
    ] = None,
    tuned: Annotated[
        bool, typer.Option("--tuned", help="Each run's settings were already tuned.")
    ] = False,
    params_column: Annotated[str | None, _column("parameters")] = None,
    tokens_column: Annotated[str | None, _column("lengths in tokens")] = None,
    samples_column: Annotated[str | None, _column("lengths in samples")] = None,
    steps_column: Annotated[str | None, _column("lengths in updates")] = None,
    batch_tokens_column: Annotated[str | None, _column("batches in tokens")] = None,
    batch_size_column: Annotated[str | None, _column("batches in samples")] = None,
    peak_column: Annotated[str | None, _column("peaks", "--peak-column", "--lr-column")] = None,
    loss_column: Annotated[str | None, _column("final losses")] = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Choose the peak and batch size of a big run from a sweep of small ones.

    The usual names of params, tokens, batch_tokens, peak and loss are known, as are exports of W&B
    and MLflow. A column of counts may be named as a product, such as 'batch*accumulation*8'.
    """
    from lrplan.forecast import fit_sweep

    fitted = fit_sweep(
        sweep,
        seq_len=seq_len,
        where=dict(map(_pair, where or [])),
        tuned=tuned,
        params_column=params_column,
        tokens_column=tokens_column,
        samples_column=samples_column,
        steps_column=steps_column,
        batch_tokens_column=batch_tokens_column,
        batch_size_column=batch_size_column,
        peak_column=peak_column,
        loss_column=loss_column,
    )
    run: dict[str, Any] = {
        "params": params,
        "tokens": tokens,
        "samples": samples,
        "steps": steps,
        "batch_tokens": batch_tokens,
        "batch_size": batch_size,
        "schedule": schedule,
    }
    output.present(fitted.suggest(next, **run) if next else fitted.advise(**run), json, plot)
