import contextlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from known_laws import TOTAL, WSD, true_final, usual_law

from lrplan import ScheduleError
from lrplan.forecast import Law

STORED = (Path(__file__).parents[1] / "formats" / "law-v1.json").read_text()


@pytest.mark.parametrize(
    "copy", [lambda law: Law.from_json(law.to_json()), lambda law: pickle.loads(pickle.dumps(law))]
)
def test_a_stored_law_gives_the_same_answers(copy):
    law = usual_law()
    assert np.array_equal(copy(law).predict(WSD, [900, TOTAL]), law.predict(WSD, [900, TOTAL]))
    assert copy(law).optimize(TOTAL) == law.optimize(TOTAL)


def test_format_1_still_opens():
    _, loss, low, high = Law.from_json(STORED).predict(WSD, [TOTAL])
    assert loss[0] == pytest.approx(true_final(WSD), abs=0.005)
    assert low[0] < true_final(WSD) < high[0]


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ScheduleError, match=r"format 2.*Upgrade"):
        Law.from_json(json.dumps({**json.loads(STORED), "format": 2}))


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", STORED[:500], "[" * 100_000, b"\xff\x00\x01"], ids=len
)
def test_other_text_is_refused(text):
    with pytest.raises(ScheduleError, match="not a saved law"):
        Law.from_json(text)


def fields(node):
    for key in node if isinstance(node, dict) else [0][: len(node)]:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from fields(node[key])


@pytest.mark.parametrize("wrong", [None, "x", [], -1, 1e300, float("nan")])
def test_a_damaged_field_never_crashes_or_gives_nan(wrong):
    data, refused = json.loads(STORED), 0
    for node, key in fields(data):
        right, node[key] = node[key], wrong
        refused += 1
        with contextlib.suppress(ScheduleError):
            assert np.isfinite(Law.from_json(json.dumps(data)).predict(WSD, [TOTAL])).all()
            refused -= 1
        node[key] = right
    assert refused > 20
