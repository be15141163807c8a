"""`lrplan optimize`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from lrplan.cli import laws, log_options, options, output
from lrplan.core import arguments
from lrplan.core.durations import RunFacts
from lrplan.families.annealed import cosine, wsd

if TYPE_CHECKING:
    from lrplan.forecast import Gain, Law


def optimize(
    steps: Annotated[
        int,
        typer.Option(parser=options.count, metavar="N", help="The new run's length, in updates."),
    ],
    logs: laws.Logs = None,
    peak: Annotated[
        float | None, typer.Option(metavar="RATE", help="By default, that of the best run.")
    ] = None,
    warmup: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH", help="Such as 2000 or 1%. By default, that of the best run."
        ),
    ] = None,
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
    """Find the schedule with the lowest forecast loss, from finished runs."""
    facts = RunFacts(steps, steps_per_epoch, tokens_per_step, samples_per_step)
    law = laws.obtain(
        logs or [], stored, save, schedules, run_warmup,
        facts, step_column=step_column, lr_column=lr_column, loss_column=loss_column,
    )  # fmt: skip
    length = None if warmup is None else facts.measure(arguments.length("warmup", warmup), "warmup")
    best = law.optimize(steps, peak, length)
    rise = best.to_dict().get("warmup", 0)
    baselines = {
        "cosine": cosine(best.peak, warmup=rise, end="10%"),
        "wsd": wsd(best.peak, warmup=rise),
    }
    gains = {name: law.gain(best, over=baseline) for name, baseline in baselines.items()}
    (final,) = law.rank([best])
    laws.note_reach(law, steps)
    if plot:
        bound = {str(baseline): baseline.bind(steps=steps) for baseline in baselines.values()}
        laws.draw(plot, law, {str(best): best, **bound})
    if json:
        over = {name: {"baseline": str(baselines[name]), **gains[name]._asdict()} for name in gains}
        result = {"schedule": str(best), "loss": final.loss, "low": final.low, "high": final.high}
        output.emit_json({**result, "gains": over, **laws.fit_as_data(law)})
        return
    form = f".{laws.digits(law)}f"
    print(best, flush=True)
    with redirect_stdout(sys.stderr):  # so that `> plan.txt` holds just the schedule
        interval = f"90% interval {final.low:{form}} to {final.high:{form}}"
        output.say(f"\nFinal loss {final.loss:{form}} ({interval}).\n")
        _show_gains(law, {"cosine to 10%": gains["cosine"], "WSD, 20% decay": gains["wsd"]})
        laws.show_fit(law)


def _show_gains(law: Law, gains: dict[str, Gain]) -> None:
    form = f".{laws.digits(law)}f"
    rows = (
        (
            name,
            f"{gain.loss:{form}}",
            f"{gain.low:{form}} to {gain.high:{form}}",
            _steps(gain.steps),
            f"{_steps(gain.steps_low)} to {_steps(gain.steps_high)}",
        )
        for name, gain in gains.items()
    )
    output.table(("gain over", "loss", "90% interval", "steps saved", "90% interval"), rows)
    for name, gain in gains.items():
        if gain.low <= 0:
            output.say(f"It cannot be told apart from {name}.")
    output.say()


def _steps(steps: int | None) -> str:
    """To two digits, which is as well as they are known."""
    return "unknown" if steps is None else f"{round(float(f'{steps:.2g}')):,}"
