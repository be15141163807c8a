"""Objects other than schedules, as lrplan 0.1.0 pickled them."""

import base64
import json
import pickle
import zlib
from pathlib import Path

import pytest

import lrplan as lp

SAMPLE = Path(__file__).parents[1] / "formats" / "pickled-objects-v1.json"
SCHEDULE = lp.wsd(0.1, total=300)


@pytest.fixture
def stored():
    packed = base64.b64decode(json.loads(SAMPLE.read_text())["zlib_pickle"])
    return pickle.loads(zlib.decompress(packed))


def test_a_law_gives_the_forecast_that_it_gave(stored):
    law, then = stored["law"], stored["prediction"]
    assert (type(law), type(then)) == (lp.forecast.Law, lp.forecast.Prediction)
    now = law.predict(SCHEDULE, [300])
    for name in ("loss", "low", "high"):
        assert getattr(now, name) == pytest.approx(getattr(then, name), rel=1e-9)


def test_a_plateau_goes_on_where_it_was(stored):
    plateau = stored["plateau"]
    assert (type(plateau), plateau.scale) == (lp.Plateau, 0.5)
    assert plateau.step(2) == 0.25


def test_runs_and_phases(stored):
    assert stored["run"].schedule == lp.wsd(0.1, decay="50%", total=200)
    assert stored["phases"] == SCHEDULE.phases
