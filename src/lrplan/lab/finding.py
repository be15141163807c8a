"""The range test: the rates to try, when to stop, and the peak to suggest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from rich.console import Console, ConsoleOptions
from rich.text import Text

from lrplan.core import arguments
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.phases import ramp
from lrplan.lab.runner import run_once
from lrplan.lab.tasks import TaskLike, resolve
from lrplan.report import figures
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOW, HIGH, STEPS = 1e-7, 100.0, 200
MIN_STEPS, MAX_STEPS = 30, 10_000

# These four were settled on the development pairs of benchmarks/experiments/pairs.py.
_SMOOTHING = 0.3  # in decades of the rate
_FOOT = 0.7  # the share of its fall that the loss has made at the foot of the slope
_PAST_THE_FOOT = 3.0
_BELOW_THE_CLIMB = 6.0

_BARS, _BAR_WIDTH = 16, 40

Floats = NDArray[np.float64]
Verdict = Literal["found", "never fell", "never diverged"]


@dataclass(frozen=True, eq=False, repr=False)
class RangeTest(Reportable):
    """What a sweep showed. `suggestion` is the peak to use, or None; `message` says why."""

    suggestion: float | None
    verdict: Verdict
    message: str
    diverged_at: float | None
    rates: Floats
    losses: Floats
    smoothed: Floats
    task: str = "model"

    def __str__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = plain_data(asdict(self))
        return data

    def headline(self) -> str:
        return self.message

    def blocks(self) -> list[Block]:
        title = f"{self.task}: {len(self.rates):,} steps at a rising rate"
        return [title, _LossBars(self), self.message]

    def loss_limits(self) -> tuple[float, float]:
        """The span of losses worth drawing: a blow-up would flatten the rest."""
        finite = self.smoothed[np.isfinite(self.smoothed)]
        if not len(finite):
            return 0.0, 1.0
        start, lowest = float(finite[0]), float(finite.min())
        span = max(start - lowest, 0.2 * abs(start)) or 1.0
        return lowest - 0.15 * span, start + 0.6 * span

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Loss against rate, as a Matplotlib figure. It is saved if `path` is given."""
        figure, (axes,) = figures.panels()
        bottom, top = self.loss_limits()
        for losses, colour, label in (
            (self.losses, "0.75", "each step"),
            (self.smoothed, figures.COLOURS[0], "smoothed"),
        ):
            shown = np.fmin(losses, 2 * top - bottom)
            axes.semilogx(self.rates, shown, color=colour, label=label)
        for rate, colour, label in (
            (self.suggestion, figures.COLOURS[2], "suggested peak"),
            (self.diverged_at, figures.COLOURS[3], "diverges"),
        ):
            if rate is not None:
                axes.axvline(rate, color=colour, linestyle="--", label=f"{label}: {_short(rate)}")
        axes.set(xlabel="learning rate", ylabel="training loss", ylim=(bottom, top))
        if self.suggestion is None:
            axes.set_title(f"No suggestion: the loss {self.verdict}")
        axes.legend(loc="lower left")
        if path is not None:
            figures.save(figure, path)
        return figure


@dataclass(frozen=True)
class _LossBars:
    """The smoothed loss as a bar for each of some rates, for Rich to print."""

    test: RangeTest

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Iterator[Text]:
        bottom, top = self.test.loss_limits()
        mark = "#" if options.ascii_only else "█"
        yield Text(f"{'rate':>9} {'loss':>10}", "bold")
        steps = np.unique(np.linspace(0, len(self.test.rates) - 1, _BARS).round().astype(int))
        for rate, loss in zip(self.test.rates[steps], self.test.smoothed[steps], strict=True):
            share = min((loss - bottom) / (top - bottom), 1)
            yield Text(f"{_short(rate):>9} {loss:>#10.4g}  {mark * round(_BAR_WIDTH * share)}")


def find(
    task: TaskLike = "quadratic",
    *,
    low: float = LOW,
    high: float = HIGH,
    steps: int = STEPS,
    seed: int = 0,
) -> RangeTest:
    """Train a task at a rising rate, and suggest a peak. The task must give each step's loss.

    >>> find("quadratic").verdict
    'found'
    """
    task = resolve(task)
    (schedule,) = task.bind([rising_rates(low, high, steps)], None)
    rates, losses = schedule.values(), run_once(task, schedule, seed).losses
    if not len(losses):
        raise ScheduleError(
            "the task gave no training losses. It must return the loss of each step, as a list or "
            'as {"loss": ..., "losses": [...]}. If it stopped with an overflow, lower `high=`.'
        )
    gave_up = len(losses) < len(rates) and stopping_step(rates, losses) is not None
    if len(losses) != len(rates) and not gave_up:
        raise ScheduleError(
            f"the task gave {len(losses):,} losses for a sweep of {len(rates):,} steps. It must "
            "train for schedule.total steps and give one loss for each. If its length is fixed, "
            "give that as `steps=`."
        )
    return replace(judge(rates, losses), task=task.name)


def rising_rates(low: float = LOW, high: float = HIGH, steps: int = STEPS) -> Schedule:
    """Rates that rise from `low` towards `high` by the same factor at each step."""
    low, high = arguments.positive("low", low), arguments.positive("high", high)
    steps = arguments.count("steps", steps)
    if high < 10 * low:
        raise ScheduleError(f"high ({high:g}) must be at least 10 times low ({low:g}).")
    if not MIN_STEPS <= steps <= MAX_STEPS:
        raise ScheduleError(
            f"a range test takes {MIN_STEPS} to {MAX_STEPS:,} steps, but steps is {steps:,}."
        )
    return ramp(low, high, over=steps, shape="geometric")


def stopping_step(rates: Floats, losses: Sequence[float] | Floats) -> int | None:
    """The first step at which the losses so far show divergence, if there is one.

    `rates` is the whole sweep. The answer never depends on later losses, so a loop that stops
    here and one that runs on get the same result.
    """
    seen, opening, width = np.asarray(losses, dtype=float), _opening(rates), _window(rates)
    wild = np.flatnonzero(~(np.abs(seen) < 1e100))
    stops = wild[:1].tolist()
    seen = seen[: min(stops, default=None)]
    if len(seen) > opening:
        start, noise = _baseline(seen[:opening])
        margin = max(0.25 * abs(start), 3 * noise)
        recent = np.median(sliding_window_view(seen[opening + 1 - width :], width), axis=1)
        # One huge loss ends the test too, before NaN weights can crash the user's own code.
        over = (recent > start + margin) | (seen[opening:] > start + 400 * margin)
        stops += (opening + np.flatnonzero(over)[:1]).tolist()
    return min(stops, default=None)


def judge(rates: Floats, losses: Sequence[float] | Floats) -> RangeTest:
    """Read a sweep, in which `losses[t]` is the training loss of the update at `rates[t]`.

    The suggestion is 3 times the rate at which the loss has made 70% of its fall, but at most a
    sixth of the rate at which it has climbed halfway back.
    """
    stop, opening, width = stopping_step(rates, losses), _opening(rates), _window(rates)
    seen = np.array(losses[: None if stop is None else stop + 1], dtype=float)
    rates, usable = rates[: len(seen)], np.where(np.abs(seen) < 1e100, seen, np.inf)
    smoothed = _smooth(usable, width)

    def result(verdict: Verdict, message: str, peak: float | None = None) -> RangeTest:
        diverged_at = None if stop is None else float(rates[stop])
        return RangeTest(peak, verdict, message, diverged_at, rates, seen, smoothed)

    if stop == 0:
        return result(
            "never fell",
            "No suggestion: the loss was not finite before any update. "
            "Check the data and the loss function.",
        )
    start, noise = _baseline(usable[:stop][:opening])
    bottom = int(smoothed.argmin())
    fall = start - smoothed[bottom]
    chance = max(7 * noise / width**0.5, 1e-4 * abs(start))  # what noise alone can look like
    if not fall > chance:
        tried = f"from {_short(rates[0])} to {_short(rates[-1])}"
        return result(
            "never fell",
            f"No suggestion: the loss never fell by more than its noise, at rates {tried}. "
            + _advice_for_no_fall(stop, opening),
        )
    climbed = np.flatnonzero(smoothed[bottom:] >= smoothed[bottom] + max(fall / 2, chance))
    if len(climbed):
        stop = bottom + int(climbed[0])
    if stop is None:
        return result(
            "never diverged",
            f"No suggestion: the loss fell but never diverged, at rates up to {_short(rates[-1])}. "
            "Raise the last rate (`high=`, or --high).",
        )
    foot = rates[np.argmax(smoothed <= start - _FOOT * fall)]
    peak = float(_short(min(_PAST_THE_FOOT * foot, rates[stop] / _BELOW_THE_CLIMB)))
    return result(
        "found",
        f"Suggested peak: {_short(peak)}. The loss is lowest near {_short(rates[bottom])} "
        f"and diverges near {_short(rates[stop])}.",
        peak,
    )


def _advice_for_no_fall(stop: int | None, opening: int) -> str:
    if stop is None:
        return (
            "Check that gradients reach the weights, or raise the last rate (`high=`, or --high)."
        )
    if stop < 2 * opening:
        return "It diverged almost at once, so lower the first rate (`low=`, or --low)."
    return "The model may be trained already. If not, try more steps or larger batches."


def _opening(rates: Floats) -> int:
    """How many of the first steps show the loss and its noise before learning begins."""
    return max(len(rates) // 6, 10)


def _window(rates: Floats) -> int:
    steps_a_decade = (len(rates) - 1) / np.log10(rates[-1] / rates[0])
    half = min(round(_SMOOTHING * steps_a_decade / 2), len(rates) // 20)
    return 2 * max(int(half), 2) + 1


def _baseline(losses: Floats) -> tuple[float, float]:
    """The level, and the noise of one step. Differences keep a trend out of the noise."""
    noise = np.diff(losses).std() / 2**0.5 if len(losses) > 1 else 0.0
    return float(np.median(losses)), float(noise)


def _smooth(losses: Floats, width: int) -> Floats:
    """A centred, trimmed mean: it neither lags nor lets a blow-up leak into earlier steps."""
    padded = np.pad(losses, width // 2, mode="reflect")
    ordered = np.sort(sliding_window_view(padded, width), axis=1)
    smoothed: Floats = ordered[:, width // 4 : width - width // 4].mean(axis=1)
    return smoothed


def _short(rate: float) -> str:
    return number(rate, 2)
