"""Forecast the loss of a schedule from a few finished runs, and find a better one.

`fit` turns runs into a `Law`, which can `predict`, `rank`, `optimize` and be stored as JSON.
"""

from lrplan.core.extras import require

require("scipy", extra="tools")

from lrplan.forecast.fitting import fit  # noqa: E402
from lrplan.forecast.law import Law  # noqa: E402
from lrplan.forecast.results import Gain, Prediction, Ranked, RunFit  # noqa: E402
from lrplan.forecast.runs import Run  # noqa: E402

__all__ = ["Gain", "Law", "Prediction", "Ranked", "Run", "RunFit", "fit"]
