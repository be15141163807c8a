"""Choose the peak and the batch size of a big run from a sweep of small ones."""

from lrplan.forecast.sweep.advice import Advice, NextRuns
from lrplan.forecast.sweep.fitted import Sweep, fit_sweep
from lrplan.forecast.sweep.planning import PlannedRun

__all__ = ["Advice", "NextRuns", "PlannedRun", "Sweep", "fit_sweep"]
