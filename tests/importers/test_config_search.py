"""A run's folder gives the schedule of the config in it."""

import pytest

import lrplan as lp
from lrplan import importers

ARGS = {"learning_rate": 1e-3, "lr_scheduler_type": "cosine", "max_steps": 100}
CARD = "## Training hyperparameters\n- learning_rate: 1\n- lr_scheduler_type: linear\n"
CARD += "- training_steps: 7\n"


def test_other_files_are_passed_over(save, tmp_path, cli):
    save("config.json", {"model_type": "llama", "hidden_size": 8})
    save("trainer_state.json", {"log_history": [{"learning_rate": 1}], "max_steps": 100})
    save("metrics.json", '{"lr": 1}\n{"lr": 2}\n')
    save("train.py", "learning_rate = 5\nprint(learning_rate)")
    save("README.md", CARD)
    path = save("wandb/run-1/files/config.yaml", {k: {"value": v} for k, v in ARGS.items()})
    assert importers.convert(tmp_path).file == path
    ran = cli("import", tmp_path)
    assert (ran.out, str(path) in ran.err) == ("cosine(1e-3, total=100)\n", True)
    path.unlink()
    assert lp.load(tmp_path) == lp.linear(1, total=7)


def test_what_our_scheduler_saved_last_is_what_ran(save, tmp_path):
    save("args.json", ARGS)
    save("checkpoint-900/lrplan.txt", "constant(1, total=1000)")
    path = save("checkpoint-1000/lrplan.txt", "constant(1, total=2000)")
    assert importers.convert(tmp_path).file == path
    assert lp.load(path.parent).total == 2000


def test_configs_must_agree(save, tmp_path):
    save("a.json", ARGS)
    save("b.yaml", ARGS)
    assert lp.load(tmp_path).peak == 1e-3
    save("c.json", ARGS | {"learning_rate": 2e-3})
    with pytest.raises(lp.ScheduleError, match=r"(?s)disagree.*a\.json.*c\.json"):
        lp.load(tmp_path)


def test_a_file_that_another_includes_is_no_rival(save, tmp_path):
    params = {"warmup_max_lr": "auto", "warmup_num_steps": 5, "warmup_type": "linear"}
    save("ds.json", {"scheduler": {"type": "WarmupLR", "params": params}})
    path = save("args.json", {**ARGS, "warmup_steps": 5, "deepspeed": "ds.json"})
    assert importers.convert(tmp_path).file == path


def test_a_missing_fact_is_asked_for_and_an_empty_folder_refused(save, tmp_path):
    with pytest.raises(lp.ScheduleError, match="holds no config"):
        lp.load(tmp_path)
    save("args.json", {**ARGS, "max_steps": -1})
    with pytest.raises(lp.ScheduleError, match=r"args\.json.*`steps_per_epoch=`"):
        lp.load(tmp_path)
