"""Megatron-LM's flags. Its clock counts samples, so a phase may end between two steps."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.families.endless import inverse_sqrt
from lrplan.importers import arcs, shell
from lrplan.importers.arcs import Arc, Excerpt, Piece, arc, draw, endless, flat, power_law, snap
from lrplan.importers.facts import Facts
from lrplan.importers.settings import Settings, cannot_reproduce

SIGN = re.compile(r"--(train-(iters|samples)|lr-(decay|warmup|wsd-decay)-(style|iters|sam|fra))")
"""Flags that tell Megatron's scripts from others."""

_READ = {
    "--lr", "--min-lr", "--lr-decay-style", "--lr-warmup-init", "--lr-warmup-fraction",
    "--lr-wsd-decay-style", "--global-batch-size", "--rampup-batch-size",
    *(f"--{length}-{unit}" for unit in ("iters", "samples")
      for length in ("train", "lr-decay", "lr-warmup", "lr-wsd-decay")),
}  # fmt: skip
_NOTED = {
    "--decoupled-lr": "gives the embeddings and the output layer another rate. This is the rest's",
    "--decoupled-min-lr": "gives the embeddings and the output layer another floor",
    "--weight-decay-incr-style": "schedules the weight decay too. Only the rate is imported",
    "--use-checkpoint-opt-param-scheduler": "makes a checkpoint's settings replace these",
}
_REFUSED = re.compile(r"--(lr-|warmup|train-tokens|step-batch-size-schedule|.*-batch-size-sched)")
_STYLES = ("constant", "linear", "cosine", "inverse-square-root", "WSD")
_COOLDOWNS = {"exponential": "exponential", "linear": "linear", "cosine": "cosine"}
_COOLDOWNS["minus_sqrt"] = "sqrt"


class _Stage(NamedTuple):
    """A stretch of the run with one batch size."""

    step: int
    samples: int  # consumed before it
    batch: int

    def at(self, samples: float) -> float:
        """The step at which the clock would read `samples`, at this stage's pace."""
        return snap(self.step + (samples - self.samples) / self.batch)


class _Rates(NamedTuple):
    """Lengths are in samples."""

    style: str
    start: float
    peak: float
    floor: float
    warmup: float
    end: int
    cooldown: int
    shape: str


def convert(script: str, facts: Facts) -> Schedule:
    flags = Settings(shell.flags(script, _matters, facts))
    for flag in flags.values:
        if flag in _NOTED:
            if flags.get(flag) != "constant":
                facts.note(f"{flag} {_NOTED[flag]}.")
        elif flag not in _READ:
            raise cannot_reproduce(quoted(flag), "lrplan knows no such flag of Megatron-LM")
    unit, other = ("samples", "iters") if "--train-samples" in flags else ("iters", "samples")
    for flag in filter(flags.is_on, flags.values):
        if flag.endswith(other) and (f"--train-{unit}" in flags or other == "iters"):
            raise ScheduleError(f"{flag} cannot be used with --train-{unit}. Use one unit.")
    style = flags.choice("--lr-decay-style", _STYLES, "linear")
    stages = _stages(flags, facts, unit, style)
    per_unit = stages[-1].batch if unit == "iters" else 1
    if f"--train-{unit}" in flags:
        length = flags.whole(f"--train-{unit}", least=1)
        total = length if unit == "iters" else _steps_for(length, stages)
        facts.agree("steps", total, f"--train-{unit}")
    else:
        length = total = facts.need("steps", "the script has no --train-iters or --train-samples")
    end = flags.whole(f"--lr-decay-{unit}", length, least=1) * per_unit
    warmup: float = flags.whole(f"--lr-warmup-{unit}", 0) * per_unit
    if "--lr-warmup-fraction" in flags:
        if warmup:
            raise ScheduleError(f"give --lr-warmup-fraction or --lr-warmup-{unit}, not both.")
        warmup = flags.number("--lr-warmup-fraction") * end
        if end != length * per_unit:
            facts.note("--lr-warmup-fraction is a share of the decay's length, not of the run's.")
    peak = facts.agree("learning_rate", flags.number("--lr"), "--lr")
    start, floor = flags.number("--lr-warmup-init", 0), flags.number("--min-lr", 0)
    if warmup >= end or max(start, floor) > peak:
        raise ScheduleError(
            "Megatron would refuse this: the warmup must be shorter than the decay, "
            "and --min-lr and --lr-warmup-init may not be above --lr."
        )
    cooldown, shape = 0, style
    if style == "WSD":
        cooldown = flags.whole(f"--lr-wsd-decay-{unit}") * per_unit
        shape = _COOLDOWNS[flags.choice("--lr-wsd-decay-style", _COOLDOWNS, "exponential")]
        if "--lr-wsd-decay-style" not in flags:
            facts.note("this cooldown is exponential, which is Megatron's default.")
    rates = _Rates(style, start, peak, floor, warmup, end, cooldown, shape)
    last = stages[-1].at(end)
    if style != "constant" and last + 1 < total:
        facts.note(f"the rate stays at --min-lr from step {last:,.0f} of {total:,}.")
    elif style in ("linear", "cosine", "WSD") and last > total + 1:
        facts.note(f"the run stops at step {total:,}, before the decay ends at {last:,.0f}.")
    if stages[-1].at(warmup) >= total:
        facts.note("this never reaches its peak: the warmup fills the run.")
    return _schedule(rates, stages, total)


def _matters(flag: str) -> int | None:
    """How many of the words after a flag are needed. None if the flag changes nothing here."""
    if flag in _READ or flag == "--weight-decay-incr-style":
        return 3 if flag == "--rampup-batch-size" else 1
    return 0 if flag in _NOTED or _REFUSED.match(flag) else None


def _stages(flags: Settings, facts: Facts, unit: str, style: str) -> list[_Stage]:
    if "--global-batch-size" in flags:
        batch = flags.whole("--global-batch-size", least=1)
        facts.agree("samples_per_step", batch, "--global-batch-size")
    elif unit == "samples" or style == "inverse-square-root":
        batch = facts.need("samples_per_step", "the script has no --global-batch-size")
    else:
        batch = 1  # it cancels out
    if "--rampup-batch-size" not in flags:
        return [_Stage(0, 0, batch)]
    words = flags.text("--rampup-batch-size").split()
    if len(words) != 3 or unit != "samples":
        raise ScheduleError("--rampup-batch-size needs three numbers, and --train-samples.")
    size, growth, span = (
        Settings({"--rampup-batch-size": word}).whole("--rampup-batch-size", least=1)
        for word in words
    )
    raises, left = divmod(batch - size, growth)
    if left or not 0 < raises <= arcs.MAX_PIECES // 10:
        raise ScheduleError(
            "--rampup-batch-size must reach --global-batch-size in 1 to 2,000 steps."
        )
    facts.note("the batch grows at first, and the schedule counts samples, so it speeds up too.")
    stages = [_Stage(0, 0, size)]
    for level in range(1, raises + 1):
        step, samples, pace = stages[-1]
        # Megatron divides in floats, so a level can come one step late.
        steps = max(math.ceil((span * level / raises - samples) / pace - 1e-9), 0)
        if (reached := samples + steps * pace) <= span and int(reached / (span / raises)) < level:
            steps += 1
        stage = _Stage(step + steps, samples + steps * pace, size + level * growth)
        stages[len(stages) - (not steps) :] = [stage]
    return stages


def _steps_for(samples: int, stages: list[_Stage]) -> int:
    """Megatron leaves out a last batch that is not full."""
    step, before, batch = [stage for stage in stages if stage.samples <= samples][-1]
    if not step + (samples - before) // batch:
        raise ScheduleError("--train-samples is less than one batch.")
    return step + (samples - before) // batch


def _schedule(rates: _Rates, stages: list[_Stage], total: int) -> Schedule:
    if rates.style == "inverse-square-root" and len(stages) == 1:
        warmup, end = stages[0].at(rates.warmup), stages[0].at(rates.end)
        lowest = rates.peak * math.sqrt(warmup / total)
        if warmup and warmup % 1 == 0 and end >= total - 1 and lowest >= rates.floor:
            return endless(inverse_sqrt, rates.peak, total, int(warmup), rates.start)
    pieces: list[Piece] = []
    stops = [*(stage.step for stage in stages[1:]), total]
    for stage, stop in zip(stages, stops, strict=True):
        pieces += (piece for piece in _pieces(rates, stage) if piece.start < stop)
    return draw(pieces, total)


def _pieces(rates: _Rates, stage: _Stage) -> Iterator[Piece]:
    """The whole curve at this stage's pace, from the stage's first step on."""
    style, start, peak, floor, _, _, _, shape = rates
    warmed_up, end = stage.at(rates.warmup), stage.at(rates.end)
    after_warmup = max(math.floor(warmed_up) + 1, stage.step)

    def move(first: float, last: float, begin: float, end: float, shape: str, step: float) -> Arc:
        return arc(first, last, begin, end, shape, max(step, stage.step))

    yield move(start, peak, stage.at(0), warmed_up, "linear", 0)
    if style == "inverse-square-root":
        samples = (after_warmup - stage.at(0)) * stage.batch
        reference = max(rates.warmup, 1)
        first, timescale = peak * math.sqrt(reference / samples), samples / stage.batch
        yield Excerpt(after_warmup, power_law(first, timescale, 0.5))
        floored = stage.at(min(reference * (peak / floor) ** 2, 1e30)) if floor else end + 1
        yield flat(floor, max(min(floored, math.floor(end) + 1), after_warmup))
    elif style != "constant":
        begin = stage.at(rates.end - rates.cooldown) if style == "WSD" else warmed_up
        # The warmup keeps its last step, and so does the flat stretch before a cooldown of 0.
        late = after_warmup if begin < warmed_up and rates.warmup else 0
        yield move(peak, floor, begin, end, shape, math.floor(end) + 1 if begin == end else late)
