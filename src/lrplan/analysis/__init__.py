"""What a schedule implies, and whether a run followed it. Schedules and logs in, results out."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lrplan.analysis.mistakes import Remark, remarks
from lrplan.analysis.theory import Quadratic, gradient_bound, robbins_monro, sums
from lrplan.core.differences import difference

if TYPE_CHECKING:
    from lrplan.analysis.checking import check
    from lrplan.analysis.identifying import identify

__all__ = [
    "Quadratic",
    "Remark",
    "check",
    "difference",
    "gradient_bound",
    "identify",
    "remarks",
    "robbins_monro",
    "sums",
]

_ON_DEMAND = {"check": "checking", "identify": "identifying"}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
