"""Telling whether a task is the same as it was in another process."""

from __future__ import annotations

import hashlib
import logging
import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
    str(Path(__file__).parents[2]),
)
_MOST_NUMBERS = 2**22  # of one array; a larger one is sampled evenly
_MOST_BYTES = 2**30


def own_sources() -> list[str]:
    """The files of the modules that are loaded and not installed: the user's own code."""
    files = map(_source_file, list(sys.modules.values()))
    return sorted({file for file in files if file.endswith(".py") and _is_own(file)})


def file_digest(path: str) -> str | None:
    file = Path(path)
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def fingerprint(root: object) -> str:
    """A digest of an object's code and of every value that the code can reach.

    Installed code counts only by its name. Files that the code opens are not seen.
    """
    digest = hashlib.sha256()
    seen: dict[int, object] = {}
    waiting = [root]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, bytes):
            digest.update(thing)
        elif thing is None or isinstance(thing, str | int | float):
            digest.update(f"{thing!r},".encode(errors="replace"))
        elif id(thing) not in seen:
            seen[id(thing)] = thing
            waiting.append(type(thing).__qualname__)
            with suppress(Exception):  # what cannot be looked into counts by its type
                waiting += _parts(thing)
    return digest.hexdigest()


def _parts(thing: Any) -> Iterable[object]:
    if isinstance(thing, dict):
        return [part for item in thing.items() for part in item]
    if isinstance(thing, list | tuple):
        return thing
    if isinstance(thing, set | frozenset):
        return sorted(map(_description, thing))
    if isinstance(thing, ModuleType | type | FunctionType):
        return _definition(thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, logging.Logger):  # it leads to every other logger
        return []
    is_jax_key = str(getattr(thing, "dtype", "")).startswith("key")
    if hasattr(type(thing), "__array__") and not is_jax_key:
        return _numbers(thing)
    if attributes := getattr(thing, "__dict__", None):
        return [type(thing), attributes]
    return [_description(thing)]


def _definition(thing: ModuleType | type | FunctionType) -> Iterable[object]:
    if isinstance(thing, FunctionType):
        closure = [cell.cell_contents for cell in thing.__closure__ or () if _is_filled(cell)]
        if not _is_own(thing.__code__.co_filename):
            return [thing.__qualname__, closure]  # a decorator holds the user's function here
        names = sorted(_names_in(thing.__code__) & thing.__globals__.keys())
        used = [thing.__globals__[name] for name in names]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used]
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    is_notebook = getattr(module, "__name__", None) == "__main__"
    if not (is_notebook or _is_own(_source_file(module))):
        return [thing.__name__]
    members = {
        name: value
        for name, value in vars(thing).items()
        if isinstance(value, FunctionType) or not name.startswith("__")
    }
    return [members, getattr(thing, "__bases__", None)]


def _numbers(array: Any) -> list[object]:
    """Of a NumPy, torch or JAX array, or a data frame."""
    if hasattr(array, "detach"):  # torch, some of whose types NumPy lacks
        shape, flat = tuple(array.shape), array.detach().to_dense().reshape(-1)
        return [shape, flat[:: len(flat) // _MOST_NUMBERS + 1].cpu().float().numpy().tobytes()]
    if not isinstance(array, np.ndarray) and getattr(array, "nbytes", 0) > _MOST_BYTES:
        return [array.nbytes]  # it may be on disk, and too large to load
    values = np.asarray(array)
    sample = values.flat[:: values.size // _MOST_NUMBERS + 1]
    return [values.shape, sample.tolist() if values.dtype == object else sample.tobytes()]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _is_filled(cell: Any) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True


def _description(thing: object) -> str:
    return re.sub(r"0x[0-9a-fA-F]+", "", repr(thing))  # an address differs in every process


def _source_file(module: object) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


@cache
def _is_own(file: str) -> bool:
    return bool(file) and not file.startswith((*_INSTALLED, "<frozen"))
