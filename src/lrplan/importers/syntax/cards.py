"""The settings in a model card that transformers' Trainer wrote."""

from __future__ import annotations

import re
from typing import Any

from lrplan.importers.syntax import documents

HEADING = re.compile(r"^#+ +Training hyperparameters *$", re.MULTILINE | re.IGNORECASE)

_BULLET = re.compile(r"^[-*] +(\w+): *(.*)$", re.MULTILINE)
_VERSION = re.compile(r"^[-*] +Transformers:? +(\d\S*)", re.MULTILINE)
_AXOLOTL = re.compile(r"axolotl version:.{0,100}\s{1,9}```yaml\n")


def settings(text: str) -> dict[str, Any]:
    """The hyperparameters, with the results table and any Axolotl config under `model_card`."""
    documents.check_size(len(text), documents.MAX_TEXT, "a model card")
    listed = HEADING.split(text)[-1].partition("\n#")[0]
    found: dict[str, Any] = {name: value.strip() for name, value in _BULLET.findall(listed)}
    if version := _VERSION.search(text):
        found["transformers_version"] = version[1]
    found["model_card"] = {"results": _results(text)}
    if start := _AXOLOTL.search(text):
        found["model_card"]["axolotl"] = documents.from_yaml(
            text[start.end() :].partition("\n```")[0]
        )
    return found


def _results(text: str) -> list[dict[str, str]]:
    """The rows of the table that has an epoch and a step."""
    header: list[str] = []
    rows = []
    for line in text.splitlines():
        cells = [cell.strip().lower() for cell in line.strip().strip("|").split("|")]
        if {"epoch", "step"} <= set(cells):
            header = cells
        elif header and len(cells) == len(header) and cells[header.index("step")].isdecimal():
            rows.append(dict(zip(header, cells, strict=True)))
    return rows
