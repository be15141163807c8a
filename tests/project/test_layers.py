"""Imports point one way, toward the core, and optional packages stay optional."""

import ast
import pickle
import re
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

import pytest

import lrplan

SOURCE = Path(lrplan.__file__).parent
LAYERS = [
    {"core"},
    {"families", "files"},
    {"spec"},
    {"control", "registration", "report"},
    {"logs", "importers"},
    {"analysis"},
    {"forecast", "lab"},
    {"old_pickles"},
    {"torch", "keras", "optax", "optuna"},
    {"lightning", "transformers"},
    {"cli"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imports(path):
    """All that a file imports: at the top, inside a function, or by a name in a string."""
    package = ".".join(path.relative_to(SOURCE.parent).parts[:-1])
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and re.search(
            r"import_module$|^__import__$", ast.unparse(node.func)
        ):
            yield from re.findall(r"lrplan\.\w+", ast.unparse(node))


def upward_imports(path, layer):
    used = {name.split(".")[1] for name in imports(path) if name.startswith("lrplan.")}
    # A name that is no layer comes from the package's front door, which is above them all.
    return sorted(name for name in used - {layer} if HEIGHT.get(name, 99) >= HEIGHT[layer])


def test_each_layer_imports_only_those_below_it():
    upward = []
    for path in SOURCE.rglob("*.py"):
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            upward += [(path, name) for name in upward_imports(path, layer)]
    assert upward == []


@pytest.mark.parametrize(
    "line",
    [
        "from lrplan.families import cosine",
        "from .. import families",
        "importlib.import_module('lrplan.families')",
        "__import__(f'lrplan.families.{name}')",
    ],
)
def test_a_late_import_counts(line, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "SOURCE", tmp_path / "lrplan")
    (SOURCE / "core").mkdir(parents=True)
    (SOURCE / "core" / "late.py").write_text(f"def later(name):\n    {line}\n")
    assert upward_imports(SOURCE / "core" / "late.py", "core") == ["families"]


def shared_names(named):
    places = defaultdict(list)
    for name, path in named:
        places[name].append(path.relative_to(SOURCE).as_posix())
    return {name: sorted(paths) for name, paths in places.items() if len(paths) > 1}


def test_no_two_modules_share_a_name():
    modules = [path for path in SOURCE.rglob("*.py") if path.stem != "__init__"]
    assert shared_names((path.stem, path) for path in modules) == {}


def test_no_two_classes_share_a_name():
    classes = [
        (node.name.lstrip("_"), path)
        for path in SOURCE.rglob("*.py")
        for node in nodes(path)
        if isinstance(node, ast.ClassDef)
    ]
    # Keras configs store `lrplan.keras.Schedule` under that name.
    assert {name: len(paths) for name, paths in shared_names(classes).items()} == {"Schedule": 2}, (
        shared_names(classes)
    )


def test_only_the_core_reads_a_schedules_private_record():
    outside = [path for path in SOURCE.rglob("*.py") if SOURCE / "core" not in path.parents]
    readers = [
        path
        for path in outside
        for node in nodes(path)
        if isinstance(node, ast.Attribute) and node.attr == "_call"
    ]
    assert readers == []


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
