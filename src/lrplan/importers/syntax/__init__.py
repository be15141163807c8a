"""From a file to its settings, by reading alone. Nothing in a file is ever run."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.syntax import cards, documents, flags, python_files, references

TEXT_FORM = "lrplan_text_form"
"""The one setting of a file that holds lrplan's own text."""

_TEXT_FORM = re.compile(r"(?:\s|#.*\n)*(?:\(|[-+.\d][\d.eE+-]* *\* *){0,60}[\w.]+\((?!\))")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"])')
_FLAG = re.compile(r"""(?:^|[\s"'(])--[a-z]""")
_SCRIPTS = (".sh", ".bash", ".slurm", ".sbatch")


def parse(source: Path | Mapping[str, Any], facts: Facts) -> Config:
    """The settings of a file or a dict. Those of a script have a section for each command."""
    variables = facts.get("variables") or {}
    if isinstance(source, Mapping):
        return Config(references.resolved(source, variables))
    text, suffix = documents.read_text(source), source.suffix.lower()
    folder = source.resolve().parent
    data: Any
    if suffix not in (".py", ".md") and _TEXT_FORM.match(text[:100_000]):
        return Config({TEXT_FORM: text})
    if suffix in (".yaml", ".yml"):
        data = documents.from_yaml(text)
    elif suffix == ".py":
        data = python_files.settings(source, facts)
    elif suffix == ".json" or _JSON.match(text):
        data = documents.from_json(text)
    elif cards.HEADING.search(text):
        data = cards.settings(text)
    elif suffix in (".md", ".csv", ".toml"):
        data = {}
    elif suffix in _SCRIPTS or text.startswith("#!") or _FLAG.search(text):
        return flags.settings(text, variables, folder)
    else:
        data = documents.from_yaml(text)
    if isinstance(data, dict) and ("call" in data or {"text", "schedule"} <= data.keys()):
        return Config(data)  # lrplan's own, which may be huge and has nothing to resolve
    return Config(references.resolved(data, variables) if isinstance(data, dict) else {}, folder)
