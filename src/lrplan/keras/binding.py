"""Fits a plan to a call of `fit`: where it starts, and how long it is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrplan.control.resume import completed, reconcile
from lrplan.core.differences import difference
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError
from lrplan.keras.progress import FitCall, resumed_position

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule
    from lrplan.keras.live_rate import LiveRate


def bind(live: LiveRate, plan: Schedule, fit: FitCall, on_change: str, *, is_placed: bool) -> None:
    """Put `live` at its place in `plan`, which then ends when the fit does.

    `is_placed` says that the user has given the place, with `start=`.
    """
    progress, followed = live.progress, live.followed
    summary = f"{plan} for {fit.epochs} epochs of {fit.batches}, in {live.rate.accumulation}s"
    goes_on = progress.repeats(fit.first_epoch) or progress.precedes(fit.first_epoch)
    is_same_run = fit.resumes and goes_on and progress.fit == summary

    position = live.position if is_placed else _first_position(live, plan, fit, on_change)
    batches = position + fit.ahead
    if live.skips and not (progress.fit or is_placed):
        batches = max(batches, fit.before + fit.ahead)  # as it was before any batch was skipped
    schedule = fitted(plan, batches, fit.batches, live.rate.accumulation)

    taken = position // live.rate.accumulation
    if followed and taken and not (is_placed and on_change == "error"):
        choice = "saved" if is_same_run and on_change != "new" else on_change
        schedule = reconcile(followed, schedule, taken, choice, "lr")
    live.move_to(position)
    live.follow(plan, schedule)
    progress.fit = summary


def fitted(plan: Schedule, batches: int, per_epoch: int | None, accumulation: int) -> Schedule:
    """The plan, with the facts that it lacks taken from a run of so many batches."""
    if per_epoch:
        plan = completed(plan, RunFacts(batches // accumulation or None, per_epoch / accumulation))
        _ = plan.curve  # names any fact that fit cannot give, such as tokens_per_step
    elif not plan.is_complete:
        raise ScheduleError(
            f"{plan} needs the length of the run, but Keras does not know how many batches the "
            "data has. Give `steps_per_epoch=` to fit, or bind the plan: `.bind(steps=...)`."
        )
    return plan


def _first_position(live: LiveRate, plan: Schedule, fit: FitCall, on_change: str) -> int:
    accumulation, made = live.rate.accumulation, live.updates
    if not fit.resumes:
        # Counting epochs from 0 again on a trained model asks for that many more.
        if made and not live.followed and on_change == "error":
            raise ScheduleError(
                f"the optimizer has made {made:,} updates, under a schedule that was not saved "
                "with them. Give `FromFit(start=0)` to begin the plan now, or "
                f"`FromFit(start={made})` to count them as its first steps."
            )
        return live.position

    position = resumed_position(
        live.progress, live.position, fit, has_own_length=plan.is_complete, skips=live.skips
    )
    if position is not None:
        return position
    before = fit.before // accumulation
    if before and plan.is_complete:
        readings = plan.shift(made), plan.shift(before)
        if difference(*readings, fit.ahead // accumulation) is None:
            return live.position
    raise ScheduleError(
        f"fit begins at epoch {fit.first_epoch}, but the optimizer has made {made:,} updates, as "
        "happens after `compile` or with weights loaded alone. Give `FromFit(start=0)` to begin "
        f"the plan now, or `FromFit(start={before or '...'})` to take it up after the updates of "
        f"{fit.first_epoch} epochs."
    )
