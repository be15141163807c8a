"""Names that show a file to be about the rate, and so to be misread if they are passed over."""

from __future__ import annotations

import re
from collections.abc import Collection

from lrplan.core.errors import quoted
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts

_SCHEDULING = re.compile(
    r"warm_?up|^sched|^lr$|^lr_|^learning_rate_(sched|decay|final|min|end)|^relora|^jagged"
    r"|cool_?down|^cosine_|^decay_(steps|style|rate|epochs|ratio|lr|type)|^(auto_)?scale_lr$"
    r"|^(min|max|end|final|peak|base|init|initial|unscale)_(lr|learning_rate)"
    r"|^(max|num|total)_(train(ing)?_)?(steps?|iters?)$"
)
_EPOCHS = re.compile(r"((n|num|max|total|train)_)+epochs?|epochs")
_OTHER_CLOCKS = re.compile(r"(^|_)(profil\w+|ema|kl|temp\w*|beta|mu|lambda|mmap|data\w*|len)(_|$)")
"""Other things that warm up or decay, and have nothing to do with the rate."""
_OTHER_RATES = re.compile(
    r"_lr$|_lr_|_learning_rate$|^lr_groups$|^learning_rate_|layer\w{0,12}decay"
)


def is_scheduling(name: str) -> bool:
    """Whether tools give this name to a setting that changes the rate."""
    return bool(_SCHEDULING.search(name)) and not _OTHER_CLOCKS.search(name)


def counts_epochs(name: str) -> bool:
    return bool(_EPOCHS.fullmatch(name))


def foreign_settings(config: Config, own: Collection[str]) -> list[str]:
    return sorted(name for name in config.values if name not in own and is_scheduling(name))


def check_settings(config: Config, facts: Facts, tool: str, own: Collection[str]) -> None:
    """Doubt a file that schedules the rate with any setting but the tool's `own`."""
    for name in foreign_settings(config, own):
        facts.confirm(tool, f"{quoted(config.spelt(name))} is no setting of {tool}")
        facts.note(f"{quoted(config.spelt(name))} is no setting of {tool}, and is left out.")
    for name in sorted(filter(config.is_on, config.values)):
        is_rate = _OTHER_RATES.search(name) and not is_scheduling(name) and "sched" not in name
        if is_rate and name not in own:
            spelt = quoted(config.spelt(name))
            facts.note(f"{spelt} gives some parameters another rate. This is the main one.")


def rate_setting(config: Config) -> str | None:
    """A setting in force that bears on the rate, if this section has one."""
    for name in filter(config.is_on, config.values):
        if name == "learning_rate" or counts_epochs(name) or is_scheduling(name):
            return name
    return None


def is_profiler(place: tuple[str, ...]) -> bool:
    """A profiler has a warmup and a schedule of its own."""
    return any("profil" in name for name in place)
