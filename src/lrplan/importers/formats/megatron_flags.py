"""The flags of Megatron-LM, and the lengths in tokens that Megatron-DeepSpeed adds.

The clock counts samples, so a phase may end between two steps. Tokens are counted after the
scheduler is stepped, so a phase that is measured in them runs one step late.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.endless import inverse_sqrt
from lrplan.importers import arcs, evidence
from lrplan.importers.arcs import Excerpt, Part, arc, assemble, endless, flat, power_law, snap
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import IDENTIFY, Question, cannot_reproduce
from lrplan.importers.syntax import documents

_SIGN = re.compile(
    r"--(train-(iters|samples)$|lr-(decay|warmup|wsd-decay)-(style|iters|sam|fra|tok))"
)
_SETTINGS = {
    "lr", "min_lr", "lr_decay_style", "lr_warmup_init", "lr_warmup_fraction", "lr_wsd_decay_style",
    "lr_decay_iters", "lr_decay_samples", "lr_decay_tokens", "lr_warmup_iters", "lr_warmup_samples",
    "lr_warmup_tokens", "lr_wsd_decay_iters", "lr_wsd_decay_samples",
}  # fmt: skip
_NOTED = {
    "weight_decay_incr_style": "schedules the weight decay too. Only the rate is imported",
    "use_checkpoint_opt_param_scheduler": "makes a checkpoint's settings replace these",
}
_UNKNOWN_PACE = re.compile(r".*batch_size_sched|.*curriculum_learning|random_ltd$")
_CURRICULUM = re.compile(r"curriculum|CL_ENABLED", re.IGNORECASE)
_CURRICULUM_SWITCH = re.compile(r'^[ \t]*cl_enabled="?(\w*)', re.MULTILINE)  # as in its examples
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


class _Span(NamedTuple):
    """From one reading of a clock to another, in samples."""

    clock: list[_Stage]
    begin: float
    end: float

    def step(self, samples: float) -> float:
        reached = [stage for stage in self.clock if stage.samples <= samples]
        return (reached or self.clock[:1])[-1].at(samples)


class _Phases(NamedTuple):
    style: str
    shape: str
    start: float
    peak: float
    floor: float
    warmup: _Span
    decay: _Span


def recognises(config: Config) -> bool:
    return any(map(_SIGN.match, config.spellings.values()))


def convert(flags: Config, facts: Facts) -> Schedule:
    unit = _checked_unit(flags, facts)
    style = flags.choice("lr_decay_style", _STYLES, "linear")
    in_tokens = any(
        name.endswith("_tokens") for name in _SETTINGS | {"train_tokens"} if name in flags
    )
    stages = _stages(
        flags, facts, unit, unit == "samples" or in_tokens or style == "inverse-square-root"
    )
    if in_tokens:
        _check_tokens_per_step(flags, facts, stages[-1].batch)
    per_unit = stages[-1].batch if unit == "iters" else 1
    length, total = _length(flags, facts, unit, stages)
    end = flags.whole(f"lr_decay_{unit}", length, least=1) * per_unit
    warmup = _Span(stages, 0, _warmup(flags, unit, per_unit, end))
    if "lr_warmup_fraction" in flags and end != length * per_unit:
        facts.note("--lr-warmup-fraction is a share of the decay's length, not of the run's.")
    peak = facts.peak(flags, "lr")
    start, floor = flags.number("lr_warmup_init", 0), flags.number("min_lr", 0)
    warmup, decay = _in_tokens(flags, facts, warmup, _Span(stages, warmup.end, end))
    if decay.begin >= decay.end or max(start, floor) > peak:
        raise ScheduleError(
            "Megatron would refuse this: the warmup must be shorter than the decay, "
            "and --min-lr and --lr-warmup-init may not be above --lr."
        )
    shape = style
    if style == "WSD":
        decay = decay._replace(begin=decay.end - flags.whole(f"lr_wsd_decay_{unit}") * per_unit)
        shape = _COOLDOWNS[flags.choice("lr_wsd_decay_style", _COOLDOWNS, "exponential")]
        if "lr_wsd_decay_style" not in flags:
            facts.note("this cooldown is exponential, which is Megatron's default.")
    if style in ("WSD", "inverse-square-root") and (
        warmup.clock != stages or decay.clock != stages
    ):
        raise cannot_reproduce(f"{style} over tokens", "the forks that have it differ")
    phases = _Phases(style, shape, start, peak, floor, warmup, decay)
    _note_ends(phases, total, facts)
    return _schedule(phases, total)


def _checked_unit(flags: Config, facts: Facts) -> str:
    """The unit of the script's lengths, once no flag is found that would be misread."""
    evidence.check_settings(flags, facts, "megatron", _SETTINGS)
    unit, other = ("samples", "iters") if "train_samples" in flags else ("iters", "samples")
    for name in filter(flags.is_on, flags.values):
        if _UNKNOWN_PACE.match(name):
            raise cannot_reproduce(flags.spelt(name), "it changes how much each step consumes")
        if name in _NOTED and flags.get(name) != "constant":
            facts.note(f"{flags.spelt(name)} {_NOTED[name]}.")
        if name in _SETTINGS | {"train_iters"} and name.endswith(other):
            raise ScheduleError(f"{flags.spelt(name)} cannot be used with --train-{unit}.")
    return unit


def _check_tokens_per_step(flags: Config, facts: Facts, batch: int) -> None:
    """Curriculum learning shortens the first samples, and only the DeepSpeed config tells."""
    tokens = batch * flags.whole("seq_length", least=1)
    facts.agree("tokens_per_step", tokens, "--seq-length times the batch")
    path = flags.find_file("deepspeed_config")
    script = flags.script.text if flags.script else ""
    switched_off = set(_CURRICULUM_SWITCH.findall(script.lower())) == {"false"}
    texts = ["" if switched_off else script, documents.read_text(path) if path else ""]
    if any(map(_CURRICULUM.search, texts)) and not facts.run.tokens_per_step:
        reason = f"curriculum learning may be on, and would change the tokens in a step. {IDENTIFY}"
        raise Question(reason, {"tokens_per_step": tokens}, "If it is off, give")


def _length(flags: Config, facts: Facts, unit: str, stages: list[_Stage]) -> tuple[int, int]:
    """The planned length in its unit, and the steps that are run."""
    if f"train_{unit}" not in flags:
        steps = facts.need("steps", "the script has no --train-iters or --train-samples")
        return steps, steps
    length = flags.whole(f"train_{unit}", least=1)
    total = length if unit == "iters" else _steps_for(length, stages)
    if "train_tokens" in flags:
        samples = flags.whole("train_tokens", least=1) / flags.whole("seq_length", least=1)
        total = min(total, math.ceil(_Span(stages, 0, samples).step(samples)))
    return length, facts.agree("steps", total, f"--train-{unit}")


def _warmup(flags: Config, unit: str, per_unit: int, end: int) -> float:
    samples = flags.whole(f"lr_warmup_{unit}", 0) * per_unit
    if "lr_warmup_fraction" not in flags:
        return samples
    if samples:
        raise ScheduleError(f"give --lr-warmup-fraction or --lr-warmup-{unit}, not both.")
    return flags.number("lr_warmup_fraction") * end


def _in_tokens(flags: Config, facts: Facts, warmup: _Span, decay: _Span) -> tuple[_Span, _Span]:
    """The two phases, with any length in tokens in place of the other."""
    if "lr_warmup_tokens" not in flags and "lr_decay_tokens" not in flags:
        return warmup, decay
    facts.note("Megatron-DeepSpeed counts tokens one step late.")
    per_sample = flags.whole("seq_length", least=1)
    late = [stage._replace(step=stage.step + 1) for stage in warmup.clock]
    if "lr_warmup_tokens" in flags:
        warmup = _Span(late, 0, flags.whole("lr_warmup_tokens") / per_sample)
        begin = warmup.end
    else:  # the decay starts from the count at the warmup's end, if a step falls exactly there
        last = warmup.step(warmup.end)
        before = [stage for stage in warmup.clock if stage.step < last]
        begin = warmup.end - before[-1].batch if before and last % 1 == 0 else 0
    if "lr_decay_tokens" in flags:
        decay = _Span(late, begin, flags.whole("lr_decay_tokens", least=1) / per_sample)
    return warmup, decay


def _note_ends(phases: _Phases, total: int, facts: Facts) -> None:
    last = phases.decay.step(phases.decay.end)
    if phases.style != "constant" and last + 1 < total:
        facts.note(f"the rate stays at --min-lr from step {last:,.0f} of {total:,}.")
    elif phases.style in ("linear", "cosine", "WSD") and last > total + 1:
        facts.note(f"the run stops at step {total:,}, before the decay ends at {last:,.0f}.")
    if phases.warmup.step(phases.warmup.end) >= total:
        facts.note("this never reaches its peak: the warmup fills the run.")


def _stages(flags: Config, facts: Facts, unit: str, batch_matters: bool) -> list[_Stage]:
    if "global_batch_size" in flags:
        batch = flags.whole("global_batch_size", least=1)
        facts.agree("samples_per_step", batch, "--global-batch-size")
    elif batch_matters:
        batch = facts.need("samples_per_step", "the script has no --global-batch-size")
    else:
        batch = 1  # it cancels out
    if "rampup_batch_size" not in flags:
        return [_Stage(0, 0, batch)]
    words = flags.text("rampup_batch_size").split()
    if len(words) != 3 or unit != "samples":
        raise ScheduleError("--rampup-batch-size needs three numbers, and --train-samples.")
    size, growth, span = (
        Config({"--rampup-batch-size": word}).whole("rampup_batch_size", least=1) for word in words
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
        reached = samples + steps * pace
        if reached <= span and int(reached / (span / raises)) < level:
            steps += 1
        stage = _Stage(step + steps, samples + steps * pace, size + level * growth)
        if not steps:
            stages.pop()
        stages.append(stage)
    return stages


def _steps_for(samples: int, stages: list[_Stage]) -> int:
    """Megatron leaves out a last batch that is not full."""
    step, before, batch = [stage for stage in stages if stage.samples <= samples][-1]
    if not step + (samples - before) // batch:
        raise ScheduleError("--train-samples is less than one batch.")
    return step + (samples - before) // batch


def _schedule(phases: _Phases, total: int) -> Schedule:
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


def _decay(phases: _Phases, stage: _Stage, after_warmup: int) -> Iterator[Part]:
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
