import math
import random
import re

import numpy as np
import pytest

import lrplan as lp
from lrplan.spec import parser as text_form

REFUSED = {
    "cosine(nan)": "peak must be a finite",
    "cosine(1e999)": "peak must be a finite",
    "cosine(-1e-3)": "peak must be 0 or more",
    "cosine(True)": "peak must be a number",
    "cosine(None)": "peak must be a number",
    "cosine(1, total=0)": "total must be above 0",
    "cosine(1, total=-5)": "total must be above 0",
    "cosine(1, total=True)": "total must be whole steps",
    "cosine(1, total=1%).bind(steps=10)": "rounds to 0",
    "cosine(1, total=1e19)": "at most 10\\^18",
    "cosine(1, warmup=0.1)": '"10%"',
    "cosine(1, warmup=False)": "warmup must be whole steps",
    "cosine(1, warmup=5 years)": "warmup must be whole steps",
    "cosine(1, warmup=200, total=100)": "warmup \\(200\\) needs 200 steps, but total is 100",
    "wsd(1, warmup=500, decay=800).bind(steps=1000)": (
        "warmup \\(500\\) and decay \\(800\\) need 1,300 steps, but total is 1,000"
    ),
    "cosine(1e-3, end=0.1)": "end \\(0.1\\) is above the peak",
    "cosine(1, end=110%)": "above the peak",
    "cosine(1, warmup=5, warmup_from=2)": "warmup_from .* above the peak",
    "cosine(1, warmup=5, warmup_shape=geometric)": "geometric warmup cannot start",
    "wsd(1, shape=geometric)": "cannot start or end at 0",
    "wsd(1, shape=sqr)": "Did you mean 'sqrt'",
    "exponential(1, gamma=0)": "gamma must be above 0",
    "exponential(1)": "either gamma= or rate=",
    "step_decay(1, every=0)": "every must be above 0",
    "step_decay(1)": "needs every=",
    "multistep(1, milestones=30)": "must be a list",
    "multistep(1, milestones=[3, -1])": "milestones\\[1\\]",
    "restarts(1, period=10, growth=0.5)": "growth must be 1 or more",
    "restarts(1, period=10, growth=1.0000001)": "more than 100,000 cycles",
    "restarts(1)": "period= or cycles=",
    "restarts(1, period=10, cycles=3)": "not both",
    "restarts(1, cycles=30, total=20)": "do not fit the 20 steps",
    "restarts(1, cycles=5000, growth=2, total=1T)": "do not fit",
    "restarts(1, period=9, round_period=1)": "True or False",
    "cosine(1, total=30m)": "total must be whole steps",
    "cosine(1, total=5Ms)": "total must be whole steps",
    "cosine(1, total=2h).bind(seconds_per_step=0)": "seconds_per_step must be above 0",
    "cyclic(2, 1, period=10)": "low .* above the peak",
    "interpolate([0, 5, 5], [1, 2, 3])": "5 is followed by 5",
    "interpolate([0, 5], [1])": "a value for each step",
    "interpolate([0, 5], [1, nan])": "values\\[1\\]",
    "cosin(1)": "Did you mean 'cosine'",
    "cosine(1, warmpu=3)": "Did you mean 'warmup'",
    "cosine(1, 100)": "Name them",
    "cosine(1, total=5, total=6)": "twice",
    "cosine(1).shfit(1)": "Did you mean 'shift'",
    "cosine(1).bind(step=3)": "Did you mean 'steps'",
    "cosine(1).bind(steps=0)": "steps must be above 0",
    "chain()": "at least one",
    "chain(hold(1), hold(2))": "only one phase",
    "chain(1e-3)": "expected a schedule",
    "chain(hold(), ramp(to=0, over=5)).bind(steps=9)": "no phase before it",
    "chain(ramp(0, 1, over=60%), ramp(to=0, over=60%)).bind(steps=100)": "need 120 steps",
    "constant(1).repeat()": "has a length",
    "constant(1).clip(low=2, high=1)": "above high",
    "-1 * constant(1)": "0 or more",
    "cosine(1, total=100).extend(at=80, total=50)": "must be past at",
    "cosine(1, total=100).cooldown(at=99, over=5, to=0.5)": "would not cool down",
    "": "expected a schedule",
    "cosine": "needs its arguments",
    "3e-4": "not a schedule",
    "cosine(1": "expected ',' or '\\)'",
    "cosine(1); 2": "expected the end",
    "__import__('os').system('true')": "unknown family",
    "cosine(1).__class__": "unknown method",
    "lambda t: t": "expected the end",
    "'a' * 999999999999": "cannot multiply",
    "(" * 10_000: "nests deeper",
    "chain(" * 60 + "constant(1)" + ")" * 60: "nest 50 deep",
    "constant(1)" + ".shift(1)" * 10_000: "nest 50 deep",
}


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: text[:50])
def test_refused(text):
    with pytest.raises(lp.ScheduleError, match=REFUSED[text]):
        lp.parse(text)


@pytest.mark.parametrize(
    "step",
    [-1, 0.5, math.nan, math.inf, True, "3", None, np.array([1, -1]), [0.5], np.float32(2.5)],
)
def test_bad_steps(step):
    s = lp.cosine(1, total=10)
    for _ in range(2):  # before and after the fast path is set up
        with pytest.raises(lp.ScheduleError, match="whole number"):
            s(step)
        assert s(5.0) == s(5)


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("cosine(1)", "steps="),
        ("constant(1, warmup=1%)", "steps="),
        ("recipes.resnet()", "steps_per_epoch="),
        ("wsd(1, warmup=2B tok, total=1M)", "tokens_per_step="),
    ],
)
def test_a_missing_fact_is_named(text, fact):
    with pytest.raises(lp.ScheduleError, match=fact):
        lp.parse(text)(0)


def test_the_text_form_is_what_one_would_type():
    s = lp.cosine(3e-4, warmup="1%", end="10%", total=100_000)
    assert str(s) == "cosine(3e-4, warmup=1%, end=10%, total=100k)"
    for text in (
        "lp.cosine(0.0003, total=1e5, end='10.0%', warmup=\"1 %\",)",
        "# my plan\ncosine(\n  peak=3E-4,  # AdamW\n  warmup=1%, end=10%, total=100_000)\n",
        "recipes.transformer(total=0.1M)",
    ):
        assert lp.parse(text) == s


def test_long_lists_round_trip():
    s = lp.interpolate(range(5000), np.random.default_rng(0).random(5000) ** 20)
    assert lp.parse(str(s)) == s


def test_limits_of_size(monkeypatch):
    with pytest.raises(lp.ScheduleError, match="more than the limit"):
        lp.parse("interpolate([" + "1," * 5_000_001 + "1], [])")
    with pytest.raises(lp.ScheduleError, match="limit of 100,000 parts"):
        lp.parse("chain(" + "hold(1, over=1)," * 100_001 + ")")
    monkeypatch.setattr(text_form, "MAX_CHARACTERS", 10)
    with pytest.raises(lp.ScheduleError, match="limit of 10 characters"):
        lp.parse("cosine(3e-4)")


def test_a_dict_that_repeats_itself_is_refused():
    node = {"call": "constant", "peak": 1, "total": 1}
    for _ in range(40):
        node = {"call": "chain", "parts": [node, node]}
    with pytest.raises(lp.ScheduleError, match="100,000 parts"):
        lp.from_dict({"format": 1, **node})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "expected a saved schedule"),
        ({"format": 2, "call": "cosine"}, "Upgrade lrplan"),
        ({"format": 1}, '"call"'),
        ({"format": 1, "call": "shift", "self": 3, "steps": 1}, "unknown shift argument"),
        ({"format": 1, "call": "shift", "steps": 1, "after": []}, "there is none"),
        ({"format": 1, "call": ["x"]}, "unknown family"),
        ({"format": 1, "call": "shift", "schedule": 3, "steps": 1}, "expected a schedule"),
    ],
)
def test_bad_dicts(data, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.from_dict(data)


def test_a_shape_is_checked_when_it_is_registered():
    def backwards(done, left, xp):
        return done

    with pytest.raises(lp.ScheduleError, match="from 1 to 0"):
        lp.shape(backwards)
    with pytest.raises(lp.ScheduleError, match=r"@lrplan\.shape"):
        lp.ramp(1, 0, over=5, shape=backwards)


SEEDS = [
    "cosine(3e-4, warmup=1%, warmup_from=0, end=10%, total=100k).extend(at=80k, total=150k, rewarm=1%)",
    'chain(ramp(0, 1e-3, over=5ep), hold(), ramp(to=0, over=20%, shape="sqrt")).bind(steps=900, steps_per_epoch=9)',
    "0.5 * restarts(1, period=10, growth=1.5, decay=0.9) * noam(512, warmup=40).shift(3).clip(low=1%)",
    "warmup(5, then=multistep(1, milestones=[30, 10], gamma=0.5, total=70)).repeat(2).stairs(4)",
    "restarts(1, cycles=3, growth=1.5, warmup=2, total=101) * cyclic(0, 1, period=7%, total=99) * cosine(1, total=9%).repeat().bind(steps=55)",
    "interpolate([0, 5, 9], [0, 1, 0.5]).cooldown(at=7, over=3, to=1%) * cyclic(0.1, 1, period=6)",
    "chain(exponential(1, gamma=0.9, total=9), step_decay(1, every=3, total=9), inverse_time(1, timescale=3, power=2)).until(50)",
]  # fmt: skip
WORDS = [
    *"()[],=*.%-'\"\\\0é٣", "0", "1", "-1", "2", "0.5", "1e-320", "1e18", "1e30", "1e308", "9" * 60,
    "0%", "100%", "1e15%", "nan", "None", "True", "[]", "[[1]]", "5ep", "2h", "1T", "hold()", "constant(0)",
    "geometric", "cosine", "total", "self", "parts",
]  # fmt: skip


def mutate(text, chance):
    words = re.findall(r"[\w.%-]+|.", text) if chance.random() < 0.8 else list(text)
    values = [i for i, word in enumerate(words) if word[0].isdigit()]
    for _ in range(chance.randint(1, 3)):
        index = chance.choice(values) if chance.random() < 0.8 else chance.randrange(len(words))
        words[index] = chance.choice(WORDS)
    return "".join(words)


def test_fuzzed_text_raises_only_our_error(rounds=4000):
    chance, accepted = random.Random(0), 0
    for _ in range(rounds):
        text = mutate(chance.choice(SEEDS), chance)
        try:
            s = lp.parse(text)
            rates = [s.peak, *(s(t) for t in (0, 7, 1000, 10**12)), *s([0, 7, 1000, 10**12])]
        except lp.ScheduleError:
            continue
        except Exception as error:
            raise AssertionError(text) from error
        accepted += 1
        assert all(0 <= rate < math.inf for rate in rates), text
        assert lp.parse(str(s)) == s, text
    assert accepted > rounds / 50
