"""Imports point one way, toward the core, and optional packages stay optional."""

import ast
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import lrplan

SOURCE = Path(lrplan.__file__).parent
LAYERS = [
    {"core"},
    {"families", "files"},
    {"spec"},
    {"control", "report"},
    {"logs", "importers"},
    {"analysis"},
    {"forecast", "lab"},
    {"torch", "keras", "optax", "optuna"},
    {"lightning", "transformers"},
    {"cli", "public"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_those_below_it():
    upward = []
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports(path) if name.startswith("lrplan.")}
        if not own.startswith("__"):
            # A name that is no layer comes from the package's front door, which is above them all.
            upward += [(path, n) for n in used - {own} if HEIGHT.get(n, 99) >= HEIGHT[own]]
    assert upward == []


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_importing_and_calling_load_no_third_party_module():
    done = python(
        "import sys; before = set(sys.modules); import lrplan\n"
        "lrplan.parse('cosine(1, warmup=1%, total=1k)')(5)\n"
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert done.stdout == "{'lrplan'}\n"


def test_a_pickle_opens_before_anything_is_imported():
    s = lrplan.cosine(0.5, warmup=2, total=9).shift(1)
    assert python(f"import pickle; print(pickle.loads({pickle.dumps(s)}))").stdout == f"{s}\n"


HIDE = (
    "import sys; sys.modules.update(dict.fromkeys('torch jax optax keras lightning transformers "
    "optuna scipy sklearn matplotlib yaml polars msgspec joblib'.split()))\n"
)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("--help", 0),
        ("show cosine(1,total=100)", 0),
        ("compare --steps 50 --seeds 2 --tune --trials 3", 0),
        ("compare --task digits", 2),
        ("show cosine(1,total=100) --plot a.png", 2),
    ],
)
def test_the_command_line_without_extras(command, code):
    done = python(f"{HIDE}from lrplan.cli.app import main; main({command.split()})")
    assert done.returncode == code, done.stderr
    if code:
        (line,) = done.stderr.splitlines()
        assert 'pip install ".[tools]"' in line


@pytest.mark.parametrize("name", ["torch", "lightning", "transformers", "optax", "keras", "optuna"])
def test_an_adapter_names_its_extra(name):
    assert f'pip install ".[{name}]"' in python(f"{HIDE}import lrplan.{name}").stderr
