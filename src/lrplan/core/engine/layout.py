"""Phases whose lengths are not yet steps, and how a chain lays them out as a curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lrplan.core.arguments import Level
from lrplan.core.durations import MAX_STEPS, Length, RunFacts, is_share, share_of
from lrplan.core.engine.curve import Curve
from lrplan.core.engine.pieces import Flat, Ramp
from lrplan.core.engine.shapes import ShapeLike
from lrplan.core.errors import Incomplete, MissingFact, ScheduleError

WHOLE_RUN = "100%"


class Place(NamedTuple):
    """Where a plan is laid out."""

    run: RunFacts
    room: int | None = None  # the steps that a plan of open length should fill
    elapsed: int = 0  # the steps before it in its chain
    before: float | None = None  # the rate that the phase before it reached
    peak: float | None = None  # what a level such as "10%" is a share of
    stretch: bool = False  # fill the room even if the plan has a length of its own

    def level(self, level: Level, name: str) -> float:
        if not isinstance(level, str):
            return level
        if self.peak is None:
            raise Incomplete(f"{name}={level} is a share of the peak, but no rate is given.")
        return share_of(self.peak, level)

    def carried_on(self, name: str) -> float:
        if self.before is None:
            raise Incomplete(f"{name} has no phase before it to start from. Give it a rate.")
        return self.before


class Plan(NamedTuple):
    name: str
    lay: Callable[[Place], Curve]
    length: Callable[[RunFacts], int | None] = lambda _: None  # None: it takes the room it is given
    peak: float | None = None  # None: known only once laid out

    def settled(self, curve: Curve) -> Plan:
        """A plan that is complete as it stands is the same in any chain, and is laid out once."""
        return self._replace(
            lay=lambda place: self.lay(place) if place.stretch else curve,
            length=lambda _: curve.total,
        )

    def lay_inside(self, place: Place) -> Curve:
        """Lay out as an operand, where a length of its own need not fit the room."""
        fixed = not place.stretch and self.length(place.run) is not None
        return self.lay(place._replace(room=None) if fixed else place)

    def lay_as_trunk(self, place: Place) -> Curve:
        """Lay out to be cut short. It is stretched only if even its whole length is too little."""
        if place.stretch and (self.length(place.run) or 0) < (place.room or 0):
            return self.lay(place)
        return self.lay_inside(place._replace(room=place.run.steps, stretch=False))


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


def _measure(over: Length | None, name: str) -> Callable[[RunFacts], int | None]:
    return lambda run: None if over is None else run.measure(over, name)


def _steps(place: Place, over: Length | None, name: str) -> int | None:
    return place.room if over is None or place.stretch else place.run.measure(over, name)


def _highest(*levels: Level | None) -> float:
    return max((level for level in levels if isinstance(level, float)), default=0.0)


def ramp(start: Level | None, to: Level, over: Length | None, shape: ShapeLike, name: str) -> Plan:
    peak = _highest(start, to)
    argument = "over" if name == "ramp" else name

    def lay(place: Place) -> Curve:
        if peak:
            place = place._replace(peak=max(peak, place.peak or 0.0))
        first = place.carried_on(name) if start is None else place.level(start, "start")
        length = _steps(place, over, argument)
        if length is None:
            raise MissingFact("steps", f"the {name} needs the length of the run")
        return ramp_curve(first, place.level(to, "to"), length, shape, name)

    return Plan(name, lay, _measure(over, argument), None if _above_peak(start, to) else peak)


def hold(value: Level | None, over: Length | None = None, name: str = "hold") -> Plan:
    def lay(place: Place) -> Curve:
        rate = place.carried_on(name) if value is None else place.level(value, "value")
        curve, length = Curve.of(Flat(rate), name), _steps(place, over, "over")
        return curve if over is None or length is None else curve.until(length)

    return Plan(name, lay, _measure(over, "over"), None if _above_peak(value) else _highest(value))


def _above_peak(*levels: Level | None) -> bool:
    return any(isinstance(level, str) and share_of(1.0, level) > 1 for level in levels)


def rise_curve(peak: float, length: int, start: Level | None, shape: ShapeLike) -> Curve:
    """A warmup. With no `start` it is one step ahead, so that no update is spent at rate 0."""
    first = 0.0 if start is None else below(peak, start, "warmup_from")
    return ramp_curve(first, peak, length, shape, "warmup", ahead=start is None)


def rise(peak: float, length: Length, start: Level | None, shape: ShapeLike) -> Plan:
    rise_curve(peak, 0, start, shape if length else "linear")  # refuse bad levels before binding
    return Plan(
        "warmup",
        lambda place: (
            rise_curve(peak, place.run.measure(length, "warmup"), start, shape)
            if length
            else Curve.empty(peak)
        ),
        _measure(length, "warmup"),
        peak,
    )


def below(peak: float, level: Level, name: str) -> float:
    """A level as a rate, which may not be above the peak."""
    rate = share_of(peak, level) if isinstance(level, str) else level
    if rate > peak:
        raise ScheduleError(
            f"{name} ({level}) is above the peak ({peak}). "
            f'Lower it, or write a share of the peak such as "10%".'
        )
    return rate


def chain(parts: Sequence[Plan], total: Length = WHOLE_RUN, name: str = "chain") -> Plan:
    """One part after another. The one part without a length takes the steps that are left."""
    peaks = [part.peak for part in parts]
    highest = _highest(*peaks)

    def framed(run: RunFacts, stretched_to: int | None = None) -> tuple[RunFacts, int | None]:
        """The run that the parts' shares refer to, and the chain's own length if it has one."""
        if total == WHOLE_RUN:
            return run, stretched_to
        steps = stretched_to or run.measure_positive(total, "total")
        return (run if is_share(total) else run._replace(steps=steps)), steps

    def length(run: RunFacts) -> int | None:
        run, own = framed(run)
        if own is not None:
            return own
        lengths = [part.length(run) for part in parts]
        return None if None in lengths else sum(filter(None, lengths))

    def lay(place: Place) -> Curve:
        run, own = framed(place.run, place.room if place.stretch else None)
        lengths = [part.length(run) for part in parts]
        stretched = place.stretch and None not in lengths
        if stretched:
            lengths[-1] = None
        spare = _spare(parts, lengths, own or place.room)
        peak = max(highest, place.peak or 0.0) or None
        curves: list[Curve] = []
        before, elapsed = place.before, 0
        for index, (part, steps) in enumerate(zip(parts, lengths, strict=True)):
            last, room = index + 1 == len(parts), spare if steps is None else steps
            if room is None and not last:
                raise MissingFact("steps", f"the {part.name} needs the length of the run")
            curve = part.lay(Place(run, room, elapsed, before, peak, stretched and last))
            # An endless last part stays so, for a shift or a cooldown to read past the run.
            if room is not None and not (last and curve.total is None):
                curve = curve.until(room)
                before, elapsed = curve.reach(room), elapsed + room
            if part.peak is None and not last:
                peak = max(peak or 0.0, curve.highest())
            curves.append(curve)
        whole = Curve.joined(curves)
        return whole if own is None else whole.until(own)

    return Plan(name, lay, length, None if None in peaks else highest)


def _spare(parts: Sequence[Plan], lengths: Sequence[int | None], total: int | None) -> int | None:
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
        if len(sized) == 1:
            need, mend = f"{sized[0]} needs", "it"
        else:
            need, mend = f"{' and '.join(sized) if len(sized) < 5 else 'the phases'} need", "one"
        raise ScheduleError(
            f"{need} {needed:,} steps, but total is {total:,}. Shorten {mend}, or raise total."
        )
    return None if total is None else total - needed
