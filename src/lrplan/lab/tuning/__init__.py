"""Finds a good schedule for a task, from runs much shorter than the real one."""

from lrplan.lab.tuning.api import tune
from lrplan.lab.tuning.tuned import Tuning

__all__ = ["Tuning", "tune"]
