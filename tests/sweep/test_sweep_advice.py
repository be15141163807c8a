from pathlib import Path

import numpy as np
import pytest
from sweep_world import BATCHES, LENGTHS, PEAKS, SIZES, World

import lrplan as lp
from lrplan.forecast import fit_sweep

USUAL = World()
PARAMS, TOKENS = 2_000_000_000, 40_000_000_000


@pytest.fixture(scope="module")
def full():
    return fit_sweep(USUAL.grid())


def shuffled_losses(runs):
    losses = np.random.default_rng(0).permutation([run["loss"] for run in runs])
    return [{**run, "loss": loss} for run, loss in zip(runs, losses, strict=True)]


def span(advice):
    return advice.peak_high / advice.peak_low


@pytest.mark.parametrize(
    "world",
    [USUAL, World(by_size=0.0), World(by_size=-0.9), World(by_length=-0.4, by_batch=0.3)],
    ids=["usual", "muP", "steep in size", "steep in length"],
)
def test_a_full_grid_gives_the_best_settings_whatever_the_priors_say(world):
    advice = fit_sweep(world.grid()).advise(PARAMS, TOKENS)
    batch = world.best_batch(TOKENS)
    assert world.regret(advice) < 1
    assert advice.peak_low < world.best_peak(PARAMS, TOKENS, batch) < advice.peak_high
    assert advice.batch_tokens_low < batch < advice.batch_tokens_high
    loss = world.loss(PARAMS, TOKENS, advice.batch_tokens, advice.peak)
    assert advice.loss_low < loss < advice.loss_high
    assert advice.loss == pytest.approx(loss, abs=0.03)


@pytest.mark.parametrize("batch", [2**17, 2**22])
def test_a_fixed_batch_is_kept_and_moves_the_peak(full, batch):
    advice = full.advise(PARAMS, TOKENS, batch_tokens=batch)
    assert advice.batch_tokens_low == advice.batch_tokens == advice.batch_tokens_high == batch
    assert advice.peak == pytest.approx(USUAL.best_peak(PARAMS, TOKENS, batch), rel=0.35)


def test_the_schedule_has_the_advised_peak_and_length(full):
    advice = full.advise("2b", "40B", "4M")
    assert advice.schedule == lp.cosine(advice.peak, warmup="1%", end="10%", total=10_000)
    assert lp.parse(str(advice.schedule)) == advice.schedule
    own = full.advise("2B", "40B", "4M", schedule="wsd(3e-4, warmup=2B tok, total=5000)").schedule
    assert (own.total, own.phases[0].stop, own.peak) == (10_000, 500, advice.peak)


def test_two_dozen_scattered_runs_are_enough():
    grid = USUAL.grid()
    draws = [np.random.default_rng(seed).choice(grid, 24, replace=False) for seed in range(8)]
    regrets = [USUAL.regret(fit_sweep(list(runs)).advise(PARAMS, TOKENS)) for runs in draws]
    assert np.mean(regrets) < 1


def test_runs_that_share_no_size_or_length():
    random = np.random.default_rng(0)
    settings = np.exp(random.normal(np.log([1e8, 4e9, 2**18, 2e-3]), 0.8, (300, 4)))
    advice = fit_sweep([USUAL.run(*row) for row in settings]).advise(PARAMS, TOKENS)
    assert USUAL.regret(advice) < 1


def test_less_evidence_and_more_distance_widen_the_range(full):
    one_size = fit_sweep(USUAL.grid(sizes=[10**8])).advise(PARAMS, TOKENS)
    one_run = fit_sweep([USUAL.run(10**8, 2**32, 2**18, 2e-3)]).advise(PARAMS, TOKENS)
    near, far = full.advise("200M", 2**33), full.advise(PARAMS, TOKENS)
    assert span(near) < span(far) < span(one_size) < span(one_run)
    assert max(map(USUAL.regret, (one_size, one_run))) < 1
    assert any("one model size" in note for note in one_size.notes)
    assert far.notes == ()


def test_one_tuned_run_advises_itself():
    run = USUAL.run(10**8, 2**32, 2**18, 2e-3)
    advice = fit_sweep([run]).advise(10**8, 2**32)
    assert advice.batch_tokens == 2**18
    assert advice.peak == pytest.approx(2e-3, rel=0.15)
    assert advice.loss == pytest.approx(run["loss"], rel=0.005)


def test_a_cell_that_was_swept_keeps_its_own_best_peak(full):
    odd = SIZES[1], LENGTHS[1]
    runs = [
        {**run, "peak": 1.6 * run["peak"]} if (run["params"], run["tokens"]) == odd else run
        for run in USUAL.grid()
    ]
    moved = fit_sweep(runs).advise(*odd, 2**18).peak / full.advise(*odd, 2**18).peak
    assert moved == pytest.approx(1.6, rel=0.1)


def test_a_real_sweep_advises_the_peak_that_training_found():
    """At this width, a grid in steps of 2 was best at 2.5e-3, with a loss of 1.676."""
    sweep = fit_sweep(Path(__file__).parents[2] / "examples" / "tiny_sweep.csv")
    advice = sweep.advise(615_680, steps=1200)
    assert advice.peak == pytest.approx(2.5e-3, rel=0.4)
    assert advice.loss_low < 1.676 < advice.loss_high


def test_one_run_of_each_size_must_be_called_tuned():
    world = World(by_size=0.0)
    runs = [world.run(size, 2**32, 2**18, 2e-3) for size in (1e7, 3e7, 1e8, 3e8, 1e9)]
    with pytest.raises(lp.ScheduleError, match="`tuned=True`"):
        fit_sweep(runs).advise("3B", 2**32)
    advice = fit_sweep(runs, tuned=True).advise("3B", 2**32, 2**18)
    assert advice.peak == pytest.approx(2e-3, rel=0.4)


def test_one_batch_says_little_of_the_best_one(full):
    sweep = fit_sweep(USUAL.grid(batches=[2**18]))
    fixed = sweep.advise(PARAMS, TOKENS, 2**18)
    assert fixed.peak == pytest.approx(USUAL.best_peak(PARAMS, TOKENS, 2**18), rel=0.35)
    free, known = sweep.advise(PARAMS, TOKENS), full.advise(PARAMS, TOKENS)
    assert free.batch_tokens_low < known.batch_tokens_low / 1.5
    assert free.batch_tokens_high > known.batch_tokens_high * 1.5


@pytest.mark.parametrize("written", [np.nan, np.inf, "diverged", 7.5, None])
def test_advice_stays_under_a_cliff_that_drops_faster_than_the_best_peak(written):
    world = World(cliff=5e-3)
    runs = world.grid(sizes=(25e6, *SIZES), peaks=2.5e-4 * 2 ** np.arange(0, 7, 0.5))
    runs = [{**run, "loss": written} if np.isnan(run["loss"]) else run for run in runs]
    advice = fit_sweep(runs).advise(PARAMS, TOKENS)
    cliff = world.cliff_at(PARAMS)
    assert world.best_peak(PARAMS, TOKENS, advice.batch_tokens) > 1.5 * cliff
    assert cliff / 2.5 < advice.peak < cliff
    assert advice.peak_low < advice.peak <= advice.peak_high
    assert any("cliff" in note for note in advice.notes)


def test_a_stray_failure_or_a_far_too_low_peak_is_no_cliff(full):
    runs = USUAL.grid()
    runs[-6]["loss"] = np.nan
    runs += [{**run, "peak": 1e-7, "loss": 6.0} for run in runs[::35]]
    sweep = fit_sweep(runs)
    assert sweep.to_dict()["diverged"] == 1
    assert sweep.advise(PARAMS, TOKENS).peak == pytest.approx(full.advise(PARAMS, TOKENS).peak, 0.2)


def test_a_best_run_on_the_edge_is_reported():
    advice = fit_sweep(USUAL.grid(peaks=PEAKS[:3])).advise("100M", 2**32)
    assert any("edge, with the highest peak" in note for note in advice.notes)
    assert advice.peak > PEAKS[2]
    assert advice.peak_low < 2e-3 < advice.peak_high
    advice = fit_sweep(USUAL.grid(batches=BATCHES[3:])).advise("100M", 2**32)
    assert any("edge, with the lowest batch" in note for note in advice.notes)


@pytest.mark.parametrize(
    ("runs", "target", "cause"),
    [
        (USUAL.grid(peaks=[1e-3]), (PARAMS, TOKENS), "differ in their peak"),
        (USUAL.grid(peaks=[1e-5, 2e-5, 4e-5]), (PARAMS, TOKENS), "edge"),
        (World(cliff=1e-5).grid(), (PARAMS, TOKENS), "every run of the sweep diverged"),
        (USUAL.grid(sizes=[1e8], lengths=[2**32]), (7, 2000), "too far"),
        ([{**run, "loss": 2.0} for run in USUAL.grid()], (PARAMS, TOKENS), "no bowl"),
        (shuffled_losses(USUAL.grid()), (PARAMS, TOKENS), "no bowl"),
    ],
)
def test_guesses_are_refused(runs, target, cause):
    with pytest.raises(lp.ScheduleError, match=cause):
        fit_sweep(runs).advise(*target)


def test_advice_follows_the_scale_of_the_rates_and_the_loss_and_not_the_order(full):
    runs = [{**run, "peak": 10 * run["peak"], "loss": run["loss"] / 3} for run in USUAL.grid()]
    moved, advice = fit_sweep(runs[::-1]).advise(PARAMS, TOKENS), full.advise(PARAMS, TOKENS)
    assert (moved.peak, moved.loss) == pytest.approx((10 * advice.peak, advice.loss / 3), 1e-3)
    assert moved.batch_tokens == advice.batch_tokens


def test_suggested_runs_find_unusual_powers_on_a_tenth_of_the_compute():
    world, random = World(by_size=0.0), np.random.default_rng(0)
    budget = sum(run["params"] * run["tokens"] for run in world.grid()) / 10
    runs = world.grid(SIZES[:1], LENGTHS[:1], [2**18], [5e-4])
    assert world.regret(fit_sweep(runs).advise(PARAMS, TOKENS)) > 10
    while sum(run["params"] * run["tokens"] for run in runs) < budget:
        for run in fit_sweep(runs).suggest(4, PARAMS, TOKENS).runs:
            settings = run.params, run.tokens, run.batch_tokens, run.peak
            runs.append(world.run(*settings, noise=random.normal(0, 7e-4)))
    assert world.regret(fit_sweep(runs).advise(PARAMS, TOKENS)) < 3


def test_suggestions_are_new_and_small_and_come_where_advice_is_refused():
    runs = USUAL.grid(batches=[2**18], peaks=[1e-3])
    suggested = fit_sweep(runs).suggest(12, PARAMS, TOKENS, 2**18)
    assert suggested.advice is None
    assert len(set(suggested.runs)) == 12
    assert {run.batch_tokens for run in suggested.runs} == {2**18}
    assert all(run.peak != 1e-3 and run.params <= 3 * SIZES[-1] for run in suggested.runs)
    compute = sum(run.params * run.tokens for run in suggested.runs)
    assert suggested.share_of_target == pytest.approx(compute / (PARAMS * TOKENS))


@pytest.mark.parametrize("params", ["big", "5%", 0, -1, np.nan, True, 1e30])
def test_a_size_that_is_no_count_is_refused(full, params):
    with pytest.raises(lp.ScheduleError, match="`params=` must be a count"):
        full.advise(params, TOKENS)


def test_advice_seldom_lies_over_a_cliff_wherever_the_grid_puts_it():
    random = np.random.default_rng(0)
    over = 0
    for _ in range(80):
        cliff, power = random.uniform(2e-3, 8e-3), random.uniform(-1, -0.4)
        world = World(by_size=-0.3, cliff=cliff, cliff_by_size=power)
        runs = world.grid(lengths=[2**32], batches=(2**17, 2**18, 2**19))
        over += fit_sweep(runs).advise("2B", "40B").peak > world.cliff_at(2e9)
    assert over <= 4
