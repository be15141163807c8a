"""The curve of Megatron's scheduler. Its clock counts samples, so a phase may end between steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import inverse_sqrt
from lrplan.importers.arcs import Excerpt, Part, arc, assemble, endless, flat, power_law, snap


class BatchStage(NamedTuple):
    """A stretch of the run with one batch size."""

    step: int
    samples: int  # consumed before it
    batch: int

    def at(self, samples: float) -> float:
        """The step at which the clock would read `samples`, at this stage's pace."""
        return snap(self.step + (samples - self.samples) / self.batch)


class SampleRange(NamedTuple):
    """From one reading of a clock to another, in samples."""

    clock: list[BatchStage]
    begin: float
    end: float

    def step(self, samples: float) -> float:
        reached = [stage for stage in self.clock if stage.samples <= samples]
        return (reached or self.clock[:1])[-1].at(samples)


class MegatronPhases(NamedTuple):
    style: str
    shape: str
    start: float
    peak: float
    floor: float
    warmup: SampleRange
    decay: SampleRange


def ramp_up(size: int, growth: int, raises: int, span: int) -> list[BatchStage]:
    """A batch of `size` that grows so many times within `span` samples."""
    stages = [BatchStage(0, 0, size)]
    for level in range(1, raises + 1):
        step, samples, pace = stages[-1]
        # Megatron divides in floats, so a level can come one step late.
        steps = max(math.ceil((span * level / raises - samples) / pace - 1e-9), 0)
        reached = samples + steps * pace
        if reached <= span and int(reached / (span / raises)) < level:
            steps += 1
        stage = BatchStage(step + steps, samples + steps * pace, size + level * growth)
        if not steps:
            stages.pop()
        stages.append(stage)
    return stages


def steps_for(samples: int, stages: list[BatchStage]) -> int:
    """Megatron leaves out a last batch that is not full."""
    step, before, batch = [stage for stage in stages if stage.samples <= samples][-1]
    if not step + (samples - before) // batch:
        raise ScheduleError("--train-samples is less than one batch.")
    return step + (samples - before) // batch


def schedule_of(phases: MegatronPhases, total: int) -> Schedule:
    style, _, start, peak, floor, warmup, decay = phases
    warmed_up = warmup.step(warmup.end)
    if style == "inverse-square-root" and len(decay.clock) == 1:
        above_floor = peak * math.sqrt(warmed_up / total) >= floor
        if warmed_up and warmed_up % 1 == 0 and decay.step(decay.end) >= total - 1 and above_floor:
            return endless(inverse_sqrt, peak, total, int(warmed_up), start)
    after_warmup = math.floor(warmed_up) + 1 if warmup.end else 0  # it keeps its last step
    parts: list[Part] = [
        arc(start, peak, stage.at(0), stage.at(warmup.end), not_before=stage.step)
        for stage in warmup.clock
        if stage.step < after_warmup
    ]
    stops = [*(stage.step for stage in decay.clock[1:]), math.inf]
    for stage, stop in zip(decay.clock, stops, strict=True):
        if stop > after_warmup:
            parts += (part for part in _decay(phases, stage, after_warmup) if part.start < stop)
    return assemble(parts, total)


def _decay(phases: MegatronPhases, stage: BatchStage, after_warmup: int) -> Iterator[Part]:
    """All that follows the warmup, at this stage's pace, from the stage's first step on."""
    style, shape, _, peak, floor, warmup, decay = phases
    first = max(after_warmup, stage.step)
    begin, end = stage.at(decay.begin), stage.at(decay.end)
    yield flat(peak, first)
    if style == "inverse-square-root":
        first = max(first, 1)
        samples, reference = (first - stage.at(0)) * stage.batch, max(warmup.end, 1)
        height = peak * math.sqrt(reference / samples)
        yield Excerpt(first, power_law(height, samples / stage.batch, 0.5))
        floored = stage.at(min(reference * (peak / floor) ** 2, 1e30)) if floor else end + 1
        yield flat(floor, max(min(floored, math.floor(end) + 1), first))
    elif begin == end:  # the flat stretch before a cooldown of 0 keeps its last step
        yield flat(floor, max(math.floor(end) + 1, first))
    elif style != "constant":
        joins = begin == warmup.step(warmup.end) >= stage.step  # there, both are at the peak
        yield arc(peak, floor, begin, end, shape, 0 if joins else first)
