"""From runs to an answer in one call: what `lrplan forecast` and `lrplan optimize` do."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from lrplan.core import arguments
from lrplan.core.durations import Length, RunFacts
from lrplan.core.errors import MissingFact, ScheduleError, shorten
from lrplan.forecast.curves import law_file
from lrplan.forecast.curves.final_losses import Ranking
from lrplan.forecast.curves.law import Candidates, Law, named_schedules
from lrplan.forecast.curves.law_fitting import fit
from lrplan.forecast.curves.logged_runs import LogOptions, Source, unit_facts
from lrplan.forecast.curves.optimum import Optimum

if TYPE_CHECKING:
    from typing_extensions import Unpack


def rank(
    runs: Iterable[Source] | Law,
    candidates: Candidates = (),
    *,
    steps: Length | None = None,
    save: str | os.PathLike[str] | None = None,
    **options: Unpack[LogOptions],
) -> Ranking:
    """Forecast the loss of each candidate schedule, and rank them.

    `runs` and `options` are as for `fit`; a `Law` does in place of runs. `steps` is the length of
    candidates that have none. `save` names a file for the law.
    """
    names, schedules = named_schedules(candidates)
    if not schedules and not save:
        raise ScheduleError(
            "name the schedules to forecast, such as `candidates=` 'wsd(3e-4, total=100k)'."
        )
    schedules = [schedule.bind(steps=steps, **unit_facts(options)) for schedule in schedules]
    for schedule in schedules:
        if schedule.curve.total is None:
            raise MissingFact("steps", f"{shorten(str(schedule))} has no end")
    law = _law(runs, save, options)
    return Ranking(law.rank(schedules), law, names)


def optimize(
    runs: Iterable[Source] | Law,
    steps: Length,
    *,
    peak: float | None = None,
    warmup: Length | None = None,
    save: str | os.PathLike[str] | None = None,
    **options: Unpack[LogOptions],
) -> Optimum:
    """Find the schedule of `steps` updates with the lowest forecast loss, and say what it gains.

    `peak` and `warmup` are as for `Law.optimize`, and the rest as for `rank`.
    """
    total = arguments.count("steps", steps)
    if warmup is not None:
        facts = RunFacts(total, **unit_facts(options))
        warmup = facts.measure(arguments.length("warmup", warmup), "warmup")
    law = _law(runs, save, options)
    return Optimum(law, law.optimize(total, peak, warmup))


def _law(
    runs: Iterable[Source] | Law, save: str | os.PathLike[str] | None, options: LogOptions
) -> Law:
    if save:
        law_file.check_target(save)  # first, since the runs may be short of the file it names
    law = runs if isinstance(runs, Law) else fit(runs, **options)
    if save:
        law.save(save)
    return law
