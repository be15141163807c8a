"""`fit_sweep`, and the fitted sweep that gives advice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from math import exp, log
from typing import TYPE_CHECKING, Any

import numpy as np

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.forecast.sweep import bowl_plot, caveats, priors
from lrplan.forecast.sweep.advice import Advice, NextRuns
from lrplan.forecast.sweep.best_settings import BestSettings
from lrplan.forecast.sweep.cliff import Cliff
from lrplan.forecast.sweep.estimation import estimate
from lrplan.forecast.sweep.exploration import choose_runs
from lrplan.forecast.sweep.intake import read_trials
from lrplan.forecast.sweep.planning import plan, practical_batch, schedule_for, two_digits
from lrplan.forecast.sweep.refusals import TooLittleEvidence, refuse_to_guess
from lrplan.forecast.sweep.run_table import RunTable, Source
from lrplan.forecast.sweep.surface import Point, Surface
from lrplan.forecast.sweep.target import Amount, BigRun, read_target
from lrplan.forecast.sweep.trials import Trials, group, varies
from lrplan.report.result import Block, Reportable
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_NEXT = 200


def fit_sweep(
    table: Source,
    *,
    seq_len: int | None = None,
    where: Mapping[str, object] | None = None,
    tuned: bool = False,
    params_column: str | None = None,
    tokens_column: str | None = None,
    samples_column: str | None = None,
    steps_column: str | None = None,
    batch_tokens_column: str | None = None,
    batch_size_column: str | None = None,
    peak_column: str | None = None,
    loss_column: str | None = None,
) -> Sweep:
    """Fit a table of finished runs: a CSV file, a data frame, a dict of columns or a list of dicts.

    Its columns are params, tokens, batch_tokens, peak and loss, under these or other usual names.
    Steps, or samples and a batch size, do in place of tokens; `seq_len` is the tokens in a sample.
    `where` keeps the rows with given values. `tuned` says that each run's settings were already
    tuned, which a table of one run implies.

    >>> run = {"params": "124M", "tokens": "10B", "batch_tokens": 2**19, "lr": 2e-3, "loss": 3.1}
    >>> advice = fit_sweep([run]).advise(params="1B", tokens="20B")
    >>> advice.peak_low < advice.peak < 2e-3
    True
    """
    columns = {
        "params": params_column,
        "tokens": tokens_column,
        "samples": samples_column,
        "steps": steps_column,
        "batch_tokens": batch_tokens_column,
        "batch_size": batch_size_column,
        "peak": peak_column,
        "loss": loss_column,
    }
    named = {role: name for role, name in columns.items() if name}
    seq_len = None if seq_len is None else arguments.count("seq_len", seq_len)
    trials, notes = read_trials(RunTable(table, named, where or {}), seq_len)
    is_one_run = not any(map(varies, trials.logs))  # perhaps with several seeds
    return Sweep(trials, tuned=tuned or is_one_run, notes=notes)


class Sweep(Reportable):
    """A fitted sweep. It can `advise` a run, and `suggest` the small runs to make next."""

    def __init__(
        self,
        trials: Trials,
        prior: Surface = priors.PUBLIC,
        tuned: bool = False,
        notes: Sequence[str] = (),
    ) -> None:
        self._trials, self._tuned = trials, tuned
        self._estimate = estimate(trials, prior, tuned)
        runs = self._estimate.centred(trials.logs)
        self._cliff = Cliff(runs, trials.diverged) if trials.diverged.any() else None
        self.notes = (*notes, *caveats.edges(trials))

    def advise(
        self,
        params: Amount,
        tokens: Amount | None = None,
        batch_tokens: Amount | None = None,
        *,
        samples: Amount | None = None,
        steps: Amount | None = None,
        batch_size: Amount | None = None,
        schedule: Schedule | str | None = None,
    ) -> Advice:
        """The peak and batch for a run. Its length is one of `tokens`, `samples` and `steps`.

        `batch_tokens` or `batch_size` fixes the batch. `schedule` is the shape that the sweep's
        runs had, at any peak; by default, cosine to 10%.
        Raises `ScheduleError` where advice would be a guess.
        """
        length = {"tokens": tokens, "samples": samples, "steps": steps}
        batch = {"batch_tokens": batch_tokens, "batch_size": batch_size}
        return self._advise(read_target(self._trials, params, **length, **batch), schedule)

    def suggest(
        self,
        count: int,
        params: Amount,
        tokens: Amount | None = None,
        batch_tokens: Amount | None = None,
        *,
        samples: Amount | None = None,
        steps: Amount | None = None,
        batch_size: Amount | None = None,
        schedule: Schedule | str | None = None,
    ) -> NextRuns:
        """The `count` runs that would improve the same call of `advise` most for their compute."""
        if arguments.count("count", count) > MOST_NEXT:
            raise ScheduleError(f"ask for at most {MOST_NEXT} runs at a time, not {count}.")
        length = {"tokens": tokens, "samples": samples, "steps": steps}
        batch = {"batch_tokens": batch_tokens, "batch_size": batch_size}
        target = read_target(self._trials, params, **length, **batch)
        at = self._centred(target)
        chosen = choose_runs(self._trials, self._estimate, self._cliff, at, int(count))
        try:
            advice = self._advise(target, schedule, planned=chosen)
        except TooLittleEvidence:
            advice = None
        settings = np.exp(np.column_stack(chosen) + self._estimate.origin)
        runs = tuple(plan(self._trials, *row) for row in settings.tolist())
        share = np.exp(chosen.size + chosen.length - at.size - at.length).sum()
        draw = partial(bowl_plot.draw, self._trials, self._estimate, planned=chosen)
        return NextRuns(runs, float(share), advice, advice.plot if advice else draw)

    def to_dict(self) -> dict[str, Any]:
        """`powers` say how the best peak and batch move together, and the peak with the batch."""
        surface = self._estimate.surface
        names = ["peak_by_size", "peak_by_length", "batch_by_size", "batch_by_length"]
        return {
            "runs": len(self._trials.loss),
            "diverged": int(self._trials.diverged.sum()),
            "unit": self._trials.unit,
            "powers": {name: float(getattr(surface, name)) for name in [*names, "peak_by_batch"]},
            "notes": list(self.notes),
        }

    def plot(self) -> Figure:
        return bowl_plot.draw(self._trials, self._estimate)

    def headline(self) -> str:
        runs, diverged = len(self._trials.loss), self._trials.diverged.sum()
        if runs == 1:
            return "one run, taken to be tuned"
        sizes = group(self._trials.logs.size).max() + 1
        of_sizes = "one size" if sizes == 1 else f"{sizes} sizes"
        return f"{runs:,} runs of {of_sizes}" + (f" ({diverged} diverged)" if diverged else "")

    def blocks(self) -> Sequence[Block]:
        powers = self.to_dict()["powers"]
        rows = [(name.replace("_", " "), f"{power:+.2f}") for name, power in powers.items()]
        return [f"Fitted to {self.headline()}.", "", Table(("", "power"), rows), *self.notes]

    def _advise(
        self, target: BigRun, shape: Schedule | str | None, planned: Point | None = None
    ) -> Advice:
        trials, origin = self._trials, self._estimate.origin
        at = self._centred(target)
        optimum = BestSettings(self._estimate, self._cliff, at.size, at.length)
        refuse_to_guess(trials, self._tuned, optimum, target, at.batch)

        batch = target.batch or practical_batch(exp(origin.batch + optimum.batch()), trials)
        batch = batch_low = batch_high = min(batch, target.length)
        log_batch = log(batch) - origin.batch
        if target.batch is None:
            ends = np.exp(origin.batch + np.array(optimum.batch_range(log_batch)))
            batch_low, batch_high = (practical_batch(end, trials) for end in ends)
        log_peak = optimum.peak(log_batch)
        peaks = [log_peak, *optimum.peak_range(log_batch, fixed=target.batch is not None)]
        peak, peak_low, peak_high = (two_digits(exp(origin.peak + value)) for value in peaks)
        loss, loss_interval = optimum.loss(log_batch, log_peak)

        notes = [*self.notes, *caveats.untested(trials, target)]
        if optimum.held_by_cliff(log_batch):
            cliff = number(exp(origin.peak + optimum.cliff_at(log_batch, 0.5)), 2)
            notes.append(f"The peak is held under a cliff: runs may diverge from about {cliff}.")
        run, low, high = (
            plan(trials, target.params, target.length, size, peak)
            for size in (batch, batch_low, batch_high)
        )
        marked = bowl_plot.Marked(
            at._replace(batch=log_batch, peak=log_peak),
            (peak_low, peak_high),
            None if target.batch else (batch_low, batch_high),
        )
        return Advice(
            **run._asdict(),
            peak_low=peak_low,
            peak_high=peak_high,
            batch_tokens_low=low.batch_tokens,
            batch_tokens_high=high.batch_tokens,
            batch_size_low=low.batch_size,
            batch_size_high=high.batch_size,
            loss=exp(loss),
            loss_low=exp(loss_interval.low),
            loss_high=exp(loss_interval.high),
            schedule=schedule_for(run, shape),
            notes=tuple(notes),
            _title=f"For {target.describe(trials.unit)}, from {self.headline()}:",
            _draw=partial(bowl_plot.draw, trials, self._estimate, marked, planned),
        )

    def _centred(self, target: BigRun) -> Point:
        origin = self._estimate.origin
        batch = None if target.batch is None else log(target.batch) - origin.batch
        return Point(
            log(target.params) - origin.size, log(target.length) - origin.length, batch, None
        )
