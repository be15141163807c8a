"""Opens pickles from lrplan 0.1.0, which name classes in modules that have since moved."""

from __future__ import annotations

import json
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from lrplan.control.plateau import Plateau

# Each old module, and the one that now has its public classes.
_MOVED = {
    "lrplan.core.curve": "lrplan.core.engine.curve",
    "lrplan.core.plateau": "lrplan.control.plateau",
    "lrplan.torch.settings": "lrplan.torch",
    **{
        f"lrplan.forecast.{name}": "lrplan.forecast"
        for name in ("formula", "law", "posterior", "profile", "results", "runs", "scatter")
    },
}


class _OldPlateau(Plateau):
    def __setstate__(self, state: dict[str, Any]) -> None:
        Plateau.__init__(self)
        vars(self).update({name: state[name] for name in state.keys() - {"listeners"}})
        self.__class__ = Plateau  # type: ignore[assignment]


class _OldTuple(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> _OldTuple:
        return super().__new__(cls, fields)


class _OldLaw:
    """Turns into a `Law`, by way of the JSON that 0.1.0 would have saved."""

    _RUN = ("name", "profile", "steps", "losses", "variances")
    _PROFILE = ("edges", "rates", "peak", "warmup", "rises")

    def __setstate__(self, state: dict[str, Any]) -> None:
        from lrplan.forecast.curves import calibration, law, law_file

        posterior = state["_posterior"]
        parameters = [name for name in calibration.PRIORS if name != "transient"]
        runs = [dict(zip(self._RUN, run, strict=True)) for run in posterior.evidence.curves]
        for run in runs:
            run["profile"] = dict(zip(self._PROFILE, run["profile"], strict=True))
        data = {
            "kind": law_file.KIND,
            "format": 1,
            "parameters": dict(zip(parameters, posterior.parameters, strict=True)),
            "sizes": dict(zip(("misfit", "drift", "offset"), posterior.sizes, strict=True)),
            "left_out": state["left_out"],
            "runs": runs,
        }
        text = json.dumps(data, default=lambda array: array.tolist())
        self.__dict__ = vars(law.Law.from_json(text))
        self.__class__ = law.Law  # type: ignore[assignment]


_STAND_INS: dict[str, type] = {
    "Plateau": _OldPlateau,
    "Law": _OldLaw,
    # The parts of a law or a scheduler, which only have to hold their data.
    **dict.fromkeys(("Curve", "Places", "Profile", "Sizes", "Units"), _OldTuple),
    **dict.fromkeys(("Evidence", "History", "Posterior", "Settings"), SimpleNamespace),
}


class MovedModules:
    """An import finder and loader for those modules."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        today = import_module(_MOVED[module.__name__])
        members = {name: getattr(today, name) for name in dir(today) if name[0].isupper()}
        vars(module).update({**members, **_STAND_INS})
