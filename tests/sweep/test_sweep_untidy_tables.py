"""Tables as trackers export them: with other settings, stopped runs, slips and plain noise."""

import numpy as np
import polars as pl
import pytest
from sweep_world import World

import lrplan as lp
from lrplan.forecast import fit_sweep

WORLD = World()
GRID = {"batches": (2**17, 2**18, 2**19), "peaks": (5e-4, 1e-3, 2e-3, 4e-3, 8e-3)}
CLEAN = pl.DataFrame(WORLD.grid(**GRID))
params, tokens, batch, peak, loss = map(pl.col, CLEAN.columns)
steps = tokens // batch


def advice(table, **options):
    found = fit_sweep(table, **options).advise(params="2B", tokens="30B tokens")
    return found.peak, found.batch_tokens


def repeated(column, other):
    """The clean runs with 0 in a new column, and then the other runs with 1."""
    first = CLEAN.with_columns(pl.lit(0).alias(column))
    return pl.concat([first, other.with_columns(pl.lit(1).alias(column))])


@pytest.mark.parametrize(
    "other",
    [CLEAN.with_columns(loss * 0.9), CLEAN.with_columns(loss * (1 + 0.01 * (peak / 2e-3).log()))],
    ids=["a lower floor", "another best peak"],
)
def test_a_column_that_the_loss_follows_is_asked_about(other):
    table = repeated("weight_decay", other)
    with pytest.raises(lp.ScheduleError, match=r"differ in 'weight_decay'.*`where=`"):
        fit_sweep(table)
    assert advice(table, where={"weight_decay": 0}) == advice(CLEAN)


@pytest.mark.parametrize(("column", "shift"), [("seed", 0.01), ("Hostname", 0)])
def test_repeats_that_differ_by_chance_are_pooled(column, shift):
    noise = np.random.default_rng(0).normal(shift, 0.01, len(CLEAN))
    table = repeated(column, CLEAN.with_columns(loss * (1 + noise)))
    assert WORLD.regret(fit_sweep(table).advise("2B", "30B")) < 2


def test_one_mistyped_loss_does_not_make_the_rest_diverge():
    table = pl.concat([CLEAN, CLEAN[60].with_columns(loss / 10)])
    with pytest.raises(lp.ScheduleError, match=f"run {len(table)} has a loss of"):
        fit_sweep(table)


@pytest.mark.parametrize("factor", ["grad_acc", "trainer.devices", "num_nodes", "accum_iter"])
def test_a_batch_beside_its_factor_is_asked_about(factor):
    table = CLEAN.with_columns(batch_size=8, seq_len=512, **{factor: batch // 4096})
    table = table.drop("batch_tokens")
    with pytest.raises(lp.ScheduleError, match="batch_size_column"):
        fit_sweep(table)
    assert advice(table, batch_size_column=f"batch_size*{factor}") == advice(CLEAN)


def test_a_small_batch_in_tokens_is_not_taken_for_sequences():
    runs = pl.DataFrame(WORLD.grid(batches=[2**16])).with_columns(seq_len=2048)
    with pytest.raises(lp.ScheduleError, match="batch_tokens_column"):
        fit_sweep(runs.rename({"batch_tokens": "batch_size"}))


def test_the_size_of_the_data_set_is_not_taken_for_the_length():
    table = CLEAN.select(params, peak, loss, epochs=tokens // 2**28, batch_size=batch // 256)
    for given in (table, table.with_columns(num_samples=2**20)):
        with pytest.raises(lp.ScheduleError, match=r"in epochs.*samples_column"):
            fit_sweep(given, seq_len=256)
    assert advice(table, samples_column="epochs*1048576", seq_len=256) == advice(CLEAN)
    seen = table.with_columns(samples=pl.col("epochs") * 2**20)
    assert advice(seen, seq_len=256) == advice(CLEAN)


def test_runs_that_stopped_early_are_left_out():
    finished = CLEAN.with_columns(max_steps=steps, global_step=steps, State=pl.lit("finished"))
    stopped = finished[::4].with_columns(loss + 0.5, global_step=steps // 10)
    crashed = finished[0].with_columns(tokens * 0, State=pl.lit("crashed"))
    assert advice(pl.concat([finished, stopped, crashed])) == advice(CLEAN)

    capped = finished.with_columns(max_steps=10**6)
    with pytest.raises(lp.ScheduleError, match="steps_column"):
        fit_sweep(capped)
    assert advice(capped.drop("batch_tokens"), steps_column="global_step") == advice(CLEAN)


@pytest.mark.parametrize(
    "columns",
    [
        {"N": params, "D": tokens, "B": batch, "eta": peak, "L": loss},
        {
            "params (M)": params / 1e6,
            "tokens_B": tokens / 1e9,
            "bs": batch,
            "lr": peak,
            "loss": loss,
        },
        {
            "model/params/total": params,
            "num_iterations": steps,
            "bs": batch,
            "lr": peak,
            "best_val_loss": loss,
        },
    ],
)
def test_more_headings(columns):
    assert advice(CLEAN.select(**columns)) == advice(CLEAN)


def test_one_model_needs_no_column_for_its_size():
    one_size = CLEAN.filter(params == 10**8)
    with pytest.raises(lp.ScheduleError, match="one value of all runs"):
        fit_sweep(one_size.drop("params"))
    assert advice(one_size.drop("params"), params_column="100M") == advice(one_size)


@pytest.mark.parametrize("count", [8, 12, 24])
def test_random_losses_are_seldom_answered(count):
    answered = 0
    for seed in range(15):
        noise = np.random.default_rng(seed).uniform(2.9, 3.1, count)
        try:
            answered += bool(advice(CLEAN.sample(count, seed=seed).with_columns(loss=noise)))
        except lp.ScheduleError:
            continue
    assert answered <= 2


def test_many_tuned_runs_need_no_bowl():
    settings = [
        (size, 20 * size, WORLD.best_batch(20 * size)) for size in np.geomspace(1e7, 1e9, 12)
    ]
    runs = [WORLD.run(*setting, WORLD.best_peak(*setting)) for setting in settings]
    found = fit_sweep(runs, tuned=True).advise("7B", "140B")
    assert WORLD.regret(found) < 2
    assert found.peak_high / found.peak_low < 10
    assert advice(runs[:1] * 3)[0] == pytest.approx(advice(runs[:1])[0], rel=0.1)
