"""Where a run stands in its schedule.

1. `step()` after an update moves the position: by one, or to the tokens, samples or time seen.
2. `step()` with no update before it moves nothing, unless calls are what is counted.
3. `seek` jumps. A checkpoint counts an update from the moment that it is made.
4. Where the calls could mean two things, the clock asks.
"""

from __future__ import annotations

from typing import Literal, get_args

from lrplan.core.errors import ScheduleError, unknown

Counted = Literal["updates", "calls", "tokens", "samples", "seconds"]

_SCALER_SKIPS = 20  # a stock scheduler runs ahead by the updates that a gradient scaler skipped


class Clock:
    """A position, in the unit that is counted. Time is counted in milliseconds."""

    def __init__(self, count: Counted, start: int | None = None) -> None:
        if count not in get_args(Counted):
            raise unknown("count", count, get_args(Counted))
        self.count = count
        self.start = start
        self.position = start or 0
        self.updates = 0
        """Those made since the last call of `step()`."""
        self.updates_per_call = 0
        """Those between the last two calls."""
        self.is_certain = start is not None
        """Whether the user, a checkpoint or the run itself vouches for the position."""
        self.doubt: str | None = None
        """What to ask at the first update, unless a load or a `seek` settles it before."""

    def step(self, seen: int | None = None) -> None:
        if self.count == "calls":
            self.position += 1
            self.updates_per_call = self.updates
            self.doubt = None
        elif self.count == "updates":
            if self.updates > 1:
                raise ScheduleError(
                    f"the optimizer made {self.updates:,} updates since scheduler.step() was last "
                    "called. Call it after every optimizer.step(), or say where the schedule "
                    'stands with scheduler.seek(step). To step once an epoch, give count="calls".'
                )
            self.position += self.updates
        elif seen is not None:
            if seen < self.position:
                raise ScheduleError(
                    f"seen= is below the {self.count} already seen. It is the total for the whole "
                    "run: after a resume, count on from scheduler.seen."
                )
            self.position = seen
            self.doubt = None
        self.updates = 0

    def seek(self, position: int, *, is_certain: bool = True) -> None:
        self.position = position
        self.updates = 0
        self.doubt = None
        self.is_certain = is_certain or self.start is not None

    def position_to_save(self) -> int:
        return self.position + (self.updates if self.count == "updates" else 0)

    def is_call_due(self) -> bool:
        """Whether `step()` is about to move the position by more than a checkpoint can know."""
        if self.count in ("tokens", "samples"):
            return self.updates > 0
        return self.count == "calls" and 0 < self.updates_per_call <= self.updates

    def expect_call(self) -> None:
        call = "step()" if self.count == "calls" else "step(seen=...)"
        self.question(
            f"the checkpoint was saved just before a call of scheduler.{call}, and the run has "
            f"resumed without it. Call {call} once after loading. To use the last rate again, "
            "call scheduler.seek(scheduler.last_epoch)."
        )

    def question(self, doubt: str) -> None:
        self.doubt = doubt
        self.is_certain = False

    def check_second_update(self) -> None:
        """An update is about to follow another at the same rate."""
        if self.count != "calls":
            raise ScheduleError(
                "the optimizer is making a second update, but scheduler.step() was not called "
                "after the first. Call it after every optimizer.step(). If the schedule should "
                'move only when it is called, such as once an epoch, give count="calls". To stop '
                "scheduling, call scheduler.close()."
            )

    def check_rhythm(self, steps_per_epoch: float) -> None:
        """A call after many updates may stand for an epoch, or for one step."""
        if self.count == "calls" and self.updates > 1 and steps_per_epoch > 1:
            raise ScheduleError(
                f"step() came after {self.updates:,} updates and moves the schedule by one step, "
                f"of which an epoch has {steps_per_epoch:g}. To step once an epoch, bind "
                'steps_per_epoch=1. To step after every update, leave out count="calls". For any '
                "other rhythm, write the lengths as numbers of calls."
            )

    def check_calls_before_training(self) -> None:
        """`step()` has been called again, and still nothing has trained."""
        if not self.is_certain and self.position == 0:
            raise ScheduleError(
                "scheduler.step() is being called before any training, and only updates move the "
                "schedule. If this optimizer just starts late or skips batches, give start=0. To "
                "fast-forward, give start= or call scheduler.seek(step). To preview the rates, "
                "use schedule.values() or lrplan.plot(schedule)."
            )

    def check_first_update(self, has_trained: bool, made: int | None) -> None:
        """Hold the position against the updates that the optimizer's own state shows."""
        if self.position == 0 and has_trained:
            updates = "updates" if made is None else f"{made:,} updates"
            start = made if made and self.count == "updates" else "..."
            raise ScheduleError(
                f"the optimizer has made {updates}, but the scheduler has no position. To carry "
                f"on, load the scheduler's checkpoint too, or give start={start}. To begin the "
                "schedule afresh, give start=0."
            )
        if self.doubt:
            raise ScheduleError(self.doubt)
        if made and self.count == "updates" and _is_other_unit(self.position, made):
            raise ScheduleError(
                f"the old scheduler had stepped {self.position:,} times, but the optimizer has "
                f"made {made:,} updates. After loading, say which the schedule carries on from: "
                f"scheduler.seek({made}) or scheduler.seek({self.position})."
            )
        self.is_certain = True


def _is_other_unit(calls: int, updates: int) -> bool:
    """Whether a stock scheduler stepped once an epoch, a micro-batch or a process."""
    if calls > updates:
        return calls > 1.5 * updates + _SCALER_SKIPS
    return 0 < 1.5 * calls < updates
