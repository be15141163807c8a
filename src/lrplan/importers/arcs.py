"""From another tool's curve, described part by part, to the shortest exact schedule.

Other tools put the ends of a phase between steps, or let one phase hide the start of the next.
An importer only says where each part lies. `assemble` finds the call that a person would write.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from lrplan.core.engine.maths import SCALAR
from lrplan.core.engine.shapes import PROFILES
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.annealed import cosine, linear, one_cycle, polynomial, wsd
from lrplan.families.endless import constant, inverse_time, multistep, step_decay
from lrplan.families.phases import chain, hold, interpolate, ramp
from lrplan.importers.questions import ask

MAX_PIECES = 20_000
MAX_TABLE = 2_000_000


class Arc(NamedTuple):
    """A move from `first` at step `begin` to `last` at step `end`, flat on either side."""

    start: int  # where it takes over from the piece before
    first: float
    last: float
    begin: float
    end: float
    shape: str | float

    @property
    def whole(self) -> bool:
        return self.begin % 1 == self.end % 1 == 0

    def share(self, step: float) -> float:
        return min(max((step - self.begin) / (self.end - self.begin), 0.0), 1.0)

    def rate(self, step: float) -> float:
        if self.first == self.last:
            return self.last
        done = self.share(step)
        if isinstance(self.shape, str) and self.shape != "linear":
            profile = PROFILES[self.shape]
            foot = profile(1, SCALAR)
            ahead = (profile(done, SCALAR) - foot) / (profile(0, SCALAR) - foot)
        else:
            ahead = (1 - done) ** (1 if self.shape == "linear" else float(self.shape))
        return float(self.first * ahead + self.last * (1 - ahead))


class Excerpt(NamedTuple):
    """A schedule whose clock reads 0 at step `start`."""

    start: int
    schedule: Schedule


class StepByStep(NamedTuple):
    """The last resort: the rate of each step, for a `setting` that no shape reproduces."""

    start: int
    rate: Callable[[int], float]
    setting: str


Part = Arc | Excerpt | StepByStep


def tidy(number: float) -> float:
    """Without the rounding error of float arithmetic: 3e-4 * 0.1 is 3e-5."""
    return float(f"{number:.13g}")


def snap(step: float) -> float:
    """A place that is a whole step but for a rounding error, as that step."""
    return round(step) if math.isclose(step, round(step), rel_tol=1e-14) else step


def arc(
    first: float,
    last: float,
    begin: float,
    end: float,
    shape: str | float = "linear",
    not_before: float = 0,
) -> Arc:
    begin, end = snap(begin), snap(end)
    start = math.ceil(max(begin, snap(not_before), 0))
    if end <= begin or tidy(first) == tidy(last):
        return flat(last, start)
    return Arc(start, tidy(first), tidy(last), begin, end, "linear" if shape == 1 else shape)


def flat(rate: float, start: float = 0) -> Arc:
    step = math.ceil(max(snap(start), 0))
    return Arc(step, tidy(rate), tidy(rate), step, step, "linear")


def power_law(first: float, timescale: float, power: float) -> Schedule:
    """`first / (1 + t / timescale) ** power`, even for a timescale below one step."""
    if timescale < 1:
        second = first / (1 + 1 / timescale) ** power
        return chain(hold(tidy(first), over=1), power_law(second, timescale + 1, power))
    return inverse_time(tidy(first), timescale=tidy(timescale), power=power)


def assemble(pieces: Iterable[Part], total: int | None, every: int = 1) -> Schedule:
    """The pieces, in the order of their starts, over a run that changes its rate `every` steps.

    With no `total`, the schedule ends where its last piece does.
    """
    shown: list[Part] = []
    for count, piece in enumerate(pieces):
        if not count:
            piece = piece._replace(start=0)
        if total is not None and piece.start >= total:
            break
        if count == MAX_PIECES:
            raise ScheduleError(f"the run has more than the limit of {MAX_PIECES:,} phases.")
        while shown and shown[-1].start >= piece.start:
            shown.pop()
        if not (shown and _carries_on(shown[-1], piece)):
            shown.append(piece)
    if stepped := _stepped(shown, total, every):
        return stepped
    schedule = _family(shown, total) or _chained(shown, total, every)
    return within(schedule, total, every)


def within(schedule: Schedule, total: int | None, every: int = 1) -> Schedule:
    """The schedule over `total` steps, changing only `every` so many."""
    phases = [name for _, name in schedule.curve.marks]
    if every > 1 and phases != ["hold"]:
        schedule = schedule.stairs(every)
    return schedule if total is None or schedule.total == total else schedule.until(total)


def endless(
    family: Callable[..., Schedule],
    peak: float,
    total: int | None,
    steps: int = 0,
    start: float = 0,
    **settings: Any,
) -> Schedule:
    """An endless family, after a warmup of `steps` from `start` that may be too long or high."""
    peak, start = tidy(peak), tidy(start)
    if total is not None:
        settings.update(total=max(total, steps))
    if steps and start > peak:
        rest = family(peak, warmup=steps, **settings).shift(steps)
        return within(chain(ramp(start, peak, over=steps), rest), total)
    if steps:
        settings.update(warmup=steps, warmup_from=start)
    return within(family(peak, **settings), total)


def _carries_on(before: Part, piece: Part) -> bool:
    """Whether `piece` only holds the rate that `before` has already reached."""
    return (
        isinstance(before, Arc)
        and isinstance(piece, Arc)
        and before.last == piece.first == piece.last
        and before.end <= piece.start
    )


def _family(pieces: Sequence[Part], total: int | None) -> Schedule | None:
    """One family's call, if the pieces are at most a rise and then a fall from the same peak."""
    arcs = [piece for piece in pieces if isinstance(piece, Arc) and piece.whole]
    uncut = all(each.start <= max(each.begin, 0) for each in arcs)
    if len(arcs) != len(pieces) or len(arcs) > 2 or not uncut:
        return None
    head, fall = arcs[0], arcs[-1]
    rises, falls = head.first < head.last, fall.first > fall.last
    joined = head.first <= head.last == fall.first and head.end <= fall.begin
    if (rises and not isinstance(head.shape, str)) or (len(arcs) == 2 and not (joined and falls)):
        return None
    delay = int(head.begin) if rises else min(int(fall.begin), 0)
    warmup = int(head.end - head.begin) if rises else 0
    options: dict[str, Any] = {}
    if rises:
        options.update(warmup=warmup, warmup_from=head.first, warmup_shape=head.shape)
    if falls:
        schedule = _annealed(head, fall, warmup, int(fall.end) - delay, options)
    else:
        if total is not None:
            options.update(total=max(total - delay, warmup, 1))
        schedule = constant(max(head.first, head.last), **options)
    return schedule.shift(-delay) if delay else schedule


def _annealed(head: Arc, fall: Arc, warmup: int, total: int, options: dict[str, Any]) -> Schedule:
    peak, decay = fall.first, int(fall.end - fall.begin)
    ending: dict[str, Any] = {"end": fall.last, "total": total}
    holds = warmup + decay < total
    if not holds and not isinstance(fall.shape, str):
        return polynomial(peak, power=fall.shape, **options, **ending)
    if holds or fall.shape not in ("cosine", "linear"):
        return wsd(peak, decay=decay, shape=fall.shape, **options, **ending)
    long_rise = 10 * warmup >= total
    if long_rise and head.first and head.shape == fall.shape:
        return one_cycle(peak, rise=warmup, start=head.first, shape=fall.shape, **ending)
    return (cosine if fall.shape == "cosine" else linear)(peak, **options, **ending)


def _stepped(pieces: Sequence[Part], total: int | None, every: int) -> Schedule | None:
    """`step_decay` or `multistep`, if a straight rise at most is followed by drops of one ratio."""
    arcs = [piece for piece in pieces if isinstance(piece, Arc) and piece.last]
    if len(arcs) < max(len(pieces), 2):
        return None
    head, *levels = arcs
    drops = [level.start for level in levels]
    rises = head.first < head.last and head.shape == "linear" and every == 1
    starts_plainly = (rises or head.first == head.last) and head.begin == 0 and head.whole
    flat_after = all(level.first == level.last for level in levels) and head.end <= drops[0]
    if not (starts_plainly and flat_after) or any(drop % every for drop in drops):
        return None
    ratios = [after.last / before.last for before, after in pairwise(arcs)]
    gamma = float(f"{ratios[0]:.6g}")
    if gamma >= 1 or not all(math.isclose(ratio, gamma, rel_tol=2e-12) for ratio in ratios):
        return None
    warmup = (int(head.end), head.first)
    regular = total and drops == list(range(drops[0], total, drops[0])[: len(drops) + 1])
    if regular and len(drops) > 3:
        return endless(step_decay, head.last, total, *warmup, every=drops[0], gamma=gamma)
    return endless(multistep, head.last, total, *warmup, milestones=drops, gamma=gamma)


def _chained(pieces: Sequence[Part], total: int | None, every: int) -> Schedule:
    parts: list[Schedule] = []
    stops = [*(piece.start for piece in pieces[1:]), total]
    for piece, stop in zip(pieces, stops, strict=True):
        if isinstance(piece, Arc):
            parts += _legs(piece, stop, every)
        elif isinstance(piece, Excerpt):
            parts.append(within(piece.schedule, stop and stop - piece.start))
        elif stop is None:
            raise ask(f"with this {piece.setting}, the curve is worked out step by step", "steps")
        else:
            parts.append(tabulate(piece, stop, every))
    return parts[0] if len(parts) == 1 else chain(*parts)


def _legs(arc: Arc, stop: int | None, every: int) -> list[Schedule]:
    """The steps of an arc from its start up to `stop`."""
    if arc.first == arc.last:
        return [hold(arc.last, over=stop and stop - arc.start)]
    stop = stop or max(math.ceil(arc.end), arc.start + 1)
    low = min(max(arc.start, math.ceil(arc.begin)), stop)
    high = max(min(stop, math.ceil(arc.end)), low)
    legs = [hold(arc.first, over=low - arc.start)] if low > arc.start else []
    if high > low:
        legs += _moving(arc, low, high, every)
    return [*legs, hold(arc.last, over=stop - high)] if stop > high else legs


def _moving(arc: Arc, low: int, high: int, every: int) -> list[Schedule]:
    powered = not isinstance(arc.shape, str)
    if powered and (arc.first < arc.last or not arc.whole):
        return [tabulate(StepByStep(low, arc.rate, "power"), high, every)]
    if arc.whole and arc.shape != "linear":
        whole = ramp(arc.first, arc.last, over=int(arc.end - arc.begin), shape=arc.shape)
        hidden = low - int(arc.begin)
        return [within(whole.shift(hidden) if hidden else whole, high - low)]
    # A ramp aims at the step after its last. If the arc ends before that, it stops a step early.
    aim = min(high, math.floor(arc.end))
    first, last = tidy(arc.rate(low)), tidy(arc.rate(aim))
    legs = []
    if aim > low:
        part = f"{arc.shape}[{arc.share(low):.13g}:{arc.share(aim):.13g}]"
        straight = (
            arc.shape == "linear" or aim == low + 1 or math.isclose(first, last, rel_tol=1e-11)
        )
        legs.append(ramp(first, last, over=aim - low, shape="linear" if straight else part))
    return [*legs, hold(last, over=1)] if aim < high else legs


def check_step_count(steps: int, setting: str) -> None:
    if steps > MAX_TABLE:
        raise ScheduleError(
            f"with this {setting}, the curve is worked out step by step, "
            f"and the limit for that is {MAX_TABLE:,} steps."
        )


def tabulate(table: StepByStep, stop: int, every: int = 1) -> Schedule:
    """Straight lines through the rate of every step that is used, less the points on a line."""
    import numpy as np

    first = -(-table.start // every) * every
    check_step_count((stop - first) // every, table.setting)
    steps = [*([table.start] if first > table.start else []), *range(first, stop, every)]
    rates = np.array([table.rate(step) for step in steps], dtype=float)
    steps, rates = [*steps, stop], np.append(rates, rates[-1])
    at, tolerance = np.array(steps) - table.start, 1e-12 * rates.max()
    rates[(rates < 0) & (rates >= -tolerance)] = 0
    bends = np.abs(np.diff(np.diff(rates) / np.diff(at))) > tolerance / every
    kept = np.concatenate([[True], bends, [True]])
    if np.abs(np.interp(at, at[kept], rates[kept]) - rates).max() > 10 * tolerance:
        kept[:] = True
    return interpolate(at[kept], list(map(tidy, rates[kept].tolist())))


def half_waves(
    peak: float, floor: float, begin: float, length: float, cycles: float, not_before: int
) -> Iterable[Arc]:
    """A cosine that makes `cycles` full waves in `length` steps."""
    if cycles == 0:
        yield flat(peak, max(begin, not_before))
    for index in range(math.ceil(min(2 * cycles, MAX_PIECES + 1))):
        ends = [begin + length * i / (2 * cycles) for i in (index, index + 1)]
        first, last = (floor, peak) if index % 2 else (peak, floor)
        yield arc(first, last, ends[0], ends[1], "cosine", not_before)
