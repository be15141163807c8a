"""A serialised Keras schedule: on its own, or inside an optimizer or a compiled model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

from lrplan.core.errors import ScheduleError, quoted
from lrplan.core.schedule import Schedule
from lrplan.families.cycles import restarts
from lrplan.families.endless import constant, exponential, step_decay
from lrplan.importers.arcs import Arc, arc, assemble, endless, flat, power_law, snap, tidy, within
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.formats import own_forms
from lrplan.importers.questions import NoSchedule, cannot_reproduce
from lrplan.spec.data import from_dict

_OURS = ("lrplan>Schedule", "lrplan>LiveRate")
_DECAYING = ("initial_learning_rate", "decay_steps")
_SETTINGS = {
    "CosineDecay": (*_DECAYING, "alpha", "warmup_target", "warmup_steps"),
    "CosineDecayRestarts": (
        "initial_learning_rate",
        "first_decay_steps",
        "t_mul",
        "m_mul",
        "alpha",
    ),
    "ExponentialDecay": (*_DECAYING, "decay_rate", "staircase"),
    "InverseTimeDecay": (*_DECAYING, "decay_rate", "staircase"),
    "PolynomialDecay": (*_DECAYING, "end_learning_rate", "power", "cycle"),
    "PiecewiseConstantDecay": ("boundaries", "values"),
}


def recognises(config: Config) -> bool:
    rate = config.children.get("learning_rate", config)
    return {"class_name", "config"} <= rate.names


def convert(config: Config, facts: Facts) -> Schedule:
    if "compile_config" in config:
        config = config.section("compile_config").section("optimizer")
    inner = config.section("config") if "config" in config else config
    if "inner_optimizer" in inner:
        inner = inner.section("inner_optimizer").section("config")
    if "learning_rate" in inner:
        if inner.whole("gradient_accumulation_steps", 1) > 1 and not _is_ours(inner):
            raise cannot_reproduce(
                "gradient_accumulation_steps",
                "it makes the schedule count batches, not updates. Give the schedule alone",
            )
        if not isinstance(inner.get("learning_rate"), dict):
            facts.note("the optimizer has a fixed rate. A callback may have changed it as it ran.")
            return endless(constant, inner.number("learning_rate"), facts.stop(None))
        config = inner.section("learning_rate")
    if "class_name" not in config or "layers" in inner:
        raise NoSchedule("this Keras model was saved without an optimizer's settings.")
    if config.get("registered_name") in _OURS:
        return own_forms.bound(from_dict(config.section("config").value("schedule")), facts)
    kind = config.text("class_name")
    if kind not in _SETTINGS or "keras" not in config.text("module", "keras"):
        raise cannot_reproduce(
            f"the class {quoted(kind)}", f"it is none of Keras's own ({', '.join(_SETTINGS)})"
        )
    settings = Config({key: _plain(v) for key, v in config.section("config").values.items()})
    settings.allow([*_SETTINGS[kind], "name"], kind)
    if kind == "PiecewiseConstantDecay":
        return _piecewise(settings, facts)
    peak = settings.number("initial_learning_rate")
    if kind == "CosineDecayRestarts":
        return _restarts(peak, settings, facts)
    decay = {"CosineDecay": _cosine, "PolynomialDecay": _polynomial}.get(kind)
    steps = settings.positive("decay_steps")
    if decay:
        return decay(peak, steps, settings, facts)
    return _decaying(kind == "ExponentialDecay", peak, steps, settings, facts)


def _is_ours(optimizer: Config) -> bool:
    """lrplan's own schedule counts updates, whatever the accumulation."""
    return optimizer.children.get("learning_rate", optimizer).get("registered_name") in _OURS


def _plain(value: Any) -> Any:
    """Keras wraps tuples, tensors and NumPy numbers when it saves them."""
    if isinstance(value, dict) and isinstance(value.get("config"), dict):
        return value["config"].get("value")
    return value


def _cosine(start: float, steps: float, settings: Config, facts: Facts) -> Schedule:
    peak, warmup = start, settings.number("warmup_steps", 0)
    if "warmup_target" in settings:
        peak = settings.number("warmup_target")
    elif warmup:
        facts.note("Keras ignores warmup_steps, as there is no warmup_target.")
        warmup = 0
    end = peak * settings.number("alpha", 0)
    pieces = [arc(start, peak, 0, warmup), arc(peak, end, warmup, warmup + steps, "cosine")]
    if warmup:
        facts.note(
            f"decay_steps leaves out the warmup, so the decay ends at {warmup + steps:,.0f}."
        )
    return assemble([*pieces, flat(end, warmup + steps)], facts.stop(math.ceil(warmup + steps)))


def _polynomial(peak: float, steps: float, settings: Config, facts: Facts) -> Schedule:
    end, power = settings.number("end_learning_rate", 1e-4), settings.positive("power", 1)
    if end > peak:
        facts.note(f"this rises, as end_learning_rate ({end:g}) is above the initial rate.")
    if not settings.switch("cycle"):
        pieces = [arc(peak, end, 0, steps, power), flat(end, steps)]
        return assemble(pieces, facts.stop(math.ceil(steps)))
    total = facts.need("steps", "with cycle on, every cycle has a curve of its own")
    # Each cycle is the end of a longer decay from step 0, and keeps its last step.
    cycles = (
        arc(peak, end, 0, (i + 1) * steps, power, i and math.floor(snap(i * steps)) + 1)
        for i in count()
    )
    return assemble(cycles, total)


def _decaying(
    geometric: bool, peak: float, steps: float, settings: Config, facts: Facts
) -> Schedule:
    rate = settings.positive("decay_rate") if geometric else settings.number("decay_rate")
    stairs, total = settings.switch("staircase"), facts.stop(None)
    if stairs and steps % 1:
        total = facts.need("steps", "decay_steps is not whole, so the stairs are uneven")
        levels = (peak * rate**i if geometric else peak / (1 + rate * i) for i in count())
        return assemble((flat(level, i * steps) for i, level in enumerate(levels)), total)
    if geometric and steps % 1:
        return endless(exponential, peak, total, gamma=rate ** (1 / steps))
    if geometric:
        family = step_decay if stairs else exponential
        return endless(family, peak, total, gamma=rate, every=int(steps))
    law = power_law(peak, steps / rate, 1) if rate else constant(peak)
    return within(law, total, int(steps) if stairs else 1)


def _restarts(peak: float, settings: Config, facts: Facts) -> Schedule:
    period, growth = settings.positive("first_decay_steps"), settings.positive("t_mul", 2)
    shrink, floor = settings.number("m_mul", 1), peak * settings.number("alpha", 0)
    whole = period % 1 == growth % 1 == 0
    if whole and floor <= peak and (shrink == 1 or (not floor and 0 < shrink < 1)):
        total, end = facts.stop(None), tidy(floor)
        return endless(restarts, peak, total, period=period, growth=growth, decay=shrink, end=end)
    total = facts.need("steps", "with these t_mul, m_mul and alpha, each cycle is written out")
    if growth < 1 and total > period / (1 - growth):
        raise cannot_reproduce("t_mul", "its cycles shrink to nothing before the run ends")

    def cycles() -> Iterator[Arc]:
        begin = 0.0
        for i in count():
            end = begin + period * growth**i
            yield arc(floor + (peak - floor) * shrink**i, floor, begin, end, "cosine")
            begin = end

    return assemble(cycles(), total)


def _piecewise(settings: Config, facts: Facts) -> Schedule:
    values = settings.numbers("values")
    changes = [math.floor(boundary) + 1 for boundary in settings.numbers("boundaries")]
    if len(values) != len(changes) + 1 or changes != sorted(changes):
        raise ScheduleError("boundaries must be in order, and one fewer than values.")
    facts.note("a boundary step keeps the old rate, so each change comes one step later.")
    return assemble(map(flat, values, [0, *changes]), facts.stop(None))
