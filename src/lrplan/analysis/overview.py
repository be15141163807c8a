"""`show`: schedules side by side, with their phases, their sums and their mistakes."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from lrplan.analysis import theory as theories
from lrplan.analysis.mistakes import Remark, remarks
from lrplan.core import arguments
from lrplan.core.arguments import Length
from lrplan.core.differences import Difference, difference
from lrplan.core.durations import BindOptions
from lrplan.core.engine.curve import Phase
from lrplan.core.errors import ScheduleError, shorten
from lrplan.core.evaluation import MAX_VALUES
from lrplan.core.preview import Preview, fact_behind_length, preview
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.report import figures
from lrplan.report.charts import ChartKey, RateChart, letter
from lrplan.report.result import Block, Reportable, plain_data
from lrplan.report.text import Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from typing_extensions import Unpack

_MOST_PHASES = 20
_CSV_BLOCK = 65_536


def show(
    *schedules: Part,
    at: Iterable[Length] | None = None,
    theory: bool = False,
    smoothness: float | None = None,
    noise: float | None = None,
    gap: float | None = None,
    **facts: Unpack[BindOptions],
) -> Overview:
    """What `lrplan show` prints: each schedule's curve, phases and mistakes, and how they differ.

    Args:
        at: Give just the rates at these steps. Units such as "50%" work too.
        theory: Also say whether the Robbins-Monro conditions hold.
        smoothness, noise, gap: Those of `gradient_bound`. With all three, that bound is given.
        facts: For `bind`, such as `steps=`.

    >>> show("wsd(3e-4, warmup=40%, total=1000)")
    <Overview: wsd(3e-4, warmup=40%, total=1000), with 1 remark>
    """
    if not schedules:
        raise ScheduleError("show needs at least one schedule.")
    bound = [as_schedule(schedule).bind(**facts) for schedule in schedules]
    for schedule in filter(fact_behind_length, bound):
        _ = schedule.curve  # names the one fact that stands between it and a full report
    guarantees = None
    if (smoothness, noise, gap) != (None, None, None):
        if smoothness is None or noise is None or gap is None:
            raise ScheduleError("the bound needs all of `smoothness=`, `noise=` and `gap=`.")
        guarantees = [_guarantee(schedule, smoothness, noise, gap) for schedule in bound]
    chosen = None if at is None else _in_steps(at, bound)
    return Overview(bound, preview(bound), chosen, theory, guarantees)


def _in_steps(at: Iterable[Length], schedules: Sequence[Schedule]) -> list[int]:
    for schedule in schedules:
        _ = schedule.curve  # names a missing fact: a rate at a given step has no stand-in
    first = schedules[0]
    run = first.run._replace(steps=first.run.steps or first.total)
    return [run.measure(arguments.length("`at=`", length), "at") for length in at]


class Guarantee(NamedTuple):
    """What theory promises on a smooth, noisy loss."""

    bound: float | None
    """On the mean squared gradient. None if the peak is too high for the bound to hold."""
    expected_loss: float | None
    """At the end, on a quadratic. None if the run is too long to work through."""
    noise_floor: float


def _guarantee(schedule: Schedule, smoothness: float, noise: float, gap: float) -> Guarantee:
    smoothness = arguments.positive("`smoothness=`", smoothness)
    start = math.sqrt(2 * arguments.rate("`gap=`", gap) / smoothness)
    bowl = theories.Quadratic(smoothness, start, arguments.rate("`noise=`", noise))
    bound = loss = None
    if theories.run_length(schedule) <= theories.MAX_WORK:
        _, losses = bowl.expected_loss(schedule)
        loss = float(losses[-1])
    if schedule.peak * smoothness <= 1:
        bound = theories.gradient_bound(schedule, smoothness=smoothness, noise=noise, gap=gap)
    return Guarantee(bound, loss, bowl.noise_floor(schedule.peak))


@dataclass(frozen=True, repr=False)
class Overview(Reportable):
    """What `show` gives."""

    schedules: Sequence[Schedule]
    shown: Preview
    at: Sequence[int] | None
    theory: bool
    guarantees: Sequence[Guarantee] | None

    @cached_property
    def remarks(self) -> list[list[Remark]]:
        """For each schedule, what looks wrong with it. That depends on the run's length."""
        return [remarks(s) if s.is_complete else [] for s in self.schedules]

    @cached_property
    def differences(self) -> list[Difference | None]:
        """How each later schedule differs from the first."""
        first, *others = self.shown.schedules
        return [difference(first, other, self.shown.stop) for other in others]

    def to_dict(self) -> dict[str, Any]:
        differences = [found and self._placed(found, "first", "step") for found in self.differences]
        data = {
            "schedules": [self._data(index) for index in range(len(self.schedules))],
            "differences": differences,
            "axis": self.shown.axis,
            "caveat": self.shown.caveat or None,
        }
        return dict(plain_data(data))

    def _data(self, index: int) -> dict[str, Any]:
        schedule, drawn = self.schedules[index], self.shown.schedules[index]
        phases = [self._placed(phase, "start", "stop") for phase in drawn.phases]
        data: dict[str, Any] = {
            "text": str(schedule),
            "total": schedule.total,
            "peak": drawn.peak,
            "phases": phases,
            "sums": _sums(schedule),
            "robbins_monro": None if drawn.curve.tail is None else theories.robbins_monro(drawn),
            "remarks": self.remarks[index],
        }
        if self.at is not None:
            data["at"] = [{"step": step, "rate": schedule(step)} for step in self.at]
        if self.guarantees:
            data["theory"] = self.guarantees[index]
        return data

    def _placed(self, record: Difference | Phase, *steps: str) -> dict[str, Any]:
        """The record as a dict, with the fields that are `steps` moved onto the picture's axis."""
        data = record._asdict()
        for name in steps:
            if data[name] is not None:
                data[name] = self.shown.position(data[name])
        return data

    def plot(self) -> Figure:
        return figures.overlay(self.shown, [str(schedule) for schedule in self.schedules])

    def headline(self) -> str:
        count, found = len(self.schedules), sum(map(len, self.remarks))
        what = shorten(str(self.schedules[0]), 100) if count == 1 else f"{count} schedules"
        return f"{what}, with {found or 'no'} remark{'' if found == 1 else 's'}"

    def blocks(self) -> list[Block]:
        count, shown = len(self.schedules), self.shown
        if self.at is not None:
            names = ["rate"] if count == 1 else [letter(index) for index in range(count)]
            rows = [[f"{t}", *(number(s(t), 10) for s in self.schedules)] for t in self.at]
            return [Table(["step", *names], rows, left=0)]
        blocks: list[Block] = [RateChart(shown.schedules, shown.stop, shown.label(shown.stop))]
        if shown.caveat:
            blocks.append(f"The picture depends on facts that are not given. It is {shown.caveat}.")
        for index, schedule in enumerate(self.schedules):
            blocks += ["", ChartKey(index, count, str(schedule))]
            blocks += _phase_table(shown.schedules[index], shown)
            blocks += self._findings(index)
        for index, found in enumerate(self.differences, 1):
            blocks += ["", *self._difference_in_words(index, found)]
        return blocks

    def _findings(self, index: int) -> Iterator[str]:
        schedule = self.schedules[index]
        if sums := _sums(schedule):
            yield from _sums_in_words(sums, schedule.peak)
        if self.theory:
            yield _robbins_monro_in_words(self.shown.schedules[index])
        if self.guarantees:
            yield from _guarantee_in_words(self.guarantees[index])
        yield from (f"! {remark.text}" for remark in self.remarks[index])

    def _difference_in_words(self, index: int, found: Difference | None) -> list[str]:
        shown, pair = self.shown, f"A and {letter(index)}"
        if found is None:
            return [f"{pair} are the same up to {shown.label(shown.stop)}."]
        gap = abs(found.a - found.b)
        share = gap / max(shown.schedules[0].peak, shown.schedules[index].peak)
        return [
            f"{pair} differ most at {shown.label(found.step)}: "
            f"{number(found.a)} against {number(found.b)}.",
            f"That is a gap of {number(gap)}, or {number(100 * share, 3)}% of the peak. "
            f"They first differ at {shown.label(found.first)}.",
        ]

    def write_csv(self, file: IO[str]) -> None:
        """Every step's rate, exactly; or with `at`, those steps' rates."""
        schedules = self.schedules
        steps = range(max(map(theories.run_length, schedules))) if self.at is None else self.at
        if len(steps) > MAX_VALUES:
            raise ScheduleError(
                f"{len(steps):,} rows are over the limit of {MAX_VALUES:,}. Choose some with `at=`."
            )
        # Headers are text forms, which start with a letter, a digit or "(": never a formula.
        names = ["lr"] if len(schedules) == 1 else [shorten(str(s)) for s in schedules]
        csv.writer(file, lineterminator="\n").writerow(["step", *names])
        for low in range(0, len(steps), _CSV_BLOCK):
            block = list(steps[low : low + _CSV_BLOCK])
            columns = [map(str, block), *(map(repr, s(block).tolist()) for s in schedules)]
            rows = map(",".join, zip(*columns, strict=True))
            file.write("\n".join(rows) + "\n")


def _sums(schedule: Schedule) -> theories.Sums | None:
    has_length = schedule.is_complete and (schedule.run.steps or schedule.total)
    return theories.sums(schedule) if has_length else None


def _phase_table(schedule: Schedule, shown: Preview) -> Iterator[Block]:
    in_steps, phases = shown.axis == "step", schedule.phases

    def place(step: int) -> str:
        return f"{step:,}" if in_steps else shown.label(step).removesuffix(" of the run")

    def rate(value: float) -> str:
        is_stand_in_step = not in_steps and value < 1e-4 * schedule.peak
        return "0" if is_stand_in_step else number(value)

    rows = []
    for name, start, stop, first, last in phases[:_MOST_PHASES]:
        if stop is None or last is None:
            rows.append([name, place(start), "for ever", rate(first), ""])
        else:
            end = stop - 1 if in_steps else stop
            rows.append([name, place(start), place(end), rate(first), rate(last)])
    places = ["from step", "to step"] if in_steps else ["from", "to"]
    yield Table(["phase", *places, "first rate", "last rate"], rows)
    if len(phases) > _MOST_PHASES:
        yield f"... and {len(phases) - _MOST_PHASES:,} more phases."


def _sums_in_words(sums: theories.Sums, peak: float) -> Iterator[str]:
    def written(value: float) -> str:
        return number(value) if sums.exact else f"about {number(value, 3)}"

    if peak:
        at_peak = float(f"{sums.rates / peak:.4g}")
        yield f"The rates add up to {written(sums.rates)}, like {at_peak:,.0f} steps at the peak."
        yield f"Their squares, which scale the noise taken in, add up to {written(sums.squares)}."


def _robbins_monro_in_words(schedule: Schedule) -> str:
    sum_is_infinite, squares_are_finite = theories.robbins_monro(schedule)
    if not sum_is_infinite:
        verdict = "the rates have a finite sum, so SGD can stop short of a minimum"
    elif not squares_are_finite:
        verdict = "the squares have no finite sum, so the noise never dies out"
    else:
        verdict = "SGD converges: the rates have no finite sum, and their squares do"
    return f"Robbins-Monro: if it ran for ever, {verdict}."


def _guarantee_in_words(guarantee: Guarantee) -> Iterator[str]:
    bound, loss, floor = guarantee
    if bound is None:
        yield "No bound on the gradient: the peak is above 1/L."
    else:
        yield f"Mean squared gradient at most {number(bound)}."
    ending = "too long to work out" if loss is None else number(loss)
    yield f"Noisy quadratic: expected final loss {ending}; floor at the peak {number(floor)}."
