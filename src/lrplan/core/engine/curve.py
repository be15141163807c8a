"""A schedule worked out in steps: a table of segments that owns the boundaries and the tail."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from lrplan.core.engine.maths import LAST_STEP, SCALAR, Formula, Maths
from lrplan.core.engine.pieces import Flat, Piece, Segment

Mark = tuple[int, str]
"""The step at which a phase starts, and its name."""

_START = itemgetter(0)
_SHORT = 5000  # a curve up to this long is searched step by step
_FAR = 10**15  # how far an endless curve is searched


class Phase(NamedTuple):
    """Steps `start` up to `stop`, with the rates of the first and the last of them."""

    name: str
    start: int
    stop: int | None
    first: float
    last: float | None


class Curve:
    """The last segment runs for ever. In a finite curve it is flat, and starts at `total`."""

    def __init__(self, segments: Sequence[Segment], marks: Sequence[Mark], total: int | None):
        self.segments, self.marks, self.total = segments, marks, total
        self.tail = segments[-1].piece.tail

    @classmethod
    def of(cls, piece: Piece, name: str, origin: int = 0) -> Curve:
        """An endless curve of one phase."""
        return cls([Segment(0, piece, origin)], [(0, name)], None)

    @classmethod
    def empty(cls, value: float) -> Curve:
        return cls([Segment(0, Flat(value), 0)], [], 0)

    @classmethod
    def joined(cls, curves: Iterable[Curve]) -> Curve:
        """One after another. Only the last may be endless."""
        segments: list[Segment] = []
        marks: list[Mark] = []
        total: int | None = 0
        for curve in curves:
            assert total is not None
            del segments[-1:]
            if total:
                segments += [segment.moved(total) for segment in curve.segments]
                marks += [(start + total, name) for start, name in curve.marks]
            else:  # shared, not copied: after many changes of plan this is a long past
                segments += curve.segments
                marks += curve.marks
            total = None if curve.total is None else total + curve.total
        return cls(segments, marks, total)

    def until(self, total: int) -> Curve:
        """Cut short, or held at its last value, so that it lasts `total` steps."""
        if total == self.total:
            return self
        marks = list(self.marks[: bisect_left(self.marks, total, key=_START)])
        if self.total is not None and total > self.total:
            marks.append((self.total, "hold"))
        kept = list(self.segments[: bisect_left(self.segments, total, key=_START)])
        if not kept:
            return Curve.empty(self.reach(0))
        start, piece, origin = kept.pop()
        piece = piece.until(total - origin)
        end = Flat(piece.reach(total - origin))
        return Curve(
            [*kept, Segment(start, piece, origin), Segment(total, end, total)], marks, total
        )

    def after(self, steps: int) -> Curve:
        """What is left once `steps` have been taken."""
        if self.total is not None and steps >= self.total:
            return Curve.empty(self.rate(steps))
        remaining = self.segments[self._index(steps) :]
        first, *rest = (segment.moved(-steps) for segment in remaining)
        phase = bisect_right(self.marks, steps, key=_START) - 1
        marks = [(max(start - steps, 0), name) for start, name in self.marks[phase:]]
        total = None if self.total is None else self.total - steps
        return Curve([first._replace(start=0), *rest], marks, total)

    def formula(self, xp: Maths, origin: int = 0) -> Formula:
        segments = [segment.moved(origin) for segment in self.segments] if origin else self.segments
        return xp.piecewise(segments) if len(segments) > 1 else segments[0].formula(xp)

    def rate(self, step: int) -> float:
        _, piece, origin = self.segments[self._index(step)]
        return float(piece.rate(step - origin))

    def segment_at(self, step: int) -> tuple[int, int, Formula]:
        """The start, the stop and the formula of the segment that holds `step`."""
        index = self._index(step)
        segment, *later = self.segments[index : index + 2]
        return segment.start, later[0].start if later else LAST_STEP, segment.formula(SCALAR)

    def reach(self, step: int) -> float:
        """The rate that the curve arrives at by `step`, before any jump there."""
        if step == 0 or step == self.total:
            return self.rate(step)
        segment = self.segments[self._index(step - 1)]
        return segment.piece.reach(step - segment.origin)

    def next_cycle_end(self, step: int) -> int | None:
        for index in range(self._index(step), len(self.segments)):
            start, piece, origin = self.segments[index]
            end = piece.next_cycle_end(max(step, start) - origin)
            last = index + 1 == len(self.segments)
            if end is not None and (last or end + origin <= self.segments[index + 1].start):
                return end + origin
        return None

    def cycle_ends(self) -> Iterator[int]:
        end = self.next_cycle_end(0)
        while end is not None:
            yield end
            end = self.next_cycle_end(end)

    def phases(self) -> tuple[Phase, ...]:
        stops = [*(start for start, _ in self.marks[1:]), self.total]
        phases = []
        for (start, name), stop in zip(self.marks, stops, strict=True):
            last = self.rate(stop - 1) if stop else None
            phases.append(Phase(name, start, stop, self.rate(start), last))
        return tuple(phases)

    def horizon(self) -> int:
        """The total, or for an endless curve enough steps to show what it does."""
        if self.total is not None:
            return self.total
        cycles = list(islice(self.cycle_ends(), 4))
        start = self.marks[-1][0]
        if cycles and cycles[-1] > start:
            return cycles[-1]
        later = (start + 2**power for power in range(4, 40))
        fallen = (step for step in later if self.rate(step) < self.rate(start) / 8)
        past_last_phase = 5 * start if len(self.marks) <= 2 else start * 4 // 3
        stop = next(fallen, past_last_phase or 1000)
        return int(float(f"{stop * 1.05:.2g}"))  # a round number

    def landmarks(self, stop: int, samples: int) -> list[int]:
        """Steps below `stop` that show the curve: an even spread, and both sides of each jump."""
        if stop <= samples:
            return list(range(stop))
        steps = {(stop - 1) * i // samples for i in range(samples + 1)}
        edges = [start for start, _ in self.marks]
        edges += islice(self.cycle_ends(), samples)
        steps.update(edges, (edge - 1 for edge in edges))
        return sorted(step for step in steps if 0 <= step < stop)

    @cached_property
    def top(self) -> int:
        """The first step with the highest rate, found by zooming in on the best landmark."""
        stop = _FAR if self.total is None else self.total + 1
        even = self.landmarks(stop, stop if stop <= _SHORT else 256)
        geometric = (int(1.2**power) for power in range(190))
        steps = sorted({*even, *(step for step in geometric if step < stop)})
        while True:
            rates = [self.rate(step) for step in steps]
            best = rates.index(max(rates))
            low = steps[max(best - 1, 0)]
            high = steps[min(best + 1, len(steps) - 1)]
            if high - low <= 2:
                return steps[best]
            steps = sorted({steps[best], *(low + (high - low) * i // 16 for i in range(17))})

    def highest(self) -> float:
        return self.rate(self.top)

    def _index(self, step: int) -> int:
        return bisect_right(self.segments, step, key=_START) - 1
