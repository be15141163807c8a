"""Finds a good schedule for a task, from runs much shorter than the real one."""

from lrplan.lab.tuning.tuned import Tuning
from lrplan.lab.tuning.api import tune

__all__ = ["Tuning", "tune"]
