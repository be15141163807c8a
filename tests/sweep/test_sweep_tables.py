import json

import polars as pl
import pytest
from sweep_world import World

import lrplan as lp
from lrplan.forecast import fit_sweep

RUNS = World().grid(batches=(2**17, 2**18, 2**19), peaks=(5e-4, 1e-3, 2e-3, 4e-3, 8e-3))
TARGET = {"params": "2B", "tokens": 2**35}
CLEAN = pl.DataFrame(RUNS)
params, tokens, batch, peak, loss = map(pl.col, CLEAN.columns)
steps = tokens // batch


def settings(advice):
    return advice.peak, advice.batch_tokens, round(advice.loss, 3)


@pytest.fixture(scope="module")
def expected():
    return fit_sweep(RUNS).advise(**TARGET)


@pytest.fixture
def save(tmp_path):
    def write(columns=None, **options):
        frame = CLEAN.select(**columns) if columns else CLEAN
        frame.write_csv(tmp_path / "sweep.csv", **options)
        return tmp_path / "sweep.csv"

    return write


SHORT = {"N": params, "lr": peak, "loss": loss}
LAYOUTS = {
    "letters": {**SHORT, "D": tokens, "tokens_per_step": batch},
    "typed": {
        "Model Size": (params // 10**6).cast(str) + "m",
        "Total Tokens": tokens,
        "Batch Size": batch,
        "Learning Rate": peak,
        "Final loss": loss,
    },
    "steps": {**SHORT, "steps": steps, "batch_tokens": batch},
    "tokens and steps": {**SHORT, "tokens": tokens, "max_steps": steps},
    "samples": {**SHORT, "samples": tokens // 512, "bs": batch // 512, "seqLen": pl.lit(512)},
    "other counts": {
        **SHORT,
        "steps": steps,
        "bs": batch // 512,
        "seq_len": pl.lit(512),
        "num_samples": pl.lit(50_000),
        "warmup.steps": pl.lit(100),
        "eval/batch_size": pl.lit(8),
    },
    "wandb": {
        "Name": pl.lit("run"),
        "State": pl.lit("finished"),
        "model.n_params": params,
        "max_steps": steps,
        "global_batch_size": batch // 1024,
        "data.seq_len": pl.lit(1024),
        "optimizer.lr": peak,
        "min_lr": peak / 10,
        "_step": pl.lit(100),
        "train/learning_rate": peak / 10,
        "train/loss": loss - 0.1,
        "eval/loss": loss,
    },
    "mlflow": {
        "run_id": pl.lit("a1"),
        "status": pl.lit("FINISHED"),
        "metrics.lr": pl.lit(1e-5),
        "metrics.val_loss": loss,
        "params.learning_rate": peak,
        "params.num_parameters": params,
        "params.train_tokens": tokens,
        "params.batch_tokens": batch,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_usual_layouts_give_the_same_advice(save, expected, layout):
    assert settings(fit_sweep(save(LAYOUTS[layout])).advise(**TARGET)) == settings(expected)


def test_frames_columns_and_spreadsheets_give_the_same_advice(save, expected):
    path = save(separator=";", decimal_comma=True)
    path.write_text("Our sweep\n\n" + path.read_text(), encoding="utf-16")
    for table in (CLEAN, CLEAN.to_dict(as_series=False), path):
        assert settings(fit_sweep(table).advise(**TARGET)) == settings(expected)


@pytest.mark.parametrize(
    ("columns", "asked", "answer"),
    [
        ({"learning_rate": peak / 10, "batch_tokens": batch}, "peak_column", "lr"),
        ({"batch_size": batch // 512}, "seq_len", 512),
        (
            {"batch_size": batch // 2048, "grad_accum": pl.lit(2), "seq_len": pl.lit(512)},
            "batch_size_column",
            "batch_size*grad_accum*2",
        ),
        (
            {"per_device_train_batch_size": batch // 4096, "seq_len": pl.lit(512)},
            "batch_size_column",
            "per_device_train_batch_size * 8",
        ),
    ],
)
def test_a_table_that_reads_two_ways_names_the_argument(save, expected, columns, asked, answer):
    path = save({**SHORT, "tokens": tokens, **columns})
    with pytest.raises(lp.ScheduleError, match=f"`{asked}=`"):
        fit_sweep(path)
    assert settings(fit_sweep(path, **{asked: answer}).advise(**TARGET)) == settings(expected)


def test_two_optimizers_are_not_pooled(expected):
    runs = [{**run, "optimizer": "AdamW"} for run in RUNS]
    runs += [{**run, "optimizer": "muon", "peak": 10 * run["peak"]} for run in RUNS]
    with pytest.raises(lp.ScheduleError, match="`where=`"):
        fit_sweep(runs)
    advice = fit_sweep(runs, where={"optimizer": "adamw"}).advise(**TARGET)
    assert settings(advice) == settings(expected)


def test_unfinished_runs_are_left_out(expected):
    runs = [{**run, "State": "finished"} for run in RUNS]
    runs += [{**RUNS[1], "loss": 1.0, "State": state} for state in ("running", "crashed")]
    runs += [{**RUNS[1], "loss": None}, {**RUNS[1], "peak": None}]
    advice = fit_sweep(runs).advise(**TARGET)
    assert settings(advice) == settings(expected)
    assert "Left out, as unfinished or incomplete: 4 of the runs." in advice.notes


def test_a_table_in_samples_advises_in_samples(save):
    sweep = fit_sweep(save({**SHORT, "steps": steps, "batch_size": batch // 512}))
    advice = sweep.advise("2B", samples=2**26)
    assert advice.batch_tokens is None
    assert advice.batch_size == pytest.approx(World().best_batch(2**35) / 512, rel=0.25)
    by_steps = sweep.advise("2B", steps=2**16, batch_size=1024)
    assert (by_steps.samples, by_steps.schedule.total) == (2**26, 2**16)
    assert by_steps.peak == pytest.approx(World().best_peak(2e9, 2**35, 2**19), rel=0.3)
    with pytest.raises(lp.ScheduleError, match="`seq_len=`"):
        sweep.advise(**TARGET)
    with pytest.raises(lp.ScheduleError, match="depends on the batch"):
        sweep.advise("2B", steps=1000)


def test_a_table_without_a_batch_advises_at_the_runs_own():
    sweep = fit_sweep(CLEAN.filter(batch == 2**18).select(**SHORT, steps=steps))
    advice = sweep.advise("2B", steps=2**17)
    assert (advice.batch_tokens, advice.batch_size, advice.schedule.total) == (None, None, 2**17)
    assert advice.peak == pytest.approx(World().best_peak(2e9, 2**35, 2**18), rel=0.35)
    assert len(sweep.suggest(3, "2B", steps=2**17).runs) == 3
    with pytest.raises(lp.ScheduleError, match="gives no batch"):
        sweep.advise("2B", steps=2**17, batch_size=64)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ([RUNS[0], {**RUNS[1], "peak": "high"}], "run 2 has 'high' under 'peak'"),
        ([RUNS[0], {**RUNS[1], "tokens": -1}], "run 2 has '-1' under 'tokens'"),
        ([RUNS[0], {**RUNS[1], "loss": -0.5}], "run 2 has '-0.5' under 'loss'"),
        ([RUNS[0], {**RUNS[1], "batch_tokens": 2**40}], "larger than its whole length"),
        (CLEAN.drop("params"), "`params_column=`"),
        (CLEAN.drop("loss"), "`loss_column=`"),
        (CLEAN.drop("tokens"), "`tokens_column=`"),
        ({"peak": [1, 2], "loss": [1]}, "same length"),
        ([], "has 0"),
        (RUNS[:1] * 10_001, "has 10,001"),
        (3, "a sweep is"),
    ],
)
def test_bad_tables_name_the_cause(table, cause):
    with pytest.raises(lp.ScheduleError, match=cause):
        fit_sweep(table)


def test_the_command_prints_what_the_library_returns(cli, save, expected, tmp_path):
    command = "scale", save(), "--params", "2B", "--tokens", 2**35
    assert json.loads(cli(*command, "--json").out) == expected.to_dict()
    suggested = fit_sweep(RUNS).suggest(3, **TARGET)
    assert json.loads(cli(*command, "--next", 3, "--json").out) == suggested.to_dict()
    ran = cli(*command, "--plot", tmp_path / "sweep.png")
    assert lp.parse(ran.out.splitlines()[-1]) == expected.schedule
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_asks_for_flags(cli, save):
    path = save({**SHORT, "tokens": tokens, "batch_size": batch // 512})
    ran = cli("scale", path, "--params", "2B", "--tokens", "2T")
    assert (ran.code, ran.out) == (2, "")
    assert "--seq-len" in ran.err


def test_every_result_can_be_shown(expected):
    sweep = fit_sweep(RUNS)
    for result in (sweep, expected, sweep.suggest(2, **TARGET), fit_sweep(RUNS[:1])):
        assert len(repr(result)) < 120
        assert "<table>" in result._repr_html_()
        assert result.plot().axes[0].get_ylabel() == "loss"
