"""Pickles and dict forms that lrplan 0.1.0 wrote, with the rates that it gave."""

import base64
import json
import pickle
from pathlib import Path

import pytest

import lrplan as lp
from lrplan.core.anatomy import with_rounded_periods

SAMPLES = json.loads((Path(__file__).parents[1] / "formats" / "pickles-v1.json").read_text())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["text"][:45])
def test_a_stored_schedule_keeps_its_rates(sample):
    s = pickle.loads(base64.b64decode(sample["pickle"]))
    assert s.total == sample["total"]
    assert s(sample["steps"]) == pytest.approx(sample["rates"], rel=1e-12)
    assert lp.from_dict(sample["dict"]) == s == lp.from_dict(s.to_dict()) == lp.parse(str(s))
    written_today = lp.parse(sample["text"])
    assert s in (written_today, with_rounded_periods(written_today))


def test_only_a_schedule_whose_rates_would_change_is_marked():
    unbound = {"call": "restarts", "peak": 1, "period": "25%"}

    def bound(steps):
        return lp.from_dict({"format": 1, "call": "bind", "schedule": unbound, "steps": steps})

    assert str(bound(1000)) == "restarts(1, period=25%).bind(steps=1000)"
    assert str(bound(1001)) == "restarts(1, period=25%, round_period=True).bind(steps=1001)"
    assert bound(1001)(1000) == 1
    assert lp.from_dict({"format": 1, **unbound}) == lp.restarts(1, period="25%")


def test_todays_forms_keep_exact_periods():
    s = lp.restarts(1, period="25%").bind(steps=1001)
    assert lp.from_dict(s.to_dict()) == s == pickle.loads(pickle.dumps(s))
