"""The flags of Megatron-LM, and the lengths in tokens that Megatron-DeepSpeed adds.

Tokens are counted after the scheduler is stepped, so a phase measured in them runs one step late.
"""

from __future__ import annotations

import math
import re

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.importers import arcs, rate_names
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.megatron_scheduler import (
    BatchStage,
    MegatronPhases,
    SampleRange,
    ramp_up,
    schedule_of,
    steps_for,
)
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
_IN_TOKENS = {"train_tokens", "lr_warmup_tokens", "lr_decay_tokens"}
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


def recognises(config: Config) -> bool:
    return any(map(_SIGN.match, config.spellings.values()))


def convert(flags: Config, facts: Facts) -> Schedule:
    unit = _checked_unit(flags, facts)
    style = flags.choice("lr_decay_style", _STYLES, "linear")
    in_tokens = bool(flags.values.keys() & _IN_TOKENS)
    batch_matters = in_tokens or unit == "samples" or style == "inverse-square-root"
    stages = _stages(flags, facts, unit, batch_matters)
    if in_tokens:
        _check_tokens_per_step(flags, facts, stages[-1].batch)
    length, total = _length(flags, facts, unit, stages)
    warmup, decay = _intervals(flags, facts, unit, length, stages)
    if style in ("WSD", "inverse-square-root") and not warmup.clock == decay.clock == stages:
        raise cannot_reproduce(f"{style} over tokens", "the forks that have it differ")
    peak = facts.peak(flags, "lr")
    start, floor = flags.number("lr_warmup_init", 0), flags.number("min_lr", 0)
    if decay.begin >= decay.end or max(start, floor) > peak:
        raise ScheduleError(
            "Megatron would refuse this: the warmup must be shorter than the decay, "
            "and --min-lr and --lr-warmup-init may not be above --lr."
        )
    shape = style
    if style == "WSD":
        cooldown = _samples(flags.whole(f"lr_wsd_decay_{unit}"), unit, stages)
        decay = decay._replace(begin=decay.end - cooldown)
        shape = _COOLDOWNS[flags.choice("lr_wsd_decay_style", _COOLDOWNS, "exponential")]
        if "lr_wsd_decay_style" not in flags:
            facts.note("this cooldown is exponential, which is Megatron's default.")
    phases = MegatronPhases(style, shape, start, peak, floor, warmup, decay)
    _note_ends(phases, total, facts)
    return schedule_of(phases, total)


def _checked_unit(flags: Config, facts: Facts) -> str:
    """The unit of the script's lengths, once no flag is found that would be misread."""
    rate_names.check_settings(flags, facts, "megatron", _SETTINGS)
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


def _length(flags: Config, facts: Facts, unit: str, stages: list[BatchStage]) -> tuple[int, int]:
    """The planned length in its unit, and the steps that are run."""
    if f"train_{unit}" not in flags:
        steps = facts.need("steps", "the script has no --train-iters or --train-samples")
        return steps, steps
    length = flags.whole(f"train_{unit}", least=1)
    total = length if unit == "iters" else steps_for(length, stages)
    if "train_tokens" in flags:
        samples = flags.whole("train_tokens", least=1) / flags.whole("seq_length", least=1)
        total = min(total, math.ceil(SampleRange(stages, 0, samples).step(samples)))
    return length, facts.agree("steps", total, f"--train-{unit}")


def _samples(length: int, unit: str, stages: list[BatchStage]) -> int:
    return length * stages[-1].batch if unit == "iters" else length


def _intervals(
    flags: Config, facts: Facts, unit: str, length: int, stages: list[BatchStage]
) -> tuple[SampleRange, SampleRange]:
    """The warmup and the decay."""
    decay_length = flags.whole(f"lr_decay_{unit}", length, least=1)
    end = _samples(decay_length, unit, stages)
    warmup: float = _samples(flags.whole(f"lr_warmup_{unit}", 0), unit, stages)
    if "lr_warmup_fraction" in flags:
        if warmup:
            raise ScheduleError(f"give --lr-warmup-fraction or --lr-warmup-{unit}, not both.")
        warmup = flags.number("lr_warmup_fraction") * end
        if decay_length != length:
            facts.note("--lr-warmup-fraction is a share of the decay's length, not of the run's.")
    return _in_tokens(
        flags, facts, SampleRange(stages, 0, warmup), SampleRange(stages, warmup, end)
    )


def _in_tokens(
    flags: Config, facts: Facts, warmup: SampleRange, decay: SampleRange
) -> tuple[SampleRange, SampleRange]:
    """The two phases, with any length in tokens in place of the other."""
    if "lr_warmup_tokens" not in flags and "lr_decay_tokens" not in flags:
        return warmup, decay
    facts.note("Megatron-DeepSpeed counts tokens one step late.")
    per_sample = flags.whole("seq_length", least=1)
    late = [stage._replace(step=stage.step + 1) for stage in warmup.clock]
    if "lr_warmup_tokens" in flags:
        warmup = SampleRange(late, 0, flags.whole("lr_warmup_tokens") / per_sample)
        begin = warmup.end
    else:  # the decay starts from the count at the warmup's end, if a step falls exactly there
        last = warmup.step(warmup.end)
        before = [stage for stage in warmup.clock if stage.step < last]
        begin = warmup.end - before[-1].batch if before and last % 1 == 0 else 0
    if "lr_decay_tokens" in flags:
        decay = SampleRange(late, begin, flags.whole("lr_decay_tokens", least=1) / per_sample)
    return warmup, decay


def _note_ends(phases: MegatronPhases, total: int, facts: Facts) -> None:
    last = phases.decay.step(phases.decay.end)
    if phases.style != "constant" and last + 1 < total:
        facts.note(f"the rate stays at --min-lr from step {last:,.0f} of {total:,}.")
    elif phases.style in ("linear", "cosine", "WSD") and last > total + 1:
        facts.note(f"the run stops at step {total:,}, before the decay ends at {last:,.0f}.")
    if phases.warmup.step(phases.warmup.end) >= total:
        facts.note("this never reaches its peak: the warmup fills the run.")


def _stages(flags: Config, facts: Facts, unit: str, batch_matters: bool) -> list[BatchStage]:
    if "global_batch_size" in flags:
        batch = flags.whole("global_batch_size", least=1)
        facts.agree("samples_per_step", batch, "--global-batch-size")
    elif batch_matters:
        batch = facts.need("samples_per_step", "the script has no --global-batch-size")
    else:
        batch = 1  # it cancels out
    if "rampup_batch_size" not in flags:
        return [BatchStage(0, 0, batch)]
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
    return ramp_up(size, growth, raises, span)
