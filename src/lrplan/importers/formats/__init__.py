"""The table of formats. A new tool is one module with `recognises` and `convert`, and one row."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lrplan.core.schedule import Schedule
from lrplan.importers.config import Config
from lrplan.importers.facts import Facts
from lrplan.importers.formats import (
    axolotl,
    class_paths,
    deepspeed_json,
    gpt_neox,
    keras_config,
    llama_factory,
    megatron_flags,
    mmengine_config,
    model_card,
    ms_swift,
    no_trainer,
    own_forms,
    timm_args,
    torchtune,
    training_arguments,
    trl,
    ultralytics,
)


class Format(NamedTuple):
    name: str  # as `tool=` takes it
    recognises: Callable[[Config], bool]  # by evidence that only this tool leaves
    convert: Callable[[Config, Facts], Schedule]


# The first to recognise a file reads it, so a tool comes before the one that it is built on.
FORMATS = [
    Format("lrplan", own_forms.recognises, own_forms.convert),
    Format("model-card", model_card.recognises, model_card.convert),
    Format("keras", keras_config.recognises, keras_config.convert),
    Format("mmengine", mmengine_config.recognises, mmengine_config.convert),
    Format("ultralytics", ultralytics.recognises, ultralytics.convert),
    Format("torchtune", torchtune.recognises, torchtune.convert),
    Format("lightning", class_paths.recognises_lightning, class_paths.convert),
    Format("hydra", class_paths.recognises_hydra, class_paths.convert),
    Format("gpt-neox", gpt_neox.recognises, gpt_neox.convert),
    Format("megatron", megatron_flags.recognises, megatron_flags.convert),
    Format("deepspeed", deepspeed_json.recognises, deepspeed_json.convert),
    Format("timm", timm_args.recognises, timm_args.convert),
    Format("axolotl", axolotl.recognises, axolotl.convert),
    Format("llama-factory", llama_factory.recognises, llama_factory.convert),
    Format("ms-swift", ms_swift.recognises, ms_swift.convert),
    Format("trl", trl.recognises, trl.convert),
    Format("no-trainer", no_trainer.recognises, no_trainer.convert),
    Format("transformers", training_arguments.recognises, training_arguments.convert),
]
