"""How a schedule takes the place of a trainer's arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from lrplan.control.resume import completed
from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.core.schedule import Part, Schedule, as_schedule
from lrplan.transformers.run_length import run_facts

# The arguments that say nothing once a schedule is attached, besides `learning_rate`.
_SHAPE = ("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio")
# And those that say nothing once the setting on the left has a schedule.
_SETTINGS = {
    "weight_decay": "weight_decay",
    "momentum": "adam_beta1",
    "betas[0]": "adam_beta1",
    "betas[1]": "adam_beta2",
    "eps": "adam_epsilon",
}


class Replaced:
    """The arguments that a schedule replaces, as they were when it was attached.

    One that is set later, by a search or by hand, is meant to matter. `learning_rate` then
    becomes the peak, and any other is refused.
    """

    def __init__(
        self, trainer: Any, schedule: Part | Sequence[Part], options: Mapping[str, Any]
    ) -> None:
        self.trainer = trainer
        self.given: Schedule | list[Schedule]
        if isinstance(schedule, Sequence) and not isinstance(schedule, str):
            self.given = [as_schedule(part) for part in schedule]
        else:
            self.given = as_schedule(schedule)
        scheduled = [name for name in _SETTINGS if options.get(name) is not None]
        scheduled += [name for name in options.get("settings") or () if name in _SETTINGS]
        self.has_own_scales = options.get("scales") == "own"
        names = [*_SHAPE, *(_SETTINGS[name] for name in scheduled)]
        names += [] if self.has_own_scales else ["learning_rate"]
        self.values = {name: getattr(trainer.args, name, None) for name in names}
        self.changed: set[str] = set()

    def schedule(self) -> Schedule | list[Schedule]:
        """What the coming run follows."""
        self._note_changes()
        if dropped := sorted(self.changed - {"learning_rate"}):
            self.changed -= set(dropped)
            raise ScheduleError(
                f"`{dropped[0]}` was searched or set after attach(), but the schedule takes its "
                "place, so it would have no effect. Attach a new schedule for each value."
            )
        if not self.changed:
            return self.given
        if isinstance(self.given, list):
            raise ScheduleError(
                "`learning_rate` was searched or set after attach(), but each group has a schedule "
                "of its own, so it is unclear whose peak it is. Give one schedule, and `scales=`."
            )
        return self._with_known_peak(self.given).with_peak(self.trainer.args.learning_rate)

    def _note_changes(self) -> None:
        searched = self._searched()
        for name, value in self.values.items():
            if name in searched or getattr(self.trainer.args, name, None) != value:
                self.changed.add(name)

    def _searched(self) -> set[str]:
        """A trial may choose the very value that the argument had, so its names count as well."""
        trial = self.trainer._trial if self.trainer.hp_search_backend else None
        if trial is None:
            return set()
        return set(trial if isinstance(trial, Mapping) else self.trainer.hp_space(trial))

    def _with_known_peak(self, schedule: Schedule) -> Schedule:
        try:
            _ = schedule.peak
        except MissingFact:
            return completed(schedule, run_facts(self.trainer))
        return schedule

    @contextmanager
    def peak_as_learning_rate(self) -> Iterator[None]:
        """For building the optimizer, so that every rate that stems from `learning_rate` stems
        from the peak, and a rate that the user gave to some groups stays as it was given."""
        args, schedule = self.trainer.args, self.schedule()
        given = args.learning_rate
        if isinstance(schedule, Schedule) and not self.has_own_scales:
            args.learning_rate = self._with_known_peak(schedule).peak
        try:
            yield
        finally:
            args.learning_rate = given


def drop_schedule_free_warmup(args: Any, groups: list[dict[str, Any]], schedule: Schedule) -> None:
    """A schedule-free optimizer is handed `warmup_steps`, and would warm up a second time."""
    if not args.optim.startswith("schedule_free"):
        return
    for group in groups:
        if group.get("warmup_steps") and schedule(0) >= schedule.peak:
            raise ScheduleError(
                "the schedule takes the place of `warmup_steps`, but has no warmup. Give it "
                f"`warmup={group['warmup_steps']}`, or set `warmup_steps=0`."
            )
        if "warmup_steps" in group:
            group["warmup_steps"] = 0
