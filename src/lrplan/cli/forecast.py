"""`lrplan forecast`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import typer

from lrplan.cli import laws, log_options, options, output
from lrplan.core.durations import RunFacts
from lrplan.core.errors import MissingFact, ScheduleError, shorten
from lrplan.core.schedule import Schedule

if TYPE_CHECKING:
    from lrplan.forecast import Law, Ranked


def forecast(
    logs: laws.Logs = None,
    candidates: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="SCHEDULE...",
            help="The schedules to forecast. Each one that is a file needs a --for of its own.",
        ),
    ] = None,
    steps: options.Steps = None,
    schedules: laws.Schedules = None,
    run_warmup: laws.RunWarmup = None,
    stored: laws.Stored = None,
    save: laws.Save = None,
    steps_per_epoch: options.StepsPerEpoch = None,
    tokens_per_step: options.TokensPerStep = None,
    samples_per_step: options.SamplesPerStep = None,
    step_column: log_options.StepColumn = None,
    lr_column: log_options.LrColumn = None,
    loss_column: log_options.LossColumn = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Forecast the loss of schedules from finished runs, and rank them."""
    facts = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    # An option takes one value, so the second text after a --for arrives among the logs.
    texts = [word for word in logs or [] if word.endswith(")") and not os.path.exists(word)]
    sources = [*(candidates or []), *texts]
    read = [_candidate(source, facts) for source in sources]
    if not read and not save:
        raise ScheduleError("name the schedules to forecast: --for 'wsd(3e-4, total=100k)'.")
    law = laws.obtain(
        [word for word in logs or [] if word not in texts], stored, save, schedules, run_warmup,
        facts, step_column=step_column, lr_column=lr_column, loss_column=loss_column,
    )  # fmt: skip
    curves = [laws.curve(law, schedule) for schedule in read]
    ranked = law.rank(read)
    ranks = {each.position: rank for rank, each in enumerate(ranked, 1)}
    ties = [sorted(ranks[position] for position in each.ties) for each in ranked]
    laws.note_reach(law, max((schedule.total or 0 for schedule in read), default=0))
    if plot and ranked:
        names = (f"{rank}. {sources[each.position]}" for rank, each in enumerate(ranked, 1))
        laws.draw(
            plot, law, {name: each.schedule for name, each in zip(names, ranked, strict=True)}
        )
    if json:
        results = [
            {
                "rank": ranks[each.position],
                "schedule": str(each.schedule),
                "loss": each.loss,
                "low": each.low,
                "high": each.high,
                "ties": tied,
                "curve": curves[each.position],
            }
            for each, tied in zip(ranked, ties, strict=True)
        ]
        output.emit_json({"candidates": results, **laws.fit_as_data(law)})
        return
    if ranked:
        _show_ranking(law, ranked, ties, sources)
    laws.show_fit(law)


def _candidate(source: str, facts: RunFacts) -> Schedule:
    schedule = options.read_schedule(source, facts)
    if schedule.curve.total is None:
        raise MissingFact("steps", f"{shorten(str(schedule))} has no end")
    return schedule


def _show_ranking(
    law: Law, ranked: list[Ranked], ties: list[list[int]], sources: list[str]
) -> None:
    form = f".{laws.digits(law)}f"
    rows = (
        (
            str(rank),
            shorten(sources[each.position]),
            f"{each.schedule.total:,}",
            f"{each.loss:{form}}",
            f"{each.low:{form}} to {each.high:{form}}",
        )
        for rank, each in enumerate(ranked, 1)
    )
    output.table(("", "schedule", "steps", "final loss", "90% interval"), rows, left=2)
    for rank, tied in enumerate(ties, 1):
        if later := [str(other) for other in tied if other > rank]:
            output.say(f"{rank} cannot be told apart from {' or '.join(later)}.")
    if len(ranked) > 1 and not ties[0]:
        output.say("1 is ahead of every other by more than the uncertainty of the difference.")
    output.say()
