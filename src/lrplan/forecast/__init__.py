"""Forecast runs that were never made, from some that were.

`curves` has one model's loss under other schedules. `fit` turns runs into a `Law`, which can
`predict`, `rank`, `optimize` and be saved. `rank` and `optimize` go from logs to an answer.
`sweep` has larger models and longer runs: `fit_sweep` advises their peak and batch size.
"""

from lrplan.core.extras import require

require("scipy", extra="tools")

from lrplan.forecast.curves.answers import Gain, Prediction, Ranked, RunFit  # noqa: E402
from lrplan.forecast.curves.final_losses import Ranking  # noqa: E402
from lrplan.forecast.curves.law import Law  # noqa: E402
from lrplan.forecast.curves.law_fitting import LeftOutWarning, fit  # noqa: E402
from lrplan.forecast.curves.logged_runs import LogOptions  # noqa: E402
from lrplan.forecast.curves.one_call import optimize, rank  # noqa: E402
from lrplan.forecast.curves.optimum import Optimum  # noqa: E402
from lrplan.forecast.curves.runs import Run  # noqa: E402
from lrplan.forecast.sweep import Advice, NextRuns, PlannedRun, Sweep, fit_sweep  # noqa: E402

__all__ = [
    "Advice",
    "Gain",
    "Law",
    "LeftOutWarning",
    "LogOptions",
    "NextRuns",
    "Optimum",
    "PlannedRun",
    "Prediction",
    "Ranked",
    "Ranking",
    "Run",
    "RunFit",
    "Sweep",
    "fit",
    "fit_sweep",
    "optimize",
    "rank",
]
