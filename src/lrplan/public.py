"""The names that `import lrplan` offers."""

from lrplan.control.plateau import Plateau
from lrplan.core.engine.shapes import shape
from lrplan.core.errors import ScheduleError
from lrplan.core.schedule import Schedule, as_schedule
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
