"""Peers that need help to import."""

import importlib
import importlib.util
import sys
import types
from importlib.machinery import PathFinder
from pathlib import Path

# `make setup` puts them here, off the path: transformers would import them whole if it saw them.
FOLDER = str(Path(sys.prefix, "peers"))


def import_part(name):
    """Import a package's submodule without running its parents' `__init__`.

    Those load torchvision or GPU kernels, and the schedulers need none of that.
    """
    parts = name.split(".")
    for depth in range(1, len(parts)):
        parent = ".".join(parts[:depth])
        if parent not in sys.modules:
            top = depth == 1 and PathFinder.find_spec(parent, [FOLDER])
            sys.modules[parent] = importlib.util.module_from_spec(
                top or importlib.util.find_spec(parent)
            )
    return importlib.import_module(name)


def import_deepspeed_schedules():
    """DeepSpeed's schedulers. Of the rest of the package they need only its logger."""
    logger = import_part("deepspeed.utils.logging").logger
    logger.setLevel("ERROR")
    sys.modules["deepspeed.utils"].logger = logger
    return import_part("deepspeed.runtime.lr_schedules")


def import_megatron(name):
    """A module of megatron.core. Its `utils` would load GPU kernels, for one logging function."""
    sys.modules.setdefault("megatron.core.utils", import_part("megatron.core._rank_utils"))
    return import_part(f"megatron.core.{name}")


def import_mmengine():
    """All of MMEngine, with the small packages that it needs."""
    for name in ("addict", "termcolor", "platformdirs", "yapf_third_party", "yapf", "mmengine"):
        if name not in sys.modules:
            spec = PathFinder.find_spec(name, [FOLDER])
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    importlib.import_module("mmengine.optim")
    return sys.modules["mmengine"]


def import_torchtune_schedules():
    """torchtune's scheduler. Its `memory` would load torchao, for one name in an annotation."""
    memory = sys.modules.setdefault("torchtune.training.memory", types.ModuleType("memory"))
    memory.OptimizerInBackwardWrapper = object
    return import_part("torchtune.training.lr_schedulers")
