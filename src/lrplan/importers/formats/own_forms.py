"""lrplan's text form and dict form, and what `lrplan import --json` prints."""

from __future__ import annotations

from typing import Any

from lrplan.core.schedule import Schedule
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.syntax import TEXT_FORM
from lrplan.spec.data import from_dict
from lrplan.spec.parser import parse


def recognises(config: Config) -> bool:
    return TEXT_FORM in config or _dict_form(config) is not None


def convert(config: Config, facts: Facts) -> Schedule:
    if TEXT_FORM in config:
        return bound(parse(config.get(TEXT_FORM)), facts)
    return bound(from_dict(_dict_form(config) or config.written), facts)


def bound(schedule: Schedule, facts: Facts) -> Schedule:
    for name, fact in schedule.run.known().items():
        if facts.given.get(name, fact) != fact:
            facts.note(f"{name}={facts.given[name]:,} replaces the file's {fact:,}.")
    schedule = schedule.bind(**facts.run.known())
    facts.stop(schedule.total)
    return schedule


def _dict_form(config: Config) -> Any:
    for data in (config.written, config.get("schedule")):
        if isinstance(data, dict) and {"format", "call"} <= data.keys():
            return data
    return None
