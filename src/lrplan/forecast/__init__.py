"""Forecast runs that were never made, from some that were.

`curves` has one model's loss under other schedules. `fit` turns runs into a `Law`, which can
`predict`, `rank`, `optimize` and be saved. `rank` and `optimize` go from logs to an answer.
"""

from lrplan.core.extras import require

require("scipy", extra="tools")

from lrplan.forecast.curves.answers import Gain, Prediction, Ranked, RunFit  # noqa: E402
from lrplan.forecast.curves.law import Law  # noqa: E402
from lrplan.forecast.curves.law_fitting import LeftOutWarning, fit  # noqa: E402
from lrplan.forecast.curves.one_call import optimize, rank  # noqa: E402
from lrplan.forecast.curves.optimum import Optimum  # noqa: E402
from lrplan.forecast.curves.ranking import Ranking  # noqa: E402
from lrplan.forecast.curves.runs import Run  # noqa: E402

__all__ = [
    "Gain",
    "Law",
    "LeftOutWarning",
    "Optimum",
    "Prediction",
    "Ranked",
    "Ranking",
    "Run",
    "RunFit",
    "fit",
    "optimize",
    "rank",
]
