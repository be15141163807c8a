import contextlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from known_laws import TOTAL, WSD, true_final, usual_law

from lrplan import ScheduleError
from lrplan.forecast import Law

FORMATS = Path(__file__).parents[1] / "formats"
FORMAT_1, STORED = ((FORMATS / f"law-v{version}.json").read_text() for version in (1, 2))


@pytest.mark.parametrize(
    "copy", [lambda law: Law.from_json(law.to_json()), lambda law: pickle.loads(pickle.dumps(law))]
)
def test_a_stored_law_gives_the_same_answers(copy):
    law = usual_law()
    assert np.array_equal(copy(law).predict(WSD, [900, TOTAL]), law.predict(WSD, [900, TOTAL]))
    assert copy(law).optimize(TOTAL) == law.optimize(TOTAL)


@pytest.mark.parametrize("saved_again", [False, True])
def test_format_1_gives_the_forecasts_that_version_0_1_0_gave(saved_again):
    law = Law.from_json(FORMAT_1)
    if saved_again:
        law = Law.from_json(law.to_json())
    rows = [
        *zip(*law.predict(WSD, [10, 900, TOTAL]), strict=True),
        *zip(*law.predict("cosine(1e-3, end=10%, total=50k)", [50_000]), strict=True),
    ]
    expected = [
        (10, 4.126286756, 1.492794440, 6.759779071),
        (900, 3.403568793, 3.395573107, 3.411564479),
        (5000, 3.016609937, 3.001908519, 3.031311355),
        (50_000, 2.883379148, 2.823905446, 2.942852849),
    ]
    assert np.array(rows) == pytest.approx(np.array(expected), abs=1e-6)
    best = "wsd(1e-3, warmup=100, decay=7200, shape=2.4, end=2%, total=20k)"
    assert str(law.optimize(20_000)) == best


def test_format_2_gives_the_forecasts_that_it_gave_when_saved():
    (final,) = Law.load(FORMATS / "law-v2.json").rank([WSD])
    assert final.loss == pytest.approx(true_final(WSD), abs=0.005)
    saved = (3.01785573, 3.00106433, 3.03464714)
    assert (final.loss, final.low, final.high) == pytest.approx(saved, abs=1e-6)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ScheduleError, match=r"format 3.*Upgrade"):
        Law.from_json(json.dumps({**json.loads(STORED), "format": 3}))


@pytest.mark.parametrize("before", [FORMAT_1, STORED, ""], ids=["format 1", "format 2", "empty"])
def test_saving_replaces_a_law(tmp_path, before):
    (tmp_path / "law.json").write_text(before)
    usual_law().save(tmp_path / "law.json")
    assert (tmp_path / "law.json").read_text() == usual_law().to_json()


@pytest.mark.parametrize("before", ["step,loss\n1,2\n", '{"log_history": []}', "[]"])
def test_saving_replaces_nothing_else(tmp_path, before):
    (tmp_path / "law.json").write_text(before)
    with pytest.raises(ScheduleError, match="not a saved law"):
        usual_law().save(tmp_path / "law.json")
    assert (tmp_path / "law.json").read_text() == before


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
@pytest.mark.parametrize("stored", [FORMAT_1, STORED], ids=["format 1", "format 2"])
def test_a_damaged_field_never_crashes_or_gives_nan(stored, wrong):
    data, refused = json.loads(stored), 0
    for node, key in fields(data):
        right, node[key] = node[key], wrong
        refused += 1
        with contextlib.suppress(ScheduleError):
            assert np.isfinite(Law.from_json(json.dumps(data)).predict(WSD, [TOTAL])).all()
            refused -= 1
        node[key] = right
    assert refused > 20
