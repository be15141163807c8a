"""From a file to text, and from text to plain data, within limits."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from lrplan.core.errors import ScheduleError
from lrplan.core.extras import require

MAX_OWN = 200_000_000  # lrplan's own forms, which may hold millions of points
MAX_CONFIG = 10_000_000
MAX_TEXT = 1_000_000  # YAML and scripts
MAX_DEPTH = 100
MAX_YAML_VALUES = 200_000
MAX_JSON_BRACKETS = 500_000
MAX_JSON_VALUES = 12_000_000

_OWN = re.compile(rb'"call"|(interpolate|multistep|chain)\(')
_PICKLES = (".bin", ".pt", ".pth", ".pkl", ".pickle", ".ckpt")


class Unreadable(ScheduleError):
    """The file is not valid in its syntax, or is past a limit."""


def read_text(path: Path) -> str:
    if path.suffix.lower() == ".keras":
        return _keras_config(path)
    with path.open("rb") as file:
        head = file.read(4096)
        if path.suffix.lower() in _PICKLES or head.startswith(b"\x80") or b"data.pkl" in head[:200]:
            raise Unreadable(
                "it is a pickle, which could run code, so it is never opened. Give the JSON or "
                "YAML that the run was started from, or save trainer.args.to_json_string(). "
                "'lrplan identify' recovers the schedule from trainer_state.json."
            )
        limit, size = MAX_OWN if _OWN.search(head) else MAX_CONFIG, path.stat().st_size
        check_size(size, limit, "this file")
        content = head + file.read(size or limit)  # a pipe has no size to ask for
    check_size(len(content), limit, "this file")
    text = content.decode(json.detect_encoding(content), errors="replace")
    if "\0" in text:
        raise Unreadable("it is binary or compressed. Give a JSON, YAML or text file.")
    if text.isspace() or not text:
        raise Unreadable("it is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def _keras_config(path: Path) -> str:
    import zipfile
    import zlib

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive, archive.open("config.json") as config:
                content = config.read(MAX_CONFIG + 1)
        except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError, ValueError):
            raise Unreadable("it is not a Keras model with a config.json inside.") from None
    check_size(len(content), MAX_CONFIG, "a model's config")
    return content.decode(errors="replace")


def check_size(size: int, limit: int, kind: str) -> None:
    if size > limit:
        raise Unreadable(
            f"{kind} may be {limit // 10**6} MB at most. Keep only the schedule's settings."
        )


def from_json(text: str) -> Any:
    if text.count("[") + text.count("{") > MAX_JSON_BRACKETS or text.count(",") > MAX_JSON_VALUES:
        raise Unreadable(
            f"a JSON file may hold {MAX_JSON_BRACKETS:,} lists and objects, "
            f"and {MAX_JSON_VALUES:,} values."
        )
    try:
        return json.loads(text)
    except RecursionError:
        raise Unreadable("it nests too deep for a JSON config.") from None
    except ValueError as error:
        raise Unreadable(f"it is not valid JSON: {error}.") from None


def from_yaml(text: str) -> Any:
    """Lists, dicts and text. Tags are ignored, so nothing is ever constructed."""
    check_size(len(text), MAX_TEXT, "a YAML file")
    require("yaml", extra="tools")
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        _check_yaml(yaml.parse(text, loader))
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        line = f" on line {mark.line + 1}" if mark else ""
        raise Unreadable(f"it is not valid YAML: {problem}{line}.") from None


def _check_yaml(events: Any) -> None:
    """Refuse deep nesting and runaway aliases before anything is built."""
    import yaml

    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or values > MAX_YAML_VALUES:
            raise Unreadable(
                f"a YAML file may nest {MAX_DEPTH} deep and hold {MAX_YAML_VALUES:,} values, "
                "with each alias counted in full."
            )
