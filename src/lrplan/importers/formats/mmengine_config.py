"""The config of MMEngine, and so of MMDetection, MMSegmentation, XTuner and the rest."""

from __future__ import annotations

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.importers import mmengine_schedulers
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import IDENTIFY, NoSchedule, cannot_reproduce
from lrplan.importers.syntax.python_files import MISSING_BASES

_HOOK = "ParamSchedulerHook"
_NEEDED = ("optim_wrapper", "param_scheduler", "train_cfg")


def recognises(config: Config) -> bool:
    inherits = config.is_on(MISSING_BASES) and "lr_config" not in config  # which is MMCV 1.x's
    return inherits or bool(config.names & {"optim_wrapper", "param_scheduler"})


def convert(config: Config, facts: Facts) -> Schedule:
    _check_bases(config, facts)
    if "optim_wrapper" not in config and "param_scheduler" not in config:
        raise NoSchedule("it has no optim_wrapper, so it trains nothing.")
    hook = config.section("default_hooks").section("param_scheduler")
    if (kind := hook.text("type", _HOOK)).rpartition(".")[2] != _HOOK:
        raise cannot_reproduce(f"the hook {quoted(kind)}", f"its curve is code. {IDENTIFY}")
    wrapper = config.section("optim_wrapper")
    if "optimizer" not in wrapper and len(wrapper.children) > 1:
        raise cannot_reproduce("optim_wrapper", f"it has several optimizers. {IDENTIFY}")
    if wrapper.is_on("paramwise_cfg") or "constructor" in wrapper:
        facts.note("optim_wrapper may give some parameters another rate. This is the main one.")
    if wrapper.whole("accumulative_counts", 1) > 1:
        facts.note("a step here is an iteration, as in MMEngine: see accumulative_counts.")
    base = facts.peak(wrapper.section("optimizer"), "lr") * _scaling(config, facts)
    total, by_epoch = _length(config.section("train_cfg"), facts)
    run = mmengine_schedulers.RunnerLoop(base, total, by_epoch)
    return mmengine_schedulers.schedule(config.sections("param_scheduler"), run, facts)


def _check_bases(config: Config, facts: Facts) -> None:
    """Without a base, a file counts only if it replaces all that the base could have said."""
    if not config.is_on(MISSING_BASES):
        return
    missing = ", ".join(map(repr, config.items(MISSING_BASES)))
    replaced = isinstance(config.get("param_scheduler"), list)
    if not replaced or not all(name in config for name in _NEEDED):
        raise ScheduleError(
            f"it inherits from {missing}, which lrplan cannot find. Give the file in its own "
            "tree, or the whole config that MMEngine saved in its work_dir."
        )
    facts.note(f"{missing} could not be found. This takes auto_scale_lr to be off there.")


def _scaling(config: Config, facts: Facts) -> float:
    scaling = config.section("auto_scale_lr")
    if not scaling.switch("enable"):
        return 1
    batch = facts.run.samples_per_step
    if batch is None:
        processes = facts.need("world_size", "auto_scale_lr scales the rate by the whole batch")
        batch = config.section("train_dataloader").whole("batch_size") * processes
    return batch / scaling.positive("base_batch_size")


def _length(loop: Config, facts: Facts) -> tuple[int, bool]:
    """The run's iterations, and whether its loop has epochs."""
    if "max_iters" in loop:
        return loop.whole("max_iters", least=1), False
    if "max_epochs" not in loop:
        raise ScheduleError("train_cfg has neither max_epochs nor max_iters.")
    per_epoch = facts.need("steps_per_epoch", "max_epochs needs the iterations in an epoch")
    # XTuner's loop takes epochs, but counts iterations.
    by_epoch = loop.text("type", "EpochBasedTrainLoop").rpartition(".")[2] != "TrainLoop"
    return int(loop.positive("max_epochs") * per_epoch), by_epoch
