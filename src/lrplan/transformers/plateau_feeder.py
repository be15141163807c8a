"""Reports a trainer's metric to a `Plateau`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from transformers import TrainerCallback

from lrplan.control.plateau import Plateau
from lrplan.core.errors import ScheduleError


class PlateauFeeder(TrainerCallback):
    """Feeds the plateau once for each step of training at which `monitor` is reported.

    With no `monitor`, the user's own code must feed it.
    """

    def __init__(self, plateau: Plateau, monitor: str | None) -> None:
        self.plateau, self.monitor = plateau, monitor
        self.fresh = plateau.state_dict()
        self.is_training = False

    def reset(self) -> None:
        """One run's reductions must not carry over to the next, such as the next trial."""
        self.is_training = False
        self.plateau.load_state_dict(self.fresh)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.evaluates = args.eval_strategy != "no"
        if not self.evaluates and (self.monitor or "").startswith("eval_"):
            raise ScheduleError(
                f'`monitor="{self.monitor}"` needs evaluations in training. Set `eval_strategy`.'
            )
        self.is_training = True
        self.earlier_reports = self.plateau.reports
        self.reported: set[str] = set()
        self.fed_at = state.global_step  # so that `eval_on_start` is not a report

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        self._report(state.global_step, logs or {})

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: Any = None, **_: Any
    ) -> None:
        self._report(state.global_step, metrics or {})

    def _report(self, step: int, metrics: Mapping[str, Any]) -> None:
        if not self.is_training or step <= self.fed_at:
            return
        self.reported.update(metrics)
        if self.monitor and self.monitor in metrics:
            self.fed_at = step
            self.plateau.step(metrics[self.monitor])

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Each evaluation dataset reports on its own, so only now is a metric known to be missing.
        if self._had_its_turn():
            self._refuse_if_unfed()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.is_training = False
        if self._had_its_turn() or self.monitor is None:
            self._refuse_if_unfed()

    def _had_its_turn(self) -> bool:
        if self.evaluates:
            return any(name.startswith("eval_") for name in self.reported)
        return "loss" in self.reported

    def _refuse_if_unfed(self) -> None:
        if self.monitor is None and self.plateau.reports == self.earlier_reports:
            raise ScheduleError(
                'nothing feeds `plateau=`. Name a metric, such as `monitor="eval_loss"`.'
            )
        if self.monitor is not None and self.monitor not in self.reported:
            names = ", ".join(sorted(self.reported))
            raise ScheduleError(
                f'the trainer reports no metric for `monitor="{self.monitor}"`. It has: {names}.'
            )
