"""Axolotl. It works out the run's length and the warmup itself, and adds a few schedulers."""

from __future__ import annotations

import math

from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.families.phases import ramp
from lrplan.importers import get_scheduler, rate_names, torch_classes, trainer_rules
from lrplan.importers.arcs import Excerpt, Part, StepByStep, arc, assemble
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.get_scheduler import SchedulerCall
from lrplan.importers.questions import ask, cannot_reproduce
from lrplan.importers.trainer_rules import ToolDefaults

_ONLY_AXOLOTL = {
    "sequence_len", "sample_packing", "pretraining_dataset", "evals_per_epoch", "saves_per_epoch",
    "pad_to_sequence_len", "dataset_prepared_path", "cosine_min_lr_ratio",
}  # fmt: skip
_RESTARTS = ("jagged_restart_steps", "relora_steps")
_SETTINGS = {
    "lr_scheduler", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio", "max_steps",
    "lr_quadratic_warmup", "lr_div_factor", "cosine_min_lr_ratio", "cosine_constant_lr_ratio",
    "lr_groups", "relora_prune_ratio", "relora_prune_method", "relora_cpu_offload", "relora",
}  # fmt: skip


def recognises(config: Config) -> bool:
    if _is_logged(config):
        return True
    if config.script or "base_model" not in config or "lr_scheduler_type" in config:
        return False
    return "learning_rate" in config and not config.has_section("lr_scheduler")


def _is_logged(config: Config) -> bool:
    """Whether these are the arguments that Axolotl gave the Trainer, as a tracker has them."""
    return {"lr_scheduler_type", "lr_quadratic_warmup"} <= config.names


def _from_logged(config: Config, facts: Facts) -> Schedule:
    own = {*_SETTINGS, "relora_anneal_steps", "relora_warmup_steps"}
    call = trainer_rules.scheduler_call(config, facts, ToolDefaults("axolotl", None), own)
    kind = config.text("alternate_lr_scheduler_type", call.kind)
    renamed = Config(config.values | {"lr_scheduler": kind}, config.folder)
    return scheduled(renamed, call.peak, call.warmup, call.total, facts)


def convert(config: Config, facts: Facts) -> Schedule:
    if _is_logged(config):
        return _from_logged(config, facts)
    if "lr_scheduler" not in config and not config.names & _ONLY_AXOLOTL:
        facts.confirm("axolotl", "it names no lr_scheduler and shows no tool")
    _check_restarts(config)
    rate_names.check_settings(config, facts, "axolotl", _SETTINGS)
    total = facts.run.steps
    if config.signed("max_steps", -1) > 0:
        total = facts.agree("steps", config.whole("max_steps"), "max_steps")
    elif not total and {"steps_per_epoch", "samples_per_epoch"} & facts.given.keys():
        total = _steps_of_data(config, facts)
    warmup = _warmup(config, facts, total)
    warmup = facts.agree("warmup_steps", 2 if warmup == 1 else warmup, "the file")
    return scheduled(config, facts.peak(config, "learning_rate"), warmup, total, facts)


def scheduled(
    config: Config, peak: float, warmup: int, total: int | None, facts: Facts
) -> Schedule:
    """The config's schedule, once its lengths are known."""
    _check_restarts(config)
    name = config.text("lr_scheduler", "cosine").lower()
    special = name in ("one_cycle", "rex")
    kind = "cosine" if special else get_scheduler.kind_in(config, "lr_scheduler", "cosine")
    call = SchedulerCall(kind, peak, warmup, total, config.section("lr_scheduler_kwargs"))
    if replaced := trainer_rules.deepspeed_instead(call, config, facts):
        return replaced
    floor = peak * config.number("cosine_min_lr_ratio", 0)
    if kind != "cosine" or not (special or floor or config.switch("lr_quadratic_warmup")):
        return get_scheduler.schedule(call, facts)
    total = get_scheduler.known_length(total)
    if name == "one_cycle":
        return _one_cycle(call, total, facts)
    if name == "rex":
        return assemble(_rex(peak, floor, warmup, total), total)
    return assemble(_cosine(config, peak, floor, warmup, total), total)


def _check_restarts(config: Config) -> None:
    for name in filter(config.is_on, _RESTARTS):
        raise cannot_reproduce(name, "lrplan does not know ReLoRA's restarts")


def _steps_of_data(config: Config, facts: Facts) -> int:
    """Axolotl rounds once for the whole run, where the Trainer rounds each epoch."""
    epochs, packed = config.positive("num_epochs", 1), config.switch("sample_packing")
    per_epoch = facts.get("steps_per_epoch")
    if packed:
        per_epoch = facts.need("steps_per_epoch", "with sample_packing, samples do not tell steps")
        dropped = math.ceil(epochs) if config.switch("dataloader_drop_last") else 0
        return max(math.floor(per_epoch * epochs) - dropped, 1)
    if samples := facts.get("samples_per_epoch"):
        return math.ceil(int(samples) * epochs / _batch(config, facts))
    fewest, most = math.floor((per_epoch - 1) * epochs) + 1, math.ceil(per_epoch * epochs)
    if fewest < most:
        raise ask(
            f"Axolotl rounds once, not each epoch, so this takes {fewest:,} to {most:,} steps. "
            "It logs the number as 'Maximum number of steps set at'",
            "samples_per_epoch" if config.signed("max_steps", -1) > 0 else "steps",
        )
    return int(most)


def _batch(config: Config, facts: Facts) -> int:
    if facts.run.samples_per_step:
        return facts.run.samples_per_step
    each = config.whole("micro_batch_size", 1, least=1)
    each *= config.whole("gradient_accumulation_steps", 1, least=1)
    processes: int = facts.need("world_size", "the batch depends on the number of processes")
    return config.whole("batch_size", each, least=1) * processes


def _warmup(config: Config, facts: Facts, total: int | None) -> int:
    if config.is_on("warmup_steps") and config.is_on("warmup_ratio"):
        raise ScheduleError("Axolotl refuses warmup_steps and warmup_ratio together.")
    if "warmup_steps" in config:
        return config.whole("warmup_steps")
    share = config.number("warmup_ratio", 0.03)
    if not share:
        return 0
    if str(config.get("rl")).lower() in ("grpo", "ebft"):  # these leave the share to the Trainer
        return math.ceil(share * get_scheduler.known_length(total))
    if "max_steps" in config and "warmup_steps" in facts.given:
        return int(facts.get("warmup_steps"))
    steps = int(share * _warmup_base(config, facts, get_scheduler.known_length(total)))
    if "warmup_ratio" in config:
        return steps
    facts.note("with no warmup set, Axolotl warms up for 3% of the run, up to 100 steps.")
    return min(steps, 100)


def _warmup_base(config: Config, facts: Facts, total: int) -> int:
    """The length that the warmup is a share of."""
    streams = config.is_on("pretraining_dataset") or config.is_on("streaming")
    if streams or config.signed("max_steps", -1) <= 0:
        return total
    if "samples_per_epoch" not in facts.given:
        why = "Axolotl's warmup is a share of max_steps or of the data, whichever is shorter"
        shortest = (facts.need("steps_per_epoch", why) - 1) * config.positive("num_epochs", 1)
        if shortest >= total and "rl" not in config:
            return total
    data = _steps_of_data(config, facts)
    return data if "rl" in config else min(data, total)


def _cosine(config: Config, peak: float, floor: float, warmup: int, total: int) -> list[Part]:
    rise: Part = arc(0, peak, 0, warmup)
    end = total
    if config.switch("lr_quadratic_warmup"):
        floor = 0
        if warmup:
            rise = Excerpt(0, ramp(0, peak, over=warmup) * ramp(0, 1, over=warmup))
    elif config.is_on("cosine_constant_lr_ratio"):
        end = int(total * config.number("cosine_constant_lr_ratio"))
        if end <= warmup:
            raise cannot_reproduce("cosine_constant_lr_ratio", "it ends the decay in the warmup")
    return [rise, arc(peak, floor, warmup, max(end, warmup + 1), "cosine")]


def _one_cycle(call: SchedulerCall, total: int, facts: Facts) -> Schedule:
    stated = {"max_lr": call.peak, "total_steps": total, "pct_start": call.warmup / total}
    use = torch_classes.Stepping(call.peak, total)
    arguments = Config(stated | call.kwargs.values)
    drawn = torch_classes.from_arguments("OneCycleLR", arguments, use, facts)
    return torch_classes.finished(drawn, use)


def _rex(peak: float, floor: float, warmup: int, total: int) -> list[Part]:
    """Its clock runs one step ahead."""

    def rate(step: int) -> float:
        left = (total - step - 1) / max(total - warmup, 1)
        return floor + (peak - floor) * left / (0.1 + 0.9 * left)

    return [arc(0, peak, -1, warmup - 1), StepByStep(warmup, rate, "lr_scheduler")]
