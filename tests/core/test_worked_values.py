"""Values worked out from the formulas, independently of the engine."""

import math

import numpy as np
import pytest

import lrplan as lp

TABLE = {
    0: (0.1, 0.1, 0.1, 0.02),
    4: (0.1, 0.08493466, 0.09960574, 0.1),
    5: (0.1, 0.08153727, 0.09938442, 0.1),
    29: (0.1, 0.03061017, 0.08064535, 0.08506184),
    30: (0.01, 0.02938576, 0.07938926, 0.08386408),
    50: (0.01, 0.01298858, 0.05, 0.05412897),
    99: (0.0001, 0.001757325, 2.467198e-05, 2.733713e-05),
}


@pytest.mark.parametrize("step", TABLE)
def test_the_worked_table(step):
    schedules = (
        lp.multistep(0.1, milestones=[30, 60, 90]),
        lp.exponential(0.1, gamma=0.96),
        lp.cosine(0.1, total=100),
        lp.cosine(0.1, warmup=5, total=100),
    )
    assert [s(step) for s in schedules] == pytest.approx(TABLE[step], rel=5e-7)


def test_noam_tops_out_on_the_last_step_of_its_warmup():
    s = lp.noam(512, warmup=4000)
    assert s.values(20_000).argmax() == 3999
    assert s(3999) == s.peak == pytest.approx(6.987712e-4, rel=1e-7)


FORMULAS = {
    "constant(2, warmup=4)": lambda t: 2 * min((t + 1) / 4, 1),
    "constant(2, warmup=4, warmup_from=0.5)": lambda t: 0.5 + 1.5 * min(t / 4, 1),
    "constant(2, warmup=9, warmup_shape=0.5)": lambda t: 2 * min((t + 1) / 9, 1) ** 0.5,
    "constant(2, warmup=9, warmup_shape=3)": lambda t: 2 * min((t + 1) / 9, 1) ** 3,
    "constant(2, warmup=9, warmup_shape=log, warmup_from=0)": lambda t: (
        2 * min(math.log(t + 1) / math.log(10), 1)
    ),
    "constant(2, warmup=8, warmup_shape=cosine)": lambda t: (
        1 - math.cos(math.pi * min((t + 1) / 8, 1))
    ),
    "step_decay(1, every=7, gamma=0.5, warmup=10)": lambda t: (
        (t + 1) / 10 if t < 10 else 0.5 ** (t // 7)
    ),
    "multistep(1, milestones=[40, 20, 20, 0], gamma=0.5, warmup=5)": lambda t: (
        (t + 1) / 5 if t < 5 else 0.5 ** sum(m <= t for m in (0, 20, 20, 40))
    ),
    "exponential(2, gamma=0.5, every=10, warmup=3)": lambda t: (
        2 * min((t + 1) / 3, 1, 0.5 ** ((t - 3) / 10))
    ),
    "exponential(2, rate=0.03)": lambda t: 2 * math.exp(-0.03 * t),
    "exponential(1e-6, gamma=1.1)": lambda t: 1e-6 * 1.1**t,
    "polynomial(2, power=3, end=10%, total=50)": lambda t: 0.2 + 1.8 * max(1 - t / 50, 0) ** 3,
    "noam(64, warmup=10)": lambda t: 64**-0.5 * min((t + 1) ** -0.5, (t + 1) * 10**-1.5),
    "inverse_sqrt(2, warmup=10)": lambda t: 2 * min((10 / (t + 1)) ** 0.5, (t + 1) / 10),
    "inverse_sqrt(2)": lambda t: 2 / (t + 1) ** 0.5,
    "inverse_time(2, timescale=7, power=0.7)": lambda t: 2 / (1 + t / 7) ** 0.7,
    "one_cycle(1, total=60)": lambda t: np.interp(t, [0, 30, 60], [0.04, 1, 0]),
    "cyclic(1, 3, period=10, decay=0.5)": lambda t: (
        1 + 2 * 0.5 ** (t // 10) * (1 - abs(t % 10 - 5) / 5)
    ),
    "wsd(1, warmup=10%, decay=25%, shape=sqrt, total=80)": lambda t: min(
        (t + 1) / 8, 1 - math.sqrt(np.clip((t - 60) / 20, 0, 1))
    ),
    "ramp(4, 1, over=50, shape=geometric)": lambda t: 4 * 0.25 ** min(t / 50, 1),
    "ramp(4, 1, over=50, shape=log)": lambda t: 4 - 3 * min(math.log1p(t) / math.log(51), 1),
    "interpolate([5, 9, 70], [1, 3, 0.5])": lambda t: np.interp(t, [5, 9, 70], [1, 3, 0.5]),
    "warmup(4, then=step_decay(2, every=10))": lambda t: (
        (t + 1) / 2 if t < 4 else 2 * 0.1 ** ((t - 4) // 10)
    ),
    "linear(1, total=20).shift(3)": lambda t: max(1 - (t + 3) / 20, 0),
    "linear(1, total=20).shift(-3)": lambda t: np.clip(1 - (t - 3) / 20, 0, 1),
    "linear(1, total=20).repeat(3)": lambda t: 1 - t % 20 / 20 if t < 60 else 0,
    "linear(1).repeat(4).bind(steps=100)": lambda t: 1 - t % 25 / 25,
    "linear(2, total=50).clip(low=10%, high=1.5)": lambda t: np.clip(2 - t / 25, 0.2, 1.5),
    "linear(1, total=50).stairs(8)": lambda t: max(1 - t // 8 * 8 / 50, 0),
    "linear(1, total=50).until(20)": lambda t: 1 - min(t, 20) / 50,
    "0.5 * linear(1, total=50) * inverse_sqrt(2)": lambda t: max(1 - t / 50, 0) / (t + 1) ** 0.5,
    "exponential(1, gamma=0.9).shift(50).bind(steps=100)": lambda t: 0.9 ** (t + 50),
}


@pytest.mark.parametrize("text", FORMULAS)
def test_formulas(text):
    expected = [FORMULAS[text](t) for t in range(100)]
    np.testing.assert_allclose(lp.parse(text).values(100), expected, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("growth", [1, 2, 3, 1.5])
@pytest.mark.parametrize("period", [1, 7, 10, 1000])
def test_restarts_are_exactly_at_their_peak_on_every_boundary(growth, period):
    s = lp.restarts(0.3, period=period, growth=growth, end=0.07)
    boundaries, cycle = [0], 0
    while boundaries[-1] < 10**15 and cycle < 2000:
        boundaries.append(boundaries[-1] + round(period * growth**cycle))
        cycle += 1
    assert {s(step) for step in boundaries} == set(s(np.array(boundaries))) == {0.3}
    assert s.cycle_ends(until=boundaries[-1]) == boundaries[1:]
    if period > 1:
        assert all(s(step - 1) < 0.1 for step in boundaries[1:])


def test_restarts_shrink_and_are_exact_far_out():
    assert lp.restarts(1, period=10, decay=0.5)([0, 10, 20]).tolist() == [1, 0.5, 0.25]
    s = lp.restarts(0.1, period=1000)
    assert s(10**12 + 250) == s(250)


def test_recipes_and_scaling():
    s = lp.recipes.transformer(total=10_000, batch_size=512, base_batch_size=256)
    assert s == lp.cosine(6e-4, warmup="1%", end="10%", total=10_000)
    resnet = lp.recipes.resnet().bind(steps_per_epoch=10)
    assert resnet.total == 1000
    assert resnet([299, 300, 600, 900]) == pytest.approx([0.1, 0.01, 1e-3, 1e-4])
    assert lp.scale_lr(0.1, batch_size=1024, base_batch_size=256) == 0.4
    assert lp.scale_lr(0.1, batch_size=1024, base_batch_size=256, rule="sqrt") == 0.2


@pytest.mark.parametrize(
    ("length", "steps"),
    [("7%", 7), ("29%", 29), ("0.6%", 1), ("2ep", 20), ("1.5 epochs", 15), ("2k tok", 40),
     ("100 samples", 25), (1e1, 10), ("0.05k", 50), (np.int64(3), 3)],
)  # fmt: skip
def test_units(length, steps):
    s = lp.constant(1, warmup=length).bind(
        steps=100, steps_per_epoch=10, tokens_per_step=50, samples_per_step=4
    )
    assert s.phases[0][:3] == ("warmup", 0, steps)


def test_binding_again_replaces_the_facts():
    plan = lp.wsd(3e-4, warmup="1%")
    assert (plan.total, plan.peak, plan.is_complete) == (None, 3e-4, False)
    assert plan.bind(steps=100).bind(steps=2000) == plan.bind(steps=2000)
    assert (0.5 * plan.bind(steps=100)).bind(steps=2000).total == 2000


def test_a_branch_keeps_the_length_that_its_trunk_was_bound_to():
    trunk = lp.cosine(1, warmup="10%").bind(steps=1000)
    branch = trunk.cooldown(at=500, over=100).bind(steps=600)
    np.testing.assert_array_equal(branch.values(501), trunk.values(501))


def test_a_chain_shares_out_the_run():
    s = lp.chain(lp.ramp(0, 1e-3, over="5ep"), lp.hold(), lp.ramp(to="10%", over="20%"))
    s = s.bind(steps=1000, steps_per_epoch=10)
    assert [(phase.start, phase.stop) for phase in s.phases] == [(0, 50), (50, 800), (800, 1000)]
    assert (s(50), s(800), s(1000)) == (1e-3, 1e-3, 1e-4)
    assert lp.warmup(10, then=lp.cosine(1)).bind(steps=100).values() == pytest.approx(
        lp.cosine(1, warmup=10, total=100).values()
    )


def test_a_plain_function_is_a_schedule_for_python_steps():
    s = lp.warmup(2, then=lambda step: 1 / (step + 1))
    assert [s(t) for t in range(4)] == s.values(4).tolist() == [0.5, 1, 1, 0.5]
    with pytest.raises(lp.ScheduleError, match="no text or dict form"):
        s.to_dict()
    with pytest.raises(lp.ScheduleError, match="gave -1"):
        lp.as_schedule(lambda step: -1)(0)


def test_a_million_points():
    steps = np.arange(1_000_000) * 3
    values = np.random.default_rng(0).random(len(steps))
    asked = np.random.default_rng(1).integers(0, 3_100_000, 1000)
    s = lp.interpolate(steps, values)
    np.testing.assert_allclose(s(asked), np.interp(asked, steps, values), atol=1e-15)
