"""lrplan for Optuna: the family and its parameters become part of a study."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lrplan.core import arguments
from lrplan.core.arguments import Period
from lrplan.core.calls import build
from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.extras import require
from lrplan.core.schedule import Schedule

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

require("optuna", extra="optuna")


class _Space:
    """A trial whose parameters share a prefix, and whose lengths are shares of the run."""

    def __init__(self, trial: BaseTrial, prefix: str) -> None:
        self.trial, self.prefix = trial, prefix

    def number(self, name: str, low: float, high: float, log: bool = False) -> float:
        return self.trial.suggest_float(self.prefix + name, low, high, log=log)

    def share(self, name: str, low: float, high: float) -> str:
        return f"{100 * self.number(name, low, high):.2f}%"

    def choice(self, name: str, choices: Sequence[Any]) -> Any:
        return self.trial.suggest_categorical(self.prefix + name, choices)

    def warmup(self) -> dict[str, Any]:
        return {"warmup": self.share("warmup", 0.0, 0.2)}

    def annealed(self) -> dict[str, Any]:
        return {**self.warmup(), "end": self.share("end", 0.0, 0.2)}


_FAMILIES: dict[str, Callable[[_Space], dict[str, Any]]] = {
    "constant": _Space.warmup,
    "cosine": _Space.annealed,
    "linear": _Space.annealed,
    "polynomial": lambda s: {**s.annealed(), "power": s.number("power", 0.5, 3.0, log=True)},
    "wsd": lambda s: {
        **s.annealed(),
        "decay": s.share("decay", 0.05, 0.6),
        "shape": s.choice("shape", ["linear", "sqrt", "cosine"]),
    },
    "one_cycle": lambda s: {"rise": s.share("rise", 0.1, 0.5)},
    "inverse_sqrt": _Space.warmup,
    "exponential": lambda s: {
        **s.warmup(),
        "gamma": s.number("fall", 1e-3, 0.5, log=True),
        "every": "100%",
    },
    "step_decay": lambda s: {
        **s.warmup(),
        "gamma": s.number("gamma", 0.1, 0.7, log=True),
        "every": s.share("every", 0.2, 0.5),
    },
    "restarts": lambda s: {"period": s.choice("period", ["50%", "25%", "12.5%"])},
}


def suggest(
    trial: BaseTrial,
    *,
    total: Period,
    peak: float | tuple[float, float] = (1e-5, 1e-1),
    families: Sequence[str] = ("cosine", "linear", "wsd", "one_cycle", "inverse_sqrt", "constant"),
    prefix: str = "lr_",
) -> Schedule:
    """A schedule chosen by the trial. `suggest(study.best_trial, ...)` gives the best one back.

    Args:
        peak: The range to search, on a log scale; or one value to keep.
        families: Those to choose from. Also known: polynomial, exponential, step_decay, restarts.
        prefix: Starts each parameter's name. The text form is kept in the trial's user
            attributes, under `prefix + "schedule"`.
    """
    names = [families] if isinstance(families, str) else list(families)
    for name in names or [""]:
        if name not in _FAMILIES:
            raise unknown("family", name, _FAMILIES)
    low, high = peak if isinstance(peak, tuple | list) and len(peak) == 2 else (peak, peak)
    if arguments.positive("peak", low) > arguments.positive("peak", high):
        raise ScheduleError(f"peak must be (lowest, highest), but it is {quoted(peak)}.")
    total = arguments.period("total", total)
    space = _Space(trial, prefix)
    family = space.choice("family", names)
    height = space.number("peak", low, high, log=True)
    schedule = build(family, {"peak": height, "total": total, **_FAMILIES[family](space)})
    trial.set_user_attr(prefix + "schedule", str(schedule))
    return schedule
