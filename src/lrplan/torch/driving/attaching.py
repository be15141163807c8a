"""Attaches a driver to its optimizers, and works out where a new one starts."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch.optim import Optimizer

from lrplan.control.checkpoint import Checkpoint, SavedGroup
from lrplan.core.errors import ScheduleError
from lrplan.families.endless import constant
from lrplan.torch.driving import checkpointing
from lrplan.torch.driving.driver import Driver
from lrplan.torch.groups import history, scales
from lrplan.torch.groups.setting import separate_tensors
from lrplan.torch.wrappers import has_hooks, layers, unwrapped

_DRIVERS: weakref.WeakKeyDictionary[Optimizer, Driver] = weakref.WeakKeyDictionary()
"""The last driver of each optimizer, closed or not."""


def start(driver: Driver, optimizers: Sequence[Any]) -> None:
    """Carry on from what the optimizers have been through, unless `start=` was given."""
    inner = [unwrapped(optimizer) for optimizer in optimizers]
    carries_on = driver.clock.start is None
    if carries_on and not driver.roster.given:
        _meet_groups_added_since(driver, inner)
    pasts = [_past(optimizer) for optimizer in inner]
    saved = _agreed([checkpoint for checkpoint, _ in pasts if checkpoint]) if carries_on else None
    if saved:
        schedules = checkpointing.schedules_after(driver, saved, restart="give start=0")
        checkpointing.resume(driver, saved, schedules)
    for index, (_, groups) in enumerate(pasts):
        if saved:
            driver.loaded_at[index] = saved.position
        else:
            keeps_own = None in driver.roster.given.values()
            groups = history.afresh(inner[index].param_groups, groups, keeps_own=keeps_own)
        driver.roster.expect(index, groups)
    if carries_on and (doubt := _doubt(driver, inner)):
        driver.clock.question(doubt)
    _part_from_other_runs(inner)
    driver.writer.meet(inner, mid_run=False)
    driver.writer.keep_outside_writes()
    attach(driver, optimizers)
    driver.write()


def attach(driver: Driver, optimizers: Sequence[Any], *, with_hooks: bool = True) -> None:
    driver.references = [weakref.ref(unwrapped(optimizer)) for optimizer in optimizers]
    if not with_hooks:
        return
    if driver.plateau:
        driver.plateau.listen(driver.on_plateau)
    for index, optimizer in enumerate(optimizers):
        wrappers = layers(optimizer)
        inner = wrappers[-1]
        if previous := _DRIVERS.get(inner):
            detach(previous)
        _DRIVERS[inner] = driver
        history.reserve_keys(inner.param_groups)
        history.add_to_copies(inner, partial(checkpointing.optimizer_fields, driver, index))
        if has_hooks(inner):
            driver.handles.append(inner.register_step_pre_hook(driver.before_step))
            driver.handles.append(inner.register_step_post_hook(driver.after_step))
        for layer in filter(has_hooks, wrappers):  # some, such as SAM, hold the state themselves
            driver.handles += checkpointing.hook_into(layer, driver, index)
    driver.is_attached = True


def detach(driver: Driver) -> None:
    """Put the optimizers back as they were, but for their rates."""
    if not driver.is_attached:
        return
    for optimizer in driver.optimizers:
        history.release(optimizer)
    while driver.handles:
        driver.handles.pop().remove()
    driver.idle.end_streak()
    driver.is_attached = False
    driver.is_careful = True


def group_scales(optimizer: Optimizer) -> list[float]:
    """Each group's rate as a multiple of the main one, with or without a scheduler."""
    inner = unwrapped(optimizer)
    driver, groups = _DRIVERS.get(inner), inner.param_groups
    if driver and driver.is_attached and (peak := driver.timetable.first.peak):
        driver.write_new_groups()
        peaks = driver.roster.peaks()
        return [peaks[driver.index_of(inner), place] / peak for place in range(len(groups))]
    fastest = constant(max(map(scales.own_rate, groups)))
    return scales.at_start(groups, [None] * len(groups), fastest)


def _meet_groups_added_since(driver: Driver, optimizers: Sequence[Optimizer]) -> None:
    """A group added just before a takeover came mid-run, under the scheduler of the time."""
    for previous in filter(None, map(_DRIVERS.get, optimizers)):
        previous.roster.added_rates = driver.roster.added_rates or previous.roster.added_rates
        if previous.is_attached:
            previous.write_new_groups()


def _part_from_other_runs(optimizers: Sequence[Optimizer]) -> None:
    """Two schedulers must not write into one dict, or one tensor."""
    groups = {id(group) for optimizer in optimizers for group in optimizer.param_groups}
    others = []
    for other, driver in list(_DRIVERS.items()):
        if other in optimizers or not driver.is_attached:
            continue
        if any(id(group) in groups for group in other.param_groups):
            detach(driver)
        else:
            others.append(other)
    separate_tensors(*others, *optimizers)


def _past(optimizer: Optimizer) -> tuple[Checkpoint | None, list[SavedGroup]]:
    """From the scheduler that last drove this optimizer, or from the checkpoint that it loaded."""
    previous = _DRIVERS.get(optimizer)
    if previous is None:
        return history.read(optimizer)
    index = previous.index_of(optimizer)
    has_loaded_since = previous.writer.lists[index] is not optimizer.param_groups
    if has_loaded_since and not previous.is_attached:
        return history.read(optimizer)
    checkpoint = checkpointing.save(previous) if previous.is_in_optimizer else None
    return checkpoint, previous.writer.last_written(index)


def _agreed(checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    positions = sorted({checkpoint.position for checkpoint in checkpoints})
    if len(positions) > 1:
        listed = " and ".join(f"{position:,}" for position in positions)
        raise ScheduleError(
            f"the optimizers stand at different positions ({listed}), and one scheduler has only "
            "one. Give start=."
        )
    return checkpoints[0] if checkpoints else None


def _doubt(driver: Driver, optimizers: Sequence[Optimizer]) -> str | None:
    """What may be left over from another run, or another scheduler."""
    if driver.is_finished and any(optimizer in _DRIVERS for optimizer in optimizers):
        return (
            f"this scheduler took over at {driver.clock.position:,}, where its schedule has "
            "ended. To begin the schedule again, give start=0. To hold its last rate, give "
            f"start={driver.clock.position}."
        )
    if driver.clock.position:
        return None
    if driver.plateau and driver.plateau.is_from_another_run:
        return (
            "this run starts at step 0, but its Plateau has had another run's reports. Give "
            "each run a new Plateau. To keep what this one has seen, give start=0."
        )
    if any(history.has_stock_rates(optimizer.param_groups) for optimizer in optimizers):
        return (
            "another scheduler had already changed this optimizer's rates. To use the two "
            "together, build lrplan's first. To carry on from the other's position, load its "
            "state or give start=. To begin afresh without it, give start=0."
        )
    return None
