"""What every adapter decides: which facts to bind, and what to do when the plan has changed."""

from __future__ import annotations

from typing import Literal, get_args

from lrplan.core.anatomy import with_rounded_periods
from lrplan.core.differences import difference
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError, shorten, unknown
from lrplan.core.schedule import Part, Schedule, as_schedule

OnChange = Literal["error", "extend", "new", "saved"]


def completed(schedule: Part, run: RunFacts) -> Schedule:
    """Bind a framework's facts where the schedule lacks them. What the user bound is kept."""
    schedule = as_schedule(schedule)
    if schedule.is_complete:
        return schedule
    facts = run._replace(**schedule.run.known())
    # Those that it does not need are left out, so that they are free to change at a resume.
    for name in ("steps_per_epoch", "tokens_per_step", "samples_per_step", "steps"):
        fewer = facts._replace(**{name: getattr(schedule.run, name)})
        if schedule.bind(**fewer.known()).is_complete:
            facts = fewer
    return schedule.bind(**facts.known())


def check_on_change(on_change: str) -> str:
    if on_change not in get_args(OnChange):
        raise unknown("on_change", on_change, get_args(OnChange))
    return on_change


def reconcile(
    saved: Schedule,
    new: Schedule,
    taken: int,
    on_change: str,
    name: str,
    restart: str = "give start=0",
) -> Schedule:
    """The schedule to carry on with, after `taken` steps of `saved`.

    `restart` is the caller's way to begin a schedule afresh, for the error to name.
    """
    if on_change == "saved" or saved == with_rounded_periods(new):  # as 0.1.0 read the same text
        return saved
    if on_change == "new" or (differs := difference(saved, new, taken)) is None:
        return new
    if on_change == "extend":
        if new.total is None:
            text = shorten(str(new), 300)
            raise ScheduleError(f'on_change="extend" needs a total, and {text} has none.')
        return saved if new.total == saved.total else saved.extend(at=taken, total=new.total)
    before, after = f"{saved(taken):.4g}", f"{new(taken):.4g}"
    jump = f"stay at {before}" if before == after else f"jump from {before} to {after}"
    raise ScheduleError(
        f"the {name} schedule differs from the checkpoint's on steps already taken, "
        f"from step {differs.first:,}.\n"
        f"  saved: {shorten(str(saved), 300)}\n"
        f"  new:   {shorten(str(new), 300)}\n"
        f"At step {taken:,} it would {jump}. Choose one:\n"
        '  on_change="extend"  stretch the saved schedule to the new total, with no jump\n'
        '  on_change="new"     take the new schedule, jump and all\n'
        '  on_change="saved"   keep the saved schedule\n'
        f"To begin the new schedule from its own step 0, {restart}."
    )
