"""The rate of one optimizer that `FromFit` looks after."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from lrplan.core import arguments
from lrplan.core import schedule as core
from lrplan.core.errors import ScheduleError
from lrplan.keras.optimizer_rate import Schedule, accumulation_of, rate_dtype
from lrplan.keras.progress import Progress
from lrplan.spec.data import from_dict

_FLOAT32_ROUNDING = 1e-6


@keras.saving.register_keras_serializable(package="lrplan")
class LiveRate:
    """Stands in for a `Schedule` as one optimizer's `learning_rate`, and is saved as one.

    The run's progress is kept here, so that the user's `Schedule` can be used again. It is a plain
    callable because Keras lets no callback write the rate of a `LearningRateSchedule`.
    """

    def __init__(self, given: Schedule, optimizer: Any) -> None:
        self.given, self.optimizer = given, optimizer
        self.rate = Schedule(given.plan, accumulation_of(optimizer))
        self.rate.schedule, self.rate.progress = given.schedule, replace(given.progress)
        self.followed = given.schedule if given.schedule.is_complete else None
        """The schedule of the updates so far, if that is known."""
        self.model: Any = None
        self.name = ""
        self.skips = False
        """Whether loss scaling may leave batches out."""
        self.was_read = False
        self.was_restored = False
        """Whether weights were loaded since `fit` was called, or since its first epoch began."""
        self._scale = keras.Variable(self.progress.scale, dtype=rate_dtype(), trainable=False)

    def __call__(self) -> Any:
        self.was_read = True
        return self.rate.planned(self.optimizer._iterations) * self._scale.value

    @property
    def progress(self) -> Progress:
        return self.rate.progress

    @property
    def schedule(self) -> core.Schedule:
        return self.rate.schedule

    @property
    def count(self) -> int:
        """The batches that the optimizer has applied."""
        return int(self.optimizer._iterations.numpy())

    @property
    def position(self) -> int:
        return self.count + self.progress.offset

    @property
    def updates(self) -> int:
        """The step of the schedule that the next update will use."""
        return self.position // self.rate.accumulation

    @property
    def knows_its_past(self) -> bool:
        """False if the optimizer's count may have come from weights that were loaded unseen."""
        return bool(self.progress.fit) or self.was_restored or self.given.was_loaded

    def move_to(self, position: int) -> None:
        self.progress.offset = position - self.count

    def follow(self, plan: core.Schedule, schedule: core.Schedule) -> None:
        """Use `schedule` from the next update, and show it on the user's `Schedule` too."""
        self.followed = schedule if schedule.is_complete else None
        for rate in (self.rate, self.given):
            rate.plan, rate.schedule = plan, schedule
            rate.accumulation = accumulation_of(self.optimizer)
        self._recompile()

    def assign(self, value: Any) -> None:
        """Carry on from a rate that a callback wrote, in proportion. Keras's setter calls this."""
        written = arguments.rate("learning_rate", float(keras.ops.convert_to_numpy(value)))
        updates = self.updates
        planned = self.schedule(updates)
        present = planned * self.progress.scale
        if math.isclose(written, present, rel_tol=_FLOAT32_ROUNDING):
            return
        limit = max(written, self.schedule.peak) * (1 + _FLOAT32_ROUNDING)
        if not planned or written / planned * self.schedule.shift(updates).peak > limit:
            raise ScheduleError(
                f"the rate was set to {written:.4g} at step {updates:,}, where the plan has "
                f"{present:.4g}. Kept in proportion, it would pass the plan's peak. Remove what "
                "sets it, or give the new rates as a plan: `FromFit(schedule, start=0)`."
            )
        self.progress.written = written / (planned * self.progress.plateau_scale)
        self.rescale()

    def rescale(self) -> None:
        """Put the progress's scale into effect."""
        scale = self.progress.scale
        if math.isclose(float(self._scale.numpy()), scale, rel_tol=_FLOAT32_ROUNDING / 10):
            return
        self._scale.assign(scale)
        if keras.backend.backend() == "jax":  # the others read the variable as they run
            self._recompile()

    def _recompile(self) -> None:
        """A compiled train step holds the rates that it was traced with."""
        self.model.make_train_function(force=True)
        if self.was_read and keras.backend.backend() == "jax":
            sys.modules["jax"].clear_caches()  # a train step may call functions compiled apart

    def get_config(self) -> dict[str, Any]:
        return self.rate.get_config()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Schedule:
        return Schedule.from_config(config)


class _WeightsEntry(keras.layers.Layer):  # type: ignore[misc]
    """Puts a rate's progress in weights files, which hold no config. `BackupAndRestore` uses them.

    Keras saves the layers that it finds on an optimizer. More variables of the optimizer's own
    would stop it from loading any file that lacks them.
    """

    def __init__(self, live: LiveRate) -> None:
        super().__init__(name="lrplan")
        self.live = live

    def save_own_variables(self, store: Any) -> None:
        saved = {"progress": self.live.progress.to_json(), "schedule": None}
        with suppress(ScheduleError):  # a plain function has no dict form
            saved["schedule"] = json.dumps(self.live.schedule.to_dict())
        store["run"] = np.frombuffer(json.dumps(saved).encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        live = self.live
        live.rate.progress, live.was_restored = Progress(), True
        if "run" in list(store.keys()):
            saved = json.loads(np.asarray(store["run"]).tobytes())
            live.rate.progress = Progress.from_json(saved["progress"])
            if saved["schedule"]:
                live.follow(live.rate.plan, from_dict(json.loads(saved["schedule"])))
        live.rescale()


def attach(model: Any) -> list[LiveRate]:
    """Give a `LiveRate` to each of the model's optimizers that has a schedule of ours."""
    rates: list[LiveRate] = []
    for name, outermost, optimizer in _optimizers(model):
        # The public `learning_rate` evaluates the schedule, on TensorFlow even to replace it.
        rate = optimizer._learning_rate
        if isinstance(rate, core.Schedule):
            rate = Schedule(rate)
        if isinstance(rate, Schedule):
            optimizer._learning_rate = rate = LiveRate(rate, optimizer)
            optimizer.lrplan = _WeightsEntry(rate)
        if isinstance(rate, LiveRate) and rate not in rates:
            rate.model, rate.name, rate.was_restored = model, name, False
            rate.skips = isinstance(outermost, keras.optimizers.LossScaleOptimizer)
            rates.append(rate)
    return rates


def _optimizers(model: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each optimizer that does the updating: a name for it, its outermost wrapper, and itself."""
    # Private attributes go last, because TensorFlow repeats the public ones there.
    for attribute, value in sorted(vars(model).items(), key=lambda item: item[0].startswith("_")):
        found = [
            (outermost, inner)
            for outermost in _members(value)
            if isinstance(outermost, keras.Optimizer)
            for inner in _unwrapped(outermost)
        ]
        for index, (outermost, inner) in enumerate(found):
            yield f"{attribute}_{index}" if len(found) > 1 else attribute, outermost, inner


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else [value]


def _unwrapped(optimizer: Any) -> list[Any]:
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # a LossScaleOptimizer
    return list(getattr(optimizer, "optimizers", [optimizer]))  # a MultiOptimizer
