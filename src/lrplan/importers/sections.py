"""Which part of a file holds the schedule, and which tool's rules apply to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from lrplan.core.errors import ScheduleError, quoted, unknown
from lrplan.core.schedule import Schedule
from lrplan.importers import rate_names
from lrplan.importers.config import Config, normal_name
from lrplan.importers.facts import Facts
from lrplan.importers.formats import FORMATS, Format, deepspeed_json
from lrplan.importers.questions import IDENTIFY, NoSchedule, Question

MAX_DEPTH = 3
MAX_SECTIONS = 50_000
MAX_COMPARED = 100
Place = tuple[str, ...]


class _Match(NamedTuple):
    place: Place
    config: Config
    format: Format


def find_schedule(root: Config, facts: Facts) -> tuple[str, Schedule]:
    """The tool and the schedule of the one section that has them."""
    if "log_history" in root.names:
        raise NoSchedule("it is a log. 'lrplan identify' recovers the schedule from one.")
    root = _chosen_section(root, facts.get("section"))
    if next(islice(_walk(root), MAX_SECTIONS, None), None):
        raise NoSchedule(f"a config may have {MAX_SECTIONS:,} sections. Keep only the schedule's.")
    formats = _chosen_formats(facts.get("tool"))
    matches = list(_matches(root, (), formats))
    if not matches and len(formats) == 1:
        matches = [_named_outright(root, formats[0])]
    if not matches and deepspeed_json.has_its_names(root) and not rate_names.rate_setting(root):
        raise deepspeed_json.without_scheduler()
    if not matches:
        raise NoSchedule(
            f"it is from no tool that lrplan knows, so its schedule is unknown. {IDENTIFY}."
        )
    first = matches[0]
    if len(matches) > 1:
        _check_alike(matches, facts)
    if first.place:
        _check_alone(root, [match.place for match in matches], first)
    return first.format.name, _converted(first, facts)


def _chosen_section(root: Config, path: str | None) -> Config:
    for name in map(normal_name, path.split(".") if path else ()):
        children = root.children
        if name not in children:
            raise unknown("section", name, children)
        root = children[name]
    return root


def _chosen_formats(tool: str | None) -> Sequence[Format]:
    if tool is None:
        return FORMATS
    named = [each for each in FORMATS if normal_name(each.name) == normal_name(tool)]
    if not named:
        raise unknown("tool", tool, (each.name for each in FORMATS))
    return named


def _matches(config: Config, place: Place, formats: Sequence[Format]) -> Iterator[_Match]:
    """The outermost sections that a tool recognises."""
    recognised = next((each for each in formats if each.recognises(config)), None)
    if recognised:
        yield _Match(place, config, recognised)
    elif len(place) < MAX_DEPTH and not rate_names.is_profiler(place):
        for name, child in config.children.items():
            yield from _matches(child, (*place, name), formats)


def _walk(config: Config, place: Place = ()) -> Iterator[tuple[Place, Config]]:
    if len(place) <= MAX_DEPTH and not rate_names.is_profiler(place):
        yield place, config
        for name, child in config.children.items():
            yield from _walk(child, (*place, name))


def _named_outright(root: Config, named: Format) -> _Match:
    """The first section that speaks of the rate, for a tool that left no evidence of itself."""
    for place, config in _walk(root):
        if rate_names.rate_setting(config):
            return _Match(place, config, named)
    return _Match((), root, named)


def _converted(match: _Match, facts: Facts) -> Schedule:
    config = match.config
    schedule = match.format.convert(config, facts)
    caveats = config.script.caveats if config.script else {}
    for flag in ["", *sorted(map(config.spelt, config.used))]:
        if flag in caveats:
            facts.note(caveats[flag])
    return schedule


def _check_alike(matches: list[_Match], facts: Facts) -> None:
    """Several sections are as good as one if they lead to the same."""

    def outcome(match: _Match) -> str:
        try:
            return str(_converted(match, Facts(facts.as_given)))
        except ScheduleError as error:
            return str(error)

    expected = outcome(matches[0])
    if len(matches) > MAX_COMPARED or any(outcome(match) != expected for match in matches[1:]):
        kind = "commands" if matches[0].config.script else "sections"
        names = ", ".join(quoted(".".join(match.place)) for match in matches[:20])
        reason = f"it has several {kind} with schedules of their own: {names}"
        raise Question(reason, {"section": None}, "To choose one, give")


def _check_alone(root: Config, places: list[Place], match: _Match) -> None:
    """A section is read only if the rest of the file has nothing to say about the rate."""
    for place, config in _walk(root):
        inside = any(place[: len(own)] == own for own in places)
        # YAML's merge key copies a section of defaults into the one that uses it.
        merged = place and not config.script and config.names <= match.config.names
        if inside or merged:
            continue
        others = {name: value for name, value in config.values.items() if name not in match.place}
        if name := rate_names.rate_setting(Config(others)):
            where = "command (does a line lack its backslash?)" if config.script else "section"
            raise Question(
                f"{quoted(config.spelt(name))} is set outside the schedule's own {where}, "
                "so it is unclear which settings count",
                {"section": ".".join(match.place)},
                f"{IDENTIFY}. If nothing outside counts, give",
            )
