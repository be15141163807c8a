"""Reads a whole scheduler that lrplan 0.1.0 pickled, along with its optimizer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def arguments_of(state: Mapping[str, Any]) -> dict[str, Any]:
    """Those that build the same scheduler again, at the same position."""
    schedules, optimizer = state["_settings"].schedules, state["optimizer"]
    shared = schedules.get("lr")
    rates = [schedules.get(f"lr[{i}]", shared) for i in range(len(optimizer.param_groups))]
    is_counting_updates = state["_count"] == "updates"
    return {
        "optimizer": optimizer,
        "schedule": shared if all(rate is shared for rate in rates) else rates,
        "scales": _scales(optimizer),
        "weight_decay": schedules.get("weight_decay"),
        "momentum": schedules.get("momentum"),
        "plateau": state["_plateau"],
        "count": state["_count"],
        "start": max(state["_clock"], 0) + (is_counting_updates and state["_updates"]),
        "on_change": state["_on_change"],
        "on_cycle_end": state["_on_cycle_end"],
    }


def _scales(optimizer: Any) -> list[float]:
    groups = optimizer.param_groups
    return [group["lrplan_scale"] / (group.get("lr_scale") or 1.0) for group in groups]
