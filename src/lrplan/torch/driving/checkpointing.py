"""Saves and loads a driver: through the scheduler's own state, and through each optimizer's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from lrplan.control.checkpoint import Checkpoint, SavedGroup, forms
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule
from lrplan.torch.driving.driver import Driver
from lrplan.torch.groups import history
from lrplan.torch.groups.scales import same

_RESTART_AFTER_LOAD = 'load with on_change="new" and then call scheduler.seek(0)'


def save(driver: Driver) -> Checkpoint:
    driver.forget_skipped_update()
    timetable = driver.timetable
    return Checkpoint(
        position=driver.clock.position_to_save(),
        count=driver.clock.count,
        followed=forms(timetable.followed),
        planned=forms(timetable.wanted) if timetable.is_refitted else None,
        groups=driver.writer.saved_groups(keep_outside_writes=driver.is_attached),
        plateau=driver.plateau.state_dict() if driver.plateau else None,
        is_call_due=driver.clock.is_call_due(),
    )


def optimizer_fields(driver: Driver, index: int) -> dict[str, Any]:
    """What goes into the first group of one optimizer's state."""
    checkpoint = save(driver)
    return replace(checkpoint, groups=[checkpoint.groups[index]]).fields(history.PREFIX)


def load(driver: Driver, saved: Checkpoint, *, is_ours: bool) -> None:
    """Load the scheduler's own state."""
    schedules = schedules_after(driver, saved)
    for index, groups in enumerate(saved.groups):
        _settle_own_rates(driver, saved, index, groups)
    optimizers = driver.optimizers
    driver.writer.meet(optimizers, mid_run=False)
    resume(driver, saved, schedules, is_ours=is_ours)
    for index, groups in enumerate(saved.groups[: len(optimizers)]):
        # An optimizer that has loaded the same step has its scales, and any edit since.
        if driver.loaded_at.pop(index, None) != saved.position:
            driver.roster.restore(index, groups, keep_edits=False)
    driver.is_in_optimizer = True


def schedules_after(
    driver: Driver, saved: Checkpoint, restart: str = _RESTART_AFTER_LOAD
) -> dict[str, Schedule]:
    """What to carry on with. It raises for a change of plan, and itself changes nothing."""
    scale = (saved.plateau or {}).get("scale", 1)
    if scale != 1 and not driver.plateau and driver.on_change != "new":
        raise ScheduleError(
            f"a Plateau had scaled the checkpoint's rates by {scale:.4g}, and without one they "
            'would jump back. Give plateau=, or on_change="new".'
        )
    return saved.schedules_to_follow(driver.timetable, driver.on_change, restart)


def _settle_own_rates(
    driver: Driver, saved: Checkpoint, index: int, groups: Sequence[SavedGroup]
) -> None:
    """With scales="own", another rate in the optimizer is a change of plan."""
    roster = driver.roster
    if not saved.position or driver.on_change == "new":
        return
    for place, group in enumerate(groups):
        address = (index, place)
        if address not in roster.given or roster.given[address] is not None:
            continue
        rate = roster.rows[address]["lr"]
        if same(rate.base, group["lr"].base):
            continue
        if driver.on_change == "error":
            peak = driver.timetable.wanted[rate.name].peak
            raise ScheduleError(
                f"group {place} peaked at {group['lr'].base * peak:.4g} in the checkpoint, and its "
                f'own rate is now {rate.base * peak:.4g}. Give on_change="new" or "saved".'
            )
        del roster.given[address]


def resume(
    driver: Driver, saved: Checkpoint, schedules: dict[str, Schedule], *, is_ours: bool = True
) -> None:
    """Take a checkpoint's position, schedules and plateau."""
    has_begun = saved.position > 0
    driver.timetable.followed = schedules
    driver.timetable.is_refitted = has_begun and saved.planned == forms(driver.timetable.wanted)
    driver.seek(saved.position, is_certain=is_ours and has_begun)
    if saved.is_call_due and driver.clock.count == saved.count:
        driver.clock.expect_call()
    elif driver.clock.start is not None and _has_ended_at_zero(driver):
        driver.clock.question(
            "start= was given, but a checkpoint loaded since then stands where the schedule has "
            "ended at 0. To begin again, call scheduler.seek(0) after loading."
        )
    if driver.plateau and saved.plateau:
        driver.plateau.restore(saved.plateau)
    driver.writer.resume_at(max(saved.position, 0), driver.gain)


def _has_ended_at_zero(driver: Driver) -> bool:
    schedule = driver.timetable.first
    return driver.is_finished and schedule(driver.timetable.total or 0) == 0


def hook_into(optimizer: Optimizer, driver: Driver, index: int) -> list[RemovableHandle]:
    return [
        optimizer.register_state_dict_pre_hook(partial(_before_save, driver)),
        optimizer.register_state_dict_post_hook(partial(_after_save, driver, index)),
        optimizer.register_load_state_dict_pre_hook(partial(_before_load, driver, index)),
        optimizer.register_load_state_dict_post_hook(partial(_after_load, driver, index)),
    ]


def _before_save(driver: Driver, optimizer: Optimizer) -> None:
    driver.write_new_groups()


def _after_save(driver: Driver, index: int, optimizer: Optimizer, state: dict[str, Any]) -> None:
    state["param_groups"][0].update(optimizer_fields(driver, index))


def _before_load(driver: Driver, index: int, optimizer: Optimizer, state: dict[str, Any]) -> None:
    """A change of plan is refused here, before anything has been overwritten."""
    if saved := Checkpoint.read(state["param_groups"][0], history.PREFIX):
        schedules_after(driver, saved)
        for groups in saved.groups:
            _settle_own_rates(driver, saved, index, groups)


def _after_load(driver: Driver, index: int, optimizer: Optimizer) -> None:
    saved, groups = history.read(optimizer)
    history.reserve_keys(optimizer.param_groups)
    if saved:
        driver.roster.expect(index, groups)
    optimizers = driver.optimizers
    optimizers[index] = optimizer  # a wrapper hands its new groups down only after this hook
    writer = driver.writer
    writer.meet(optimizers, mid_run=False)
    writer.resume_at(writer.position, writer.gain)
    driver.is_careful = True
    driver.is_in_optimizer = saved is not None
    if saved:
        resume(driver, saved, schedules_after(driver, saved))
        driver.roster.restore(index, groups, keep_edits=True)
        driver.loaded_at[index] = saved.position
    writer.write(writer.position, writer.gain)
