import math

import numpy as np
import pytest

import lrplan as lp
from lrplan import analysis, lab

YES_NO, YES_YES, NO_YES = (True, False), (True, True), (False, True)
TAILS = {
    "constant(1)": YES_NO,
    "cosine(1, end=10%, total=100)": YES_NO,
    "exponential(1, gamma=0.9).clip(low=1e-9)": YES_NO,
    "multistep(1, milestones=[30, 60])": YES_NO,
    "restarts(1, period=10, growth=2)": YES_NO,
    "restarts(1, period=10, decay=0.5, end=1%)": YES_NO,
    "cyclic(0, 1, period=10)": YES_NO,
    "cosine(1, total=10).repeat()": YES_NO,
    "step_decay(1, every=10, gamma=1)": YES_NO,
    "inverse_time(1, timescale=5, power=0.1)": YES_NO,
    "inverse_time(1, timescale=5, power=0.5)": YES_NO,
    "noam(512)": YES_NO,
    "inverse_time(1, timescale=5, power=0.5001)": YES_YES,
    "inverse_time(1, timescale=5)": YES_YES,
    "inverse_sqrt(1) * noam(64)": YES_YES,
    "restarts(1, period=10, growth=2, decay=0.5)": YES_YES,
    "inverse_time(1, timescale=5, power=1.0001)": NO_YES,
    "inverse_sqrt(1) * inverse_time(1, timescale=9)": NO_YES,
    "exponential(1, gamma=0.999999999)": NO_YES,
    "step_decay(1, every=1M, gamma=0.99)": NO_YES,
    "restarts(1, period=10, decay=0.99)": NO_YES,
    "wsd(1, total=100)": NO_YES,
    "noam(512).cooldown(at=5000, over=10)": NO_YES,
}
WRAPPERS = [
    "{}",
    "warmup(10, then={})",
    "chain(linear(1, total=50), {})",
    "3 * {}",
    "({}) * constant(1, warmup=5) * cosine(1, end=50%, total=9)",
    "({}).shift(3).stairs(4).bind(steps=1M)",
]


@pytest.mark.parametrize("text", TAILS)
def test_robbins_monro(text):
    found = {analysis.robbins_monro(lp.parse(wrapper.format(text))) for wrapper in WRAPPERS}
    assert found == {TAILS[text]}


@pytest.mark.parametrize(
    ("text", "rates", "squares"),
    [
        ("cosine(2, total=1000)", 1001, 1502),
        ("cosine(2, total=1T)", 1e12, 1.5e12),
        ("wsd(1, warmup=10%, decay=30%, total=1T)", 0.8e12, (0.6 + 0.4 / 3) * 1e12),
        ("exponential(1, gamma=0.999, total=1T)", 1000, 1 / (1 - 0.999**2)),
        ("inverse_time(1, timescale=1, total=1T)", math.log(1e12) + 0.5772157, math.pi**2 / 6),
    ],
)
def test_sums(text, rates, squares):
    assert analysis.sums(lp.parse(text))[:2] == pytest.approx((rates, squares), rel=1e-5)


def test_sampled_sums_of_cycles():
    found = analysis.sums(lp.restarts(2, period=1000, total=10**12))
    assert found == (pytest.approx(1.001e12, rel=0.01), pytest.approx(1.502e12, rel=0.01), False)


def simulate(bowl, s, seeds):
    """The loss and the squared gradient before each update and after the last, for each seed."""
    h, random, losses, slopes = np.array(bowl.curvature), np.random.default_rng(0), [], []

    def gradient(weights, _):
        losses.append(weights**2 @ h / 2)
        slopes.append(weights**2 @ h**2)
        return h * weights + random.normal(0, bowl.noise / bowl.batch_size**0.5, weights.shape)

    start = np.tile(bowl.start, (seeds, 1))
    lab.train(gradient, start, range(s.total + 1), s, momentum=bowl.momentum)
    return np.array(losses), np.array(slopes)


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("text", ["cosine(0.2, warmup=9, total=150)", "wsd(0.1, total=4111)"])
def test_the_expected_loss_is_the_mean_over_seeds(text, momentum):
    bowl, s = analysis.Quadratic([0.1, 2], [3, -1], 0.8, momentum, 4), lp.parse(text)
    steps, expected = bowl.expected_loss(s)
    losses = simulate(bowl, s, 2000)[0][steps]
    error = losses.std(axis=1) / math.sqrt(2000)
    assert steps[-1] == s.total
    assert (np.abs(losses.mean(axis=1) - expected) <= 4.5 * error + 1e-12).all()


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_constant_rate_settles_at_the_noise_floor(momentum):
    bowl = analysis.Quadratic([0.5, 2], 1, 0.3, momentum)
    assert bowl.expected_loss(lp.constant(0.1), 2000)[1][-1] == pytest.approx(bowl.noise_floor(0.1))
    assert bowl._replace(batch_size=4).noise_floor(0.1) == pytest.approx(bowl.noise_floor(0.1) / 4)
    assert bowl.noise_floor(2) == bowl.expected_loss(lp.constant(3), 2000)[1][-1] == math.inf


def test_the_bound_holds_and_knows_its_range():
    s, bowl = lp.linear(0.5, total=200), analysis.Quadratic([2.0], [1.0], 0.5)
    bound = analysis.gradient_bound(s, smoothness=2, noise=0.5, gap=1)
    assert bound == pytest.approx((2 + 2 * 0.25 * 16.791875) / 50.25)
    observed = np.average(simulate(bowl, s, 500)[1].mean(axis=1)[:-1], weights=s.values())
    assert bound / 3 < observed < bound
    with pytest.raises(lp.ScheduleError, match="up to 1/L"):
        analysis.gradient_bound(s, smoothness=3, noise=0.5, gap=1)


@pytest.mark.parametrize(
    ("text", "kind", "step"),
    [
        ("exponential(1, gamma=0.96, total=10k)", "frozen", math.ceil(math.log(0.005, 0.96))),
        ("multistep(0.1, milestones=[30, 60, 90]).bind(steps=500k)", "frozen", 90),
        ("noam(512).bind(steps=5000)", "long warmup", 4000),
        ("multistep(1, milestones=[300, 2000]).bind(steps=1000)", "unreached milestone", 2000),
        (
            "step_decay(1, every=30ep).bind(steps=500, steps_per_epoch=50)",
            "unreached milestone",
            1500,
        ),
        ("wsd(1, total=10k).bind(steps=7000)", "unreached decay", 7000),
        ("cosine(1, total=10k).bind(steps=12k)", "zero after the end", 10_000),
        ("cosine(1, total=100).bind(steps=50k)", "epochs as steps", 100),
        ("cosine(1, total=300).bind(steps_per_epoch=1251)", "epochs as steps", 300),
        ("cosine(1, total=90)", "epochs as steps", 90),
    ],
)
def test_mistakes(text, kind, step):
    assert [remark[:2] for remark in analysis.remarks(lp.parse(text))] == [(kind, step)]


@pytest.mark.parametrize("steps", [200, 10_000, 10**12])
def test_standard_schedules_draw_no_remark(steps):
    standard = [
        *lab.standard_schedules(0.1).values(),
        lp.recipes.transformer(),
        lp.recipes.resnet(),
    ]
    for s in [*standard, lp.polynomial(1, power=2, warmup="10%"), lp.cyclic(0, 1, period="10%")]:
        assert analysis.remarks(s.bind(steps=steps, steps_per_epoch=steps // 100)) == [], s
