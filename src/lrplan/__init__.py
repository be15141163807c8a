"""Write a learning-rate schedule once, see it, run it in any framework and check the run.

>>> import lrplan as lp
>>> s = lp.cosine(3e-4, warmup="1%", end="10%", total=100_000)
>>> s(999), s(100_000)
(0.0003, 3e-05)
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lrplan.core.errors import ScheduleError
from lrplan.core.plateau import Plateau
from lrplan.core.schedule import Schedule, as_schedule
from lrplan.core.shapes import shape
from lrplan.families import recipes
from lrplan.families.annealed import cosine, linear, one_cycle, polynomial, wsd
from lrplan.families.cycles import cyclic, restarts
from lrplan.families.endless import (
    constant,
    exponential,
    inverse_sqrt,
    inverse_time,
    multistep,
    noam,
    step_decay,
)
from lrplan.families.phases import chain, hold, interpolate, ramp, warmup
from lrplan.families.recipes import scale_lr
from lrplan.spec.data import from_dict
from lrplan.spec.text import parse

if TYPE_CHECKING:
    from lrplan.importers import load

__version__ = "0.1.0"
__all__ = [
    "Plateau",
    "Schedule",
    "ScheduleError",
    "as_schedule",
    "chain",
    "constant",
    "cosine",
    "cyclic",
    "exponential",
    "from_dict",
    "hold",
    "interpolate",
    "inverse_sqrt",
    "inverse_time",
    "linear",
    "load",
    "multistep",
    "noam",
    "one_cycle",
    "parse",
    "polynomial",
    "ramp",
    "recipes",
    "restarts",
    "scale_lr",
    "shape",
    "step_decay",
    "warmup",
    "wsd",
]

_ON_DEMAND = (
    "analysis", "forecast", "keras", "lab", "lightning", "logs", "optax", "optuna", "torch",
    "transformers",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "load":
        return import_module("lrplan.importers").load
    if name in _ON_DEMAND:
        return import_module(f"lrplan.{name}")
    raise AttributeError(f"module 'lrplan' has no attribute {name!r}")
