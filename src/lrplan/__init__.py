"""Write a learning-rate schedule once, see it, run it in any framework and check the run.

>>> import lrplan as lp
>>> s = lp.cosine(3e-4, warmup="1%", end="10%", total=100_000)
>>> s(999), s(100_000)
(0.0003, 3e-05)
"""

import sys

__version__ = "0.1.0"

_SUBMODULES = (
    "analysis", "forecast", "keras", "lab", "lightning", "logs", "optax", "optuna", "torch",
    "transformers",
)  # fmt: skip

TYPE_CHECKING = False  # type checkers take this for True, and `typing` is slow to import
if TYPE_CHECKING:
    from lrplan import analysis as analysis
    from lrplan import forecast as forecast
    from lrplan import keras as keras
    from lrplan import lab as lab
    from lrplan import lightning as lightning
    from lrplan import logs as logs
    from lrplan import optax as optax
    from lrplan import optuna as optuna
    from lrplan import torch as torch
    from lrplan import transformers as transformers
    from lrplan.importers import load as load
    from lrplan.public import *  # noqa: F403
else:

    def _module(name):
        __import__(f"lrplan.{name}")
        return sys.modules[f"lrplan.{name}"]

    def __getattr__(name):
        """Everything loads when it is first used."""
        if name in _SUBMODULES:
            return _module(name)
        names = [*_module("public").__all__, "load"]
        if name == "tune":
            return _module("lab").tune
        if name == "__all__":
            return names
        if name not in names:
            raise AttributeError(f"module 'lrplan' has no attribute {name!r}")
        globals()[name] = value = getattr(
            _module("importers" if name == "load" else "public"), name
        )
        return value

    def __dir__():
        return __getattr__("__all__")
