"""What a call takes over from the schedules in it: their facts, size and changes of plan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrplan.core.calls import MAX_CHANGES, MAX_DEPTH, MAX_PARTS, Call
from lrplan.core.durations import RunFacts
from lrplan.core.errors import ScheduleError

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule


def facts_of(call: Call) -> RunFacts:
    """The facts of the first operand that has each, and over them those that the call binds."""
    facts = RunFacts()
    for operand in call.operands():
        if any(operand.run):
            facts = operand.run._replace(**facts.known())
    if call.name == "bind":
        return facts._replace(**dict(call.arguments[1:]))
    return facts if call.builder.traits.keeps_run else facts._replace(steps=None)


def size_of(call: Call) -> tuple[int, int, int]:
    depth, parts = 1, 1
    changes = len(call.earlier) + 1 if call.builder.traits.keeps_past else 0
    for operand in call.operands():
        its_depth, its_parts, its_changes = operand._size
        depth = max(depth, its_depth + 1)
        parts += its_parts
        changes += its_changes
    if depth > MAX_DEPTH or parts > MAX_PARTS:
        raise ScheduleError(
            f"a schedule may nest {MAX_DEPTH} deep and have {MAX_PARTS:,} parts, and this one "
            "has more. Give all the phases to one chain(), or use interpolate()."
        )
    check_changes(changes)
    return depth, parts, changes


def check_changes(count: int) -> None:
    if count > MAX_CHANGES:
        raise ScheduleError(
            f"a schedule may be extended or cooled down {MAX_CHANGES:,} times, and this one has "
            f"been {count:,} times. Start a new schedule from the rate in use."
        )


def flattened(change: Call) -> Call:
    """A change of plan joins the list of those before it, so that the nesting stays the same."""
    previous = without_idle_bind(next(change.operands()))._call
    return change.after(previous) if previous.builder.traits.keeps_past else change


def without_idle_bind(schedule: Schedule) -> Schedule:
    """A framework binds the run's length again at each resume, which tells a change nothing."""
    if schedule._call.name != "bind":
        return schedule
    inner = next(schedule._call.operands())
    is_idle = inner.is_complete and inner.run == schedule.run._replace(steps=None)
    return inner if is_idle and inner._call.builder.traits.keeps_past else schedule
