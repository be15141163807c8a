"""PyTorch's schedulers, named by class: Hydra's `_target_` and LightningCLI's `class_path`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.importers import rate_names, torch_classes
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import IDENTIFY, Question, ask, cannot_reproduce
from lrplan.importers.torch_classes import CLASSES, Drawn, Stepping

_MODULE = "torch.optim.lr_scheduler."
_COMBINERS = ("SequentialLR", "ChainedScheduler")
_NOT_ARGUMENTS = {"_target_", "_partial_", "_convert_", "_recursive_", "interval", "frequency"}
_SETS_THE_RATE = re.compile("StochasticWeightAveraging|LearningRateFinder")
_SWITCH = re.compile(r"(use|enable|with)_(lr_)?sched\w*")
_MAX_DEPTH = 6

Place = tuple[str, ...]


class _Named(NamedTuple):
    """A class and its arguments."""

    path: str
    arguments: Config

    @property
    def kind(self) -> str:
        return self.path.removeprefix(_MODULE)


def recognises_hydra(config: Config) -> bool:
    return any("_target_" in section for _, section in _schedulers(config))


def recognises_lightning(config: Config) -> bool:
    return any("class_path" in section for _, section in _schedulers(config))


def convert(config: Config, facts: Facts) -> Schedule:
    found = dict(_schedulers(config))
    if not found:
        raise ScheduleError(f"it names no scheduler class of PyTorch. {IDENTIFY}.")
    if len({repr(section.written) for section in found.values()}) > 1:
        names = ", ".join(quoted(".".join(place)) for place in found)
        reason = f"it has several schedulers that differ: {names}"
        raise Question(reason, {"section": None}, "To choose one, name the section around it with")
    place, section = next(iter(found.items()))
    scheduler = _named(section)
    _check_known(scheduler)
    _check_nothing_else_acts(config, list(found), facts)
    base = 0.0 if scheduler.kind in torch_classes.OWN_RATES else _base(config, place, facts)
    tick = 1
    if _interval(config, place, facts) == "epoch":
        tick = facts.need("steps_per_epoch", "the scheduler is stepped once an epoch")
    use = Stepping(base, _length(config, facts), tick)
    return torch_classes.finished(_drawn(scheduler, use, facts), use)


def _walk(config: Config, place: Place = ()) -> Iterator[tuple[Place, Config]]:
    """Every section, but for those inside a scheduler."""
    yield place, config
    if len(place) < _MAX_DEPTH and not _is_scheduler(config):
        for name, child in config.children.items():
            yield from _walk(child, (*place, name))


def _class_path(section: Config) -> str:
    return str(section.get("_target_") or section.get("class_path") or "")


def _is_scheduler(section: Config) -> bool:
    path = _class_path(section)
    short = "class_path" in section and path in (*CLASSES, "ReduceLROnPlateau")
    return short or path.startswith(_MODULE) or path.endswith("cli.ReduceLROnPlateau")


def _schedulers(config: Config) -> Iterator[tuple[Place, Config]]:
    return ((place, section) for place, section in _walk(config) if _is_scheduler(section))


def _named(section: Config) -> _Named:
    if "class_path" in section:
        return _Named(_class_path(section), section.section("init_args"))
    arguments = {name: v for name, v in section.values.items() if name not in _NOT_ARGUMENTS}
    return _Named(_class_path(section), Config(arguments))


def _check_known(scheduler: _Named) -> None:
    if scheduler.kind.endswith("ReduceLROnPlateau"):
        raise cannot_reproduce("ReduceLROnPlateau", "it follows a metric, not the step")
    if scheduler.kind not in (*CLASSES, *_COMBINERS):
        raise cannot_reproduce(quoted(scheduler.path), f"its curve is code. {IDENTIFY}")


def _check_nothing_else_acts(config: Config, places: list[Place], facts: Facts) -> None:
    """Settings outside the scheduler can show that the user's own code adds to it or drops it."""
    tool = "lightning" if recognises_lightning(config) else "hydra"
    for place, section in _walk(config):
        if callback := _SETS_THE_RATE.search(str(section.get("callbacks"))):
            raise cannot_reproduce(f"the callback {callback[0]}", "it sets the rate itself")
        if place in places or rate_names.is_profiler(place):
            continue
        for name in section.values:
            warms_up = "warm" in name and rate_names.is_scheduling(name)
            switched_off = _SWITCH.fullmatch(name) and not section.is_on(name)
            if switched_off or (warms_up and section.is_on(name)):
                facts.confirm(tool, f"it sets {quoted(name)} beside PyTorch's scheduler")


def _base(config: Config, scheduler: Place, facts: Facts) -> float:
    """The rate of the optimizer that is nearest to the scheduler."""
    for depth in reversed(range(len(scheduler))):
        rates = {
            arguments.number("lr")
            for place, section in _walk(config)
            if place[:depth] == scheduler[:depth] and (arguments := _optimizer(place, section))
        }
        if len(rates) == 1:
            return facts.agree("learning_rate", rates.pop(), "the optimizer's lr")
        if rates:
            break
    return float(facts.need("learning_rate", "no single optimizer in the file states an lr"))


def _optimizer(place: Place, section: Config) -> Config | None:
    is_named = "optim" in _class_path(section).lower() or (place and "optim" in place[-1])
    arguments = _named(section).arguments
    return arguments if is_named and "lr" in arguments else None


def _interval(config: Config, scheduler: Place, facts: Facts) -> str:
    sections = dict(_walk(config))
    # Lightning's own dict has `interval` beside `scheduler`.
    beside = scheduler[:-1] if scheduler[-1:] == ("scheduler",) else scheduler
    for section in (sections[scheduler], sections[beside]):
        if section.whole("frequency", 1) != 1:
            raise cannot_reproduce("frequency", "lrplan follows only a frequency of 1")
        if "interval" in section and "interval" not in facts.given:
            return section.choice("interval", ("step", "epoch"))
    if "interval" not in facts.given and _stepped_by_lightning_cli(sections, scheduler):
        facts.note("LightningCLI steps its lr_scheduler once an epoch.")
        return "epoch"
    if "interval" not in facts.given:
        raise ask("the file does not say whether it is stepped each step or each epoch", "interval")
    return str(facts.get("interval"))


def _stepped_by_lightning_cli(sections: dict[Place, Config], scheduler: Place) -> bool:
    """It steps its own `lr_scheduler` each epoch. Projects that want each step override that."""
    section = sections[scheduler]
    is_its_own = scheduler in (("lr_scheduler",), ("fit", "lr_scheduler"))
    meant_for_steps = _named(section).kind in torch_classes.OWN_RATES
    overridden = any(each.get("interval") == "step" for each in sections.values())
    return is_its_own and "class_path" in section and not (meant_for_steps or overridden)


def _length(config: Config, facts: Facts) -> int | None:
    """Lightning's Trainer stops at the first of its two limits."""
    trainers = [section for place, section in _walk(config) if place[-1:] == ("trainer",)]
    trainer = _named(trainers[0]).arguments if len(trainers) == 1 else Config({})
    if facts.run.steps:
        return facts.run.steps
    limits = []
    if trainer.signed("max_steps", -1) > 0:
        limits.append(trainer.whole("max_steps"))
    if trainer.signed("max_epochs", -1) > 0:
        per_epoch = facts.need("steps_per_epoch", "the run's length is in epochs")
        limits.append(trainer.whole("max_epochs") * per_epoch)
    return min(limits, default=None)


def _drawn(scheduler: _Named, use: Stepping, facts: Facts) -> Drawn:
    _check_known(scheduler)
    if scheduler.kind in CLASSES:
        return torch_classes.from_arguments(scheduler.kind, scheduler.arguments, use, facts)
    children = list(map(_named, scheduler.arguments.sections("schedulers")))
    if not children or any(
        each.kind in (*torch_classes.OWN_RATES, *_COMBINERS) for each in children
    ):
        raise cannot_reproduce(f"this {scheduler.kind}", "give it to from_scheduler")
    if scheduler.kind == "ChainedScheduler":
        return torch_classes.chained([(each.kind, each.arguments) for each in children], use, facts)
    starts = [round(tick) * use.tick for tick in scheduler.arguments.numbers("milestones")]
    if len(starts) != len(children) - 1 or starts != sorted(starts):
        raise ScheduleError("milestones must be in order, and one fewer than schedulers.")

    def over(child: _Named, steps: int | None) -> Drawn:
        return _drawn(child, use._replace(total=steps), facts)

    return torch_classes.sequential([partial(over, each) for each in children], starts, use.total)
