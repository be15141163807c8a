"""lrplan for Optax. A bound schedule is itself an Optax schedule; this helps to resume one."""

from __future__ import annotations

from typing import Any

from lrplan.control.resume import check_on_change, reconcile
from lrplan.core.errors import ScheduleError
from lrplan.core.extras import require
from lrplan.core.schedule import Part, Schedule, as_schedule

require("optax", extra="optax")

import jax  # noqa: E402

_COUNTERS = ("ScaleByScheduleState", "WrappedScheduleState", "InjectHyperparamsState")


def updates_made(state: Any) -> int:
    """The step that the next update will read from the schedule, in an optimizer's state."""

    def is_counter(node: Any) -> bool:
        return type(node).__name__ in _COUNTERS

    nodes = filter(is_counter, jax.tree.leaves(state, is_leaf=is_counter))
    counts = {int(node.count.max()) for node in nodes}
    if len(counts) != 1:
        found = f"counts {sorted(counts)}" if counts else "no schedule"
        raise ScheduleError(f"this optimizer state has {found}. Pass the part that has just one.")
    return counts.pop()


def resume(state: Any, saved: Part, new: Part, *, on_change: str = "error") -> Schedule:
    """The schedule to carry on with, given the restored state and the schedule that made it.

    That is `new`, if the two agree on the steps taken. Otherwise `on_change` decides:
    "error", "extend", "new" or "saved".
    """
    taken, on_change = updates_made(state), check_on_change(on_change)
    restart = "make a new state with `optimizer.init`"
    return reconcile(as_schedule(saved), as_schedule(new), taken, on_change, "lr", restart)
