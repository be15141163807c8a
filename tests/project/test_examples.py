"""The examples, the docs' code and the docstrings all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
from pathlib import Path

import pytest

import lrplan as lp
from lrplan.core.calls import BUILDERS
from lrplan.importers import formats as importers
from lrplan.logs import formats as logs

ROOT = Path(__file__).parents[2]
# The Muon example prints a loss, and has a test of its own.
CLASSIFIERS = sorted(p for p in (ROOT / "examples").glob("*.py") if "muon" not in p.name)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")


@pytest.fixture(autouse=True)
def tables_are_restored():
    """A page may add a family or a format, which the other tests must not see."""
    builders, importer_rows, log_rows = dict(BUILDERS), [*importers.FORMATS], [*logs.FORMATS]
    yield
    BUILDERS.clear()
    BUILDERS.update(builders)
    importers.FORMATS[:] = importer_rows
    logs.FORMATS[:] = log_rows


@pytest.mark.parametrize("script", CLASSIFIERS, ids=lambda p: p.name)
def test_example(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    accuracy = float(re.search(r"held-out accuracy: ([\d.]+)%", capsys.readouterr().out)[1])
    assert accuracy >= (97 if script.name == "digits_pytorch.py" else 94)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())
def test_page(page, cli):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
        exec(compile(block, page.name, "exec"), names)
    # A `show` of text forms needs no files, so it must print just what the page says it does.
    shown = r"^\$ lrplan (show '.*)\n((?:(?!\$ |```).*\n)*)"
    for command, printed in re.findall(shown, text, re.M):
        code, out, _ = cli(*shlex.split(command))
        assert code == 0
        assert {line.rstrip() for line in printed.splitlines()} <= {
            line.rstrip() for line in [*out.splitlines(), "..."]
        }
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_notebook(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {"image/png", "image/svg+xml", "text/html"} <= {kind for data in shown for kind in data}
    assert max(len(data["text/plain"]) for data in shown) < 300
    assert any("restarted from its beginning" in data.get("text/html", "") for data in shown)


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    modules = [lp, lp.torch, lp.lab, lp.analysis, lp.forecast]
    names = [name for module in modules for name in module.__all__]
    names += [name for name in dir(lp.Schedule) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(lp.__path__, "lrplan.")]
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs={"lp": lp})
        for name in ["lrplan", *names]
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 30
