"""Feeds a `Plateau` from the logs of `fit`, and keeps its state with the run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lrplan.control.plateau import Plateau
from lrplan.core.errors import ScheduleError, unknown

if TYPE_CHECKING:
    from lrplan.keras.live_rate import LiveRate
    from lrplan.keras.progress import FitCall

MAX_UNREPORTED = 10
"""Epochs to wait for a first validation. Keras does not tell callbacks if one will come."""


class MetricMonitor:
    """Reports `monitor` at the end of each epoch.

    A checkpoint callback may come earlier in the list and save before that, so the metric's latest
    value is kept in the run's progress meanwhile, and reported on a resume.
    """

    def __init__(self, plateau: Plateau | None, monitor: str | None) -> None:
        if plateau is None:
            raise ScheduleError("`monitor=` has nothing to feed. Give `plateau=lrplan.Plateau()`.")
        if monitor is None:
            raise ScheduleError('nothing feeds the plateau. Give `monitor=`, such as "val_loss".')
        self.plateau, self.monitor = plateau, monitor
        self.rates: list[LiveRate] = []
        self._latest_batch, self._has_validated, self._unreported = -1.0, False, 0

    def begin(self, rates: list[LiveRate], fit: FitCall, *, is_placed: bool) -> None:
        """Take the plateau's state from the run that `fit` goes on with."""
        self.rates = rates
        self._latest_batch, self._has_validated, self._unreported = -1.0, False, 0
        progress, plateau = rates[0].progress, self.plateau
        if progress.plateau:
            plateau.load_state_dict(progress.plateau)
            repeats = fit.resumes and progress.repeats(fit.first_epoch)
            if progress.metric is not None and not repeats:
                plateau.step(progress.metric)
        elif plateau.reports and not rates[0].position and (is_placed or not fit.resumes):
            plateau.reset()  # those reports were from another run
        elif rates[0].position and not (
            rates[0].knows_its_past or is_placed or self._has_reports()
        ):
            raise ScheduleError(
                "the optimizer's count was loaded, but no plateau state came with it. Load a "
                ".keras file, or call `callback.set_model(model)` before `load_weights`, with the "
                f"optimizer built. For a fresh plateau, give `FromFit(start={rates[0].updates})`."
            )
        self._store()

    def note(self, logs: Mapping[str, Any] | None, batch: float) -> None:
        # Keras may deliver batches' logs from several threads, out of order.
        if logs and self.monitor in logs and batch >= self._latest_batch:
            self._latest_batch = batch
            for live in self.rates:
                if live.progress.epoch_start is not None:  # not an `evaluate` after the fit
                    live.progress.metric = float(logs[self.monitor])

    def note_validation(self, logs: Mapping[str, Any] | None) -> None:
        self._has_validated = True
        self.note({f"val_{name}": value for name, value in (logs or {}).items()}, math.inf)

    def report(self, logs: Mapping[str, Any], *, is_last: bool) -> None:
        if self.monitor in logs:
            self.plateau.step(logs[self.monitor])
        elif self._has_validated or not self.monitor.startswith("val_"):
            error = unknown("monitor", self.monitor, logs)
            raise ScheduleError(f"{error} List FromFit after any callback that adds the metric.")
        elif not self._has_reports():
            self._unreported += 1
            if is_last or self._unreported == MAX_UNREPORTED:
                raise ScheduleError(
                    f'nothing has fed the plateau: "{self.monitor}" was never logged. Give '
                    f"`validation_data=`, with a `validation_freq=` of at most {MAX_UNREPORTED}, "
                    'or `monitor="loss"`.'
                )
        self._latest_batch, self._has_validated = -1, False
        self._store()

    def _has_reports(self) -> bool:
        return math.isfinite(self.plateau.best)

    def _store(self) -> None:
        for live in self.rates:
            live.progress.plateau, live.progress.metric = self.plateau.state_dict(), None
            live.rescale()
