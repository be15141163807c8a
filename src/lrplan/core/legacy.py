"""Schedules that lrplan 0.1.0 stored keep the rates that they had."""

from __future__ import annotations

from lrplan.core.anatomy import with_rounded_periods
from lrplan.core.differences import difference
from lrplan.core.schedule import Schedule

_ENDLESS = 10**6  # how far an endless schedule is compared


def as_first_released(schedule: Schedule) -> Schedule:
    """With its periods rounded as 0.1.0 rounded them, if it is bound and that changes a rate."""
    rounded = with_rounded_periods(schedule)
    if rounded is schedule or not rounded.is_complete:
        return schedule
    stop = (rounded.total or _ENDLESS) + 1
    differs = rounded.total != schedule.total or difference(rounded, schedule, stop)
    return rounded if differs else schedule
