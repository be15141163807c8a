"""`lrplan check`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from lrplan.analysis.checking import Verdict, check_groups
from lrplan.analysis.losses import LossEvent, loss_events
from lrplan.cli import log_options, options, output
from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, shorten
from lrplan.core.schedule import Schedule
from lrplan.logs import Log
from lrplan.report import figures

_EVENTS_SHOWN = 3
_POINTS_DRAWN = 3000


def check(
    log_file: log_options.LogFile,
    against: Annotated[
        str, typer.Option(metavar="SCHEDULE", help="The plan: its text form, or a file.")
    ],
    steps: options.Steps = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    step_column: log_options.StepColumn = None,
    lr_column: log_options.LrColumn = None,
    loss_column: log_options.LossColumn = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Tell whether a run followed its schedule: exit 0 if it did, 1 if not."""
    log = log_options.read_log(
        log_file,
        step_column=step_column,
        lr_column=lr_column,
        loss_column=loss_column,
        steps_per_epoch=steps_per_epoch,
    )
    plan = _plan(against, RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step), log)
    groups = {group.name: (group.steps, group.values) for group in log.groups}
    column, verdict = check_groups(plan, groups, by_epoch=log.unit == "epoch")
    loss = log.loss or log.val_loss
    events = loss_events(loss.steps, loss.values, verdict.steps, verdict.logged, unit=log.unit)
    if plot:
        draw(plot, plan, log, verdict, events)
    for note in (*verdict.notes, *_in_brief(events)):
        output.note(note)
    if json:
        output.emit_json(
            {
                "passed": verdict.passed,
                "schedule": str(plan),
                "column": column,
                "unit": log.unit,
                "entries": len(verdict.steps),
                "first_bad_step": verdict.first_bad_step,
                "cause": verdict.cause,
                "offset": verdict.offset,
                "skipped": verdict.skipped,
                "notes": [*log.notes, *verdict.notes],
                "loss_events": events,
            }
        )
    else:
        _report(plan, log, column, verdict)
    raise typer.Exit(0 if verdict else 1)


def _plan(source: str, run: RunFacts, log: Log) -> Schedule:
    """The schedule, taking from the log any fact that it needs and was not given."""
    try:
        plan = options.read_schedule(source, run)
        _ = plan.curve
    except MissingFact as missing:
        # A config that gives its length in epochs can do with the whole run's steps instead.
        if missing.fact in ("steps", "steps_per_epoch") and log.total and not run.steps:
            plan = _plan(source, run._replace(steps=log.total), log)
            output.note(f"The run's length is the log's own: {log.total:,} steps.")
            return plan
        if missing.fact == "steps_per_epoch" and log.unit == "epoch" and not run.steps_per_epoch:
            return _plan(source, run._replace(steps_per_epoch=1), log)
        raise
    return plan


def _report(plan: Schedule, log: Log, column: str, verdict: Verdict) -> None:
    steps, text = verdict.steps, shorten(str(plan))
    if verdict.cause is None:
        output.say(f"PASS  The run followed {text}.", "bold green")
        span = f"{log.unit}s {steps[0]:,} to {steps[-1]:,}"
        output.say(f"Checked: {len(steps):,} entries of {shorten(column, 60)}, {span}.")
        return
    bad = int(np.searchsorted(steps, verdict.first_bad_step or 0))
    rates = verdict.logged[bad], verdict.planned[bad]
    digits = next((n for n in (4, 6) if len({output.number(r, n) for r in rates}) == 2), 8)
    logged, planned = (output.number(rate, digits) for rate in rates)
    output.say(f"FAIL  The run did not follow {text}.", "bold red")
    output.say(
        f"First bad {log.unit}: {steps[bad]:,}, where {shorten(column, 60)} is {logged} "
        f"and the plan has {planned}."
    )
    output.say(f"Likely cause: {verdict.cause.text}")
    output.say(f"Mend: {verdict.cause.mend}")


def _in_brief(events: list[LossEvent]) -> list[str]:
    counts: Counter[str] = Counter()
    notes = []
    for event in events:
        counts[event.kind] += 1
        if counts[event.kind] <= _EVENTS_SHOWN:
            notes.append(event.text)
    more = {kind: n - _EVENTS_SHOWN for kind, n in counts.items() if n > _EVENTS_SHOWN}
    return notes + [
        f"More {kind}s in the loss: {n:,}. --json lists them." for kind, n in more.items()
    ]


def draw(path: Path, plan: Schedule, log: Log, verdict: Verdict, events: list[LossEvent]) -> None:
    """The planned and the logged rate, above the losses."""
    losses = [series for series in (log.loss, log.val_loss) if series]
    figure, panels = figures.panels(1 + bool(losses), size=(8, 2.9))
    top, last, blue, orange, green, red = panels[0], int(verdict.steps[-1]), *figures.COLOURS[:4]
    if log.unit == "epoch":
        top.plot(verdict.steps, verdict.planned, label="planned", linewidth=1.8)
        top.set_ylabel("learning rate")
    else:
        figures.draw_rates(top, {"planned": plan}, max(last, min(plan.total or 0, 4 * last), 1))
    some = slice(None, None, len(verdict.steps) // _POINTS_DRAWN + 1)
    size = 4 if len(verdict.steps) < 100 else 2
    top.plot(verdict.steps[some], verdict.logged[some], "o", ms=size, color=orange, label="logged")
    top.set_ylim(0, 1.06 * max(top.dataLim.ymax, 1e-300))
    title = verdict.cause.text if verdict.cause else str(plan)
    top.set_title(figures.plain(title, 90), loc="left", fontsize="medium")
    if verdict.first_bad_step is not None:
        for axes in panels:
            label = f"first bad {log.unit}" if axes is top else None
            axes.axvline(verdict.first_bad_step, color=red, linestyle=":", label=label)
    for series, colour in zip(losses, (blue, green), strict=False):
        # The highest of each stretch, so that no spike is thinned away.
        starts = np.arange(0, len(series), len(series) // _POINTS_DRAWN + 1)
        highest = np.fmax.reduceat(series.values.clip(-1e30, 1e30), starts)
        label = figures.plain(series.name, 30)
        panels[1].plot(series.steps[starts], highest, color=colour, linewidth=1.2, label=label)
        panels[1].set_ylabel("loss")
    for kind, colour in {"spike": orange, "divergence": red, "bump": green}.items():
        if at := [event.step for event in events if event.kind == kind]:
            edge = panels[1].get_xaxis_transform()
            panels[1].plot(at, [0.97] * len(at), "v", color=colour, label=kind, transform=edge)
    for axes in panels:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    panels[-1].set_xlabel(log.unit)
    figures.save(figure, path)
