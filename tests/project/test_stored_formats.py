"""Samples of everything that lrplan stores. Later versions must open them; never rewrite one."""

import json
from pathlib import Path

import pytest
from sgd_run import Run

import lrplan as lp

FORMATS = Path(__file__).parents[1] / "formats"
SAVED = lp.cosine(1e-3, warmup="10%", end="10%").bind(steps=100)


def stored(name):
    return json.loads((FORMATS / name).read_text(encoding="utf-8"))


@pytest.mark.parametrize("sample", stored("schedules-v1.json"), ids=lambda s: s["dict"]["call"])
def test_schedules(sample):
    s = lp.from_dict(sample["dict"])
    assert lp.parse(sample["text"]) == s
    assert s(sample["steps"]) == pytest.approx(sample["rates"], rel=1e-12)


@pytest.mark.parametrize("order", ["BS", "OB"])
def test_a_torch_checkpoint(order):
    plateau = lp.Plateau(factor=0.5, patience=0)
    run = Run(None, [1e-3, 1e-4]).resume(stored("torch-v1.json"), order, SAVED, plateau=plateau)
    assert run.update() == pytest.approx([SAVED(40) / 2, SAVED(40) / 20])
    assert plateau.best == 1.0


def test_a_keras_schedule():
    import keras

    import lrplan.keras

    rate = keras.optimizers.schedules.deserialize(stored("keras-v1.json"))
    assert isinstance(rate, lrplan.keras.Schedule)
    assert (rate.schedule, rate.accumulation) == (SAVED, 2)


def test_a_later_format_is_refused():
    state = {**stored("torch-v1.json")["S"], "format": 99}
    with pytest.raises(lp.ScheduleError, match="Upgrade lrplan"):
        Run(SAVED).scheduler.load_state_dict(state)
