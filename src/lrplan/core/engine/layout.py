"""Plans: phases whose lengths are not yet steps, and how a chain resolves them into a curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lrplan.core.durations import MAX_STEPS, WHOLE_RUN, Length, Level, RunFacts, is_share, share_of
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.pieces import Flat, Ramp
from lrplan.core.engine.shapes import ShapeLike
from lrplan.core.errors import Incomplete, MissingFact, ScheduleError


class Context(NamedTuple):
    """What a plan is resolved against."""

    run: RunFacts
    available: int | None = None  # the steps that a plan of open length should fill
    elapsed: int = 0  # the steps before it in its chain
    before: float | None = None  # the rate that the phase before it reached
    peak: float | None = None  # what a level such as "10%" is a share of

    def steps_for(self, name: str) -> int:
        if self.available is None:
            raise MissingFact("steps", f"the {name} needs the length of the run")
        return self.available

    def level(self, level: Level, name: str) -> float:
        if not isinstance(level, str):
            return level
        if self.peak is None:
            raise Incomplete(f"{name}={level} is a share of the peak, but no rate is given.")
        return share_of(self.peak, level)

    def previous_rate(self, name: str) -> float:
        if self.before is None:
            raise Incomplete(f"{name} has no phase before it to start from. Give it a rate.")
        return self.before


class Plan:
    """A recipe for a curve. A subclass defines `_resolve`, and `_length` if it has its own."""

    name: str
    peak: float | None = None
    """The highest rate. None if that is known only from the curve."""
    fixed: Curve | None = None
    """The curve of a plan that needs nothing from its context, so that it is resolved only once."""

    def length(self, run: RunFacts) -> int | None:
        """None if the length is open: the plan then fills the steps that are available."""
        return self.fixed.total if self.fixed else self._length(run)

    def resolve(self, context: Context) -> Curve:
        return self.fixed or self._resolve(context)

    def resolve_operand(self, context: Context) -> Curve:
        """Resolve where a length of its own need not fit the steps that are available."""
        is_open = self.length(context.run) is None
        return self.resolve(context if is_open else context._replace(available=None))

    def resolve_trunk(self, context: Context) -> Curve:
        """Resolve as planned for the whole run, in order to be cut short."""
        return self.resolve_operand(context._replace(available=context.run.steps))

    def _length(self, run: RunFacts) -> int | None:
        return None

    def _resolve(self, context: Context) -> Curve:
        raise NotImplementedError


class CustomPlan(Plan):
    """A plan given by functions, for a family with a formula of its own."""

    def __init__(
        self,
        name: str,
        resolve: Callable[[Context], Curve],
        peak: float | None = None,
        length: Callable[[RunFacts], int] | None = None,
    ) -> None:
        self.name, self.peak = name, peak
        self._make, self._measure = resolve, length

    def _length(self, run: RunFacts) -> int | None:
        return self._measure(run) if self._measure else None

    def _resolve(self, context: Context) -> Curve:
        return self._make(context)


class RampPlan(Plan):
    def __init__(
        self, start: Level | None, to: Level, over: Length | None, shape: ShapeLike, name: str
    ) -> None:
        self.start, self.to, self.over, self.shape, self.name = start, to, over, shape, name
        self.peak = _peak_of(start, to)

    def _length(self, run: RunFacts) -> int | None:
        argument = "over" if self.name == "ramp" else self.name
        return None if self.over is None else run.measure(self.over, argument)

    def _resolve(self, context: Context) -> Curve:
        if highest := _highest(self.start, self.to):
            context = context._replace(peak=max(highest, context.peak or 0.0))
        if self.start is None:
            first = context.previous_rate(self.name)
        else:
            first = context.level(self.start, "start")
        length = self._length(context.run)
        if length is None:
            length = context.steps_for(self.name)
        return ramp_curve(first, context.level(self.to, "to"), length, self.shape, self.name)


class HoldPlan(Plan):
    def __init__(self, value: Level | None, over: Length | None = None, name: str = "hold") -> None:
        self.value, self.over, self.name = value, over, name
        self.peak = _peak_of(value)

    def _length(self, run: RunFacts) -> int | None:
        return None if self.over is None else run.measure(self.over, "over")

    def _resolve(self, context: Context) -> Curve:
        if self.value is None:
            rate = context.previous_rate(self.name)
        else:
            rate = context.level(self.value, "value")
        endless = Curve.of(Flat(rate), self.name)
        length = self._length(context.run)
        return endless if length is None else endless.until(length)


class WarmupPlan(Plan):
    name = "warmup"

    def __init__(self, peak: float, over: Length, start: Level | None, shape: ShapeLike) -> None:
        self.peak = self.top = peak
        self.over, self.start = over, start
        self.shape = shape if over else "linear"
        warmup_curve(peak, 0, start, self.shape)  # refuses bad levels now, not when it is bound

    def _length(self, run: RunFacts) -> int:
        return run.measure(self.over, "warmup")

    def _resolve(self, context: Context) -> Curve:
        return warmup_curve(self.top, self._length(context.run), self.start, self.shape)


class Chain(Plan):
    """One part after another. The one part without a length takes the steps that are left."""

    def __init__(self, parts: Sequence[Plan], total: Length = WHOLE_RUN, name: str = "chain"):
        self.parts, self.total, self.name = parts, total, name
        peaks = [part.peak for part in parts]
        self._highest_known = _highest(*peaks)
        self.peak = None if None in peaks else self._highest_known

    def run_of_parts(self, run: RunFacts, total: int | None) -> RunFacts:
        """Shares are of the chain's own total, unless that is a share of the run itself."""
        return run if is_share(self.total) else run._replace(steps=total)

    def _own_total(self, run: RunFacts) -> int | None:
        return None if self.total == WHOLE_RUN else run.measure_positive(self.total, "total")

    def _length(self, run: RunFacts) -> int | None:
        if total := self._own_total(run):
            return total
        lengths = [part.length(run) for part in self.parts]
        return None if None in lengths else sum(filter(None, lengths))

    def _resolve(self, context: Context) -> Curve:
        total = self._own_total(context.run)
        run = self.run_of_parts(context.run, total)
        lengths = [part.length(run) for part in self.parts]
        spare = _spare_steps(self.parts, lengths, total or context.available)
        peak = max(self._highest_known, context.peak or 0.0) or None
        curves: list[Curve] = []
        before, elapsed = context.before, 0
        for part, length in zip(self.parts, lengths, strict=True):
            inner = Context(run, spare if length is None else length, elapsed, before, peak)
            if len(curves) + 1 == len(self.parts):
                curves.append(_resolve_last(part, inner))
                break
            steps = inner.steps_for(part.name)
            curve = part.resolve(inner).until(steps)
            before = curve.reach(steps)
            elapsed += steps
            if part.peak is None:
                peak = max(peak or 0.0, curve.highest())
            curves.append(curve)
        whole = Curve.joined(curves)
        return whole.until(total) if total else whole


def _resolve_last(part: Plan, context: Context) -> Curve:
    """An endless last part stays so, for a shift or a cooldown to read past the run."""
    curve = part.resolve(context)
    if curve.total is None or context.available is None:
        return curve
    return curve.until(context.available)


def _spare_steps(
    parts: Sequence[Plan], lengths: Sequence[int | None], total: int | None
) -> int | None:
    """The steps left for the open part, once the others are known to fit."""
    if lengths.count(None) > 1:
        names = [part.name for part, steps in zip(parts, lengths, strict=True) if steps is None]
        raise ScheduleError(
            f"only one phase may leave its length open, but {names[0]} and {names[1]} both do. "
            "Give one of them over= or total=."
        )
    needed = sum(filter(None, lengths))
    if needed > MAX_STEPS:
        raise ScheduleError("the phases add up to more than the limit of 10^18 steps.")
    if total is not None and needed > total:
        sized = [f"{p.name} ({n:,})" for p, n in zip(parts, lengths, strict=True) if n]
        who = " and ".join(sized) if len(sized) < 5 else "the phases"
        need, which = ("needs", "it") if len(sized) == 1 else ("need", "one")
        raise ScheduleError(
            f"{who} {need} {needed:,} steps, but total is {total:,}. "
            f"Shorten {which}, or raise total."
        )
    return None if total is None else total - needed


def ramp_curve(
    first: float, last: float, length: int, shape: ShapeLike, name: str, ahead: int = 0
) -> Curve:
    if shape == "geometric" and not (first and last):
        raise ScheduleError(
            f"a geometric {name} cannot start or end at 0, but it goes from {first} to {last}."
        )
    if length == 0:
        return Curve.empty(last)
    piece = Flat(last) if first == last else Ramp(first, last, length, shape)
    return Curve.of(piece, name, -ahead).until(length)


def warmup_curve(peak: float, length: int, start: Level | None, shape: ShapeLike) -> Curve:
    """With no `start` it is one step ahead, so that no update is spent at rate 0."""
    if start is None:
        return ramp_curve(0.0, peak, length, shape, "warmup", ahead=1)
    return ramp_curve(below(peak, start, "warmup_from"), peak, length, shape, "warmup")


def below(peak: float, level: Level, name: str) -> float:
    """A level as a rate, which may not be above the peak."""
    rate = share_of(peak, level) if isinstance(level, str) else level
    if rate > peak:
        raise ScheduleError(
            f"{name} ({level}) is above the peak ({peak}). "
            f'Lower it, or write a share of the peak such as "10%".'
        )
    return rate


def _highest(*levels: Level | None) -> float:
    return max((level for level in levels if isinstance(level, float)), default=0.0)


def _peak_of(*levels: Level | None) -> float | None:
    """None if a level such as "150%" goes above the rates that are given."""
    above = any(isinstance(level, str) and share_of(1.0, level) > 1 for level in levels)
    return None if above else _highest(*levels)
