"""Write a learning-rate schedule once, see it, run it in any framework and check the run.

>>> import lrplan as lp
>>> s = lp.cosine(3e-4, warmup="1%", end="10%", total=100_000)
>>> s(999), s(100_000)
(0.0003, 3e-05)
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from lrplan import old_pickles, registration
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
from lrplan.spec.parser import parse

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
    "plot",
    "polynomial",
    "ramp",
    "recipes",
    "restarts",
    "scale_lr",
    "shape",
    "show",
    "step_decay",
    "tune",
    "warmup",
    "wsd",
]

__version__ = "0.2.0"

registration.register()
sys.meta_path.append(old_pickles.MovedModules())

# These need third-party packages, so each loads when it is first used.
_SUBMODULES = (
    "analysis", "forecast", "importers", "keras", "lab", "lightning", "logs", "optax", "optuna",
    "torch", "transformers",
)  # fmt: skip
_FUNCTIONS = {
    "load": "importers",
    "plot": "report.figures",
    "show": "analysis.overview",
    "tune": "lab",
}

if TYPE_CHECKING:
    from lrplan import analysis as analysis
    from lrplan import forecast as forecast
    from lrplan import importers as importers
    from lrplan import keras as keras
    from lrplan import lab as lab
    from lrplan import lightning as lightning
    from lrplan import logs as logs
    from lrplan import optax as optax
    from lrplan import optuna as optuna
    from lrplan import torch as torch
    from lrplan import transformers as transformers
    from lrplan.analysis.overview import show
    from lrplan.importers import load
    from lrplan.lab import tune
    from lrplan.report.figures import plot
else:

    def __getattr__(name):
        if name in _SUBMODULES:
            return import_module(f"lrplan.{name}")
        if name in _FUNCTIONS:
            return getattr(import_module(f"lrplan.{_FUNCTIONS[name]}"), name)
        raise AttributeError(f"module 'lrplan' has no attribute {name!r}")

    def __dir__():
        return __all__
