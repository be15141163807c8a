"""Peers that need help to import."""

import importlib
import importlib.util
import sys


def import_part(name):
    """Import a package's submodule without running its parents' `__init__`.

    timm's loads torchvision, and its schedulers need none of that.
    """
    parts = name.split(".")
    for depth in range(1, len(parts)):
        parent = ".".join(parts[:depth])
        if parent not in sys.modules:
            sys.modules[parent] = importlib.util.module_from_spec(importlib.util.find_spec(parent))
    return importlib.import_module(name)
