"""`lrplan identify`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import typer

from lrplan.analysis import identifying
from lrplan.analysis.checking import check
from lrplan.analysis.checking.tracking import most_skips
from lrplan.cli import log_options, options, output
from lrplan.cli.check import draw
from lrplan.core.errors import quoted
from lrplan.logs import Log


def identify(
    log_file: log_options.LogFile,
    steps_per_epoch: options.StepsPerEpoch = None,
    step_column: log_options.StepColumn = None,
    lr_column: log_options.LrColumn = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Recover a run's schedule from its logged rates. Exit 1 if they do not tell."""
    log = log_options.read_log(
        log_file, step_column=step_column, lr_column=lr_column, steps_per_epoch=steps_per_epoch
    )
    rates = log.rates
    found = identifying.identify(rates.steps, rates.values)
    notes = [*_notes(found, log)]
    if plot and found.schedule:
        # A schedule that only comes near is drawn like any other, not as a failed check.
        verdict = check(found.schedule, rates.steps, rates.values)
        draw(plot, found.schedule, log, replace(verdict, cause=None, first_bad_step=None), [])
    text = str(found.schedule) if found.schedule else None
    if json:
        fields = {"schedule": text, "column": rates.name, "unit": log.unit, "entries": len(rates)}
        output.emit_json({**vars(found), **fields, "notes": [*log.notes, *notes]})
    elif text:
        print(text)
    if found.schedule is None:
        output.say(found.problem or "", stderr=True)
        raise typer.Exit(1)
    error = f"{100 * (found.error or 0):.2g}%" if (found.error or 0) > 1e-8 else "0%"
    kind = "within the log's rounding" if found.exact else "so it is near, not exact"
    output.say(
        f"Largest error over {len(rates):,} entries: {error} of the peak, {kind}.", stderr=True
    )
    for note in notes:
        output.note(note)


def _notes(found: identifying.Identified, log: Log) -> Iterator[str]:
    if found.schedule is None:
        return
    if len(log.groups) > 1:
        yield f"This is {quoted(log.rates.name)}. Name another of the groups with --lr-column."
    if log.unit == "epoch":
        yield "The log has a row for each epoch, so this schedule's steps are epochs."
    yield from found.notes
    total = found.schedule.total
    if total and log.total and 0 < total - log.total <= most_skips(total):
        yield (
            f"The log gives the run {log.total:,} steps. Updates skipped by mixed precision would "
            f"make its total, and its warmup, look {total - log.total} longer."
        )
