"""The `args.yaml` of Ultralytics YOLO. Its clock counts batches, and its decay whole epochs."""

from __future__ import annotations

from lrplan.core.schedule import Schedule
from lrplan.families.endless import constant
from lrplan.families.phases import chain
from lrplan.importers import rate_names
from lrplan.importers.arcs import arc, assemble, endless, within
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.questions import ask, cannot_reproduce

_SETTINGS = {"warmup_epochs", "warmup_momentum", "warmup_bias_lr", "cos_lr"}
_ONLY_ULTRALYTICS = {"nbs", "close_mosaic", "overlap_mask"}
_LEAST_WARMUP = 100
_WITHOUT_LEAST_WARMUP = (8, 4, 103)
_STEPS_BEFORE_THE_EPOCH = (8, 1, 42)
_SAVED_BY_EVERY_RUN = {"save_dir", "nbs", "flipud", "overlap_mask"}


def recognises(config: Config) -> bool:
    # YOLOv5 and its forks have anchors, and keep the epochs and the shape elsewhere.
    return {"lr0", "lrf"} <= config.names and "anchor_t" not in config


def convert(config: Config, facts: Facts) -> Schedule:
    if not config.names & _ONLY_ULTRALYTICS and not {"cos_lr", "epochs"} <= config.names:
        facts.confirm("ultralytics", "other YOLO trainers have these settings too")
    rate_names.check_settings(config, facts, "ultralytics", _SETTINGS)
    if config.is_on("time"):
        raise cannot_reproduce("time", "it works the epochs out again as the run goes on")
    epochs = config.whole("epochs", None if config.nested else 100, least=1)
    peak = _peak(config, facts)
    batches = facts.need(
        "steps_per_epoch", "Ultralytics counts in epochs, so this needs their batches"
    )
    planned = epochs * batches
    shape = "cosine" if config.switch("cos_lr") else "linear"
    fall = arc(peak, peak * config.number("lrf", 0.01), 0, planned, shape)
    schedule = assemble([fall], planned, every=batches)
    warmup = _warmup(config, facts, epochs, batches)
    # The warmup sets the rate itself, so the lag shows only after the epoch in which it ends.
    on_time = (warmup // batches + 1) * batches
    if on_time < planned and _is_an_epoch_late(config, facts):
        schedule = chain(schedule.until(on_time), schedule.shift(on_time - batches))
        schedule = schedule.until(planned)
        facts.note("before 8.1.42, Ultralytics' decay runs an epoch late after the warmup.")
    if warmup:
        schedule *= endless(constant, 1, planned, warmup)
        facts.note("biases warm up from warmup_bias_lr instead. This is the weights' rate.")
    facts.note("a step here is a batch, as in Ultralytics. It may update less often (see nbs).")
    return within(schedule, facts.stop(planned))


def _peak(config: Config, facts: Facts) -> float:
    if config.text("optimizer", "auto").lower() != "auto":
        return facts.peak(config, "lr0", 0.01)
    why = "with optimizer: auto, Ultralytics ignores lr0, and prints the rate that it picks"
    return float(facts.need("learning_rate", why))


def _is_an_epoch_late(config: Config, facts: Facts) -> bool:
    if version := facts.get("tool_version"):
        return bool(version < _STEPS_BEFORE_THE_EPOCH)
    if not config.names >= _SAVED_BY_EVERY_RUN:
        return False
    # A run saves every setting. One of these came just before the change, and one well after.
    if "bgr" in config.names and "copy_paste_mode" not in config.names:
        facts.note("this is for Ultralytics 8.1.42 or later. For an older run, give its version.")
    return "bgr" not in config.names


def _warmup(config: Config, facts: Facts, epochs: int, batches: int) -> int:
    asked = config.number("warmup_epochs", 3)
    if not asked:
        return 0
    older = max(round(asked * batches), _LEAST_WARMUP)
    newer = round(min(asked, epochs - 1) * batches)
    if older == newer:
        return facts.agree("warmup_steps", older, "warmup_epochs")
    if version := facts.get("tool_version"):
        return older if version < _WITHOUT_LEAST_WARMUP else newer
    if "save_dir" in config and "dlam" not in config.names:
        return older  # a run saves every setting, and this one is as new as the change
    if facts.get("warmup_steps") in (older, newer):
        return int(facts.get("warmup_steps"))
    raise ask(
        f"the warmup is {older:,} batches before Ultralytics 8.4.103, and {newer:,} from then on",
        "warmup_steps",
    )
