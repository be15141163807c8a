"""Each tool is known by its own evidence and read by its own rules. All else is asked about."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from peers import import_part

import lrplan as lp
from lrplan import importers

CONFIGS = Path(__file__).parent / "configs"
WARM = "warmup_from=0"


def assert_same_rates(found, text):
    expected = lp.parse(text)
    assert found.total == expected.total
    np.testing.assert_allclose(found.values(), expected.values(), atol=1e-12 * expected.peak)


@pytest.mark.parametrize(
    ("name", "flags", "tool", "text"),
    [
        ("llama_factory_v1.yaml", "", "llama-factory", "constant(3e-4, total=40)"),
        ("llama_factory_wsd.yaml", "", "llama-factory",
         "chain(ramp(0, 1e-4, over=100), hold(over=300), ramp(to=0, over=100, shape='cosine'), "
         "hold(over=500))"),
        ("axolotl_ratio.yaml", "--steps-per-epoch 200", "axolotl",
         f"cosine(2e-4, warmup=20, {WARM}, total=1000)"),
        ("axolotl_epochs.yaml", "--samples-per-epoch 1000 --world-size 1", "axolotl",
         f"cosine(2e-4, warmup=12, {WARM}, total=125)"),
        ("axolotl_epochs.yaml", "--steps-per-epoch 32 --steps 125", "axolotl",
         f"cosine(2e-4, warmup=12, {WARM}, total=125)"),
        ("axolotl_min_lr.yml", "", "axolotl",
         f"cosine(1e-4, warmup=10, {WARM}, end=20%, total=100)"),
        ("both_warmups.json", "--warmup-steps 200", "transformers",
         f"linear(1e-4, warmup=200, {WARM}, total=1000)"),
        ("both_warmups.json", "--tool-version 4.57", "transformers",
         f"linear(1e-4, warmup=10, {WARM}, total=1000)"),
        ("both_warmups.json", "--set transformers_version=5.2.0", "transformers",
         f"linear(1e-4, warmup=200, {WARM}, total=1000)"),
        ("no_trainer.json", "--steps-per-epoch 1000", "no-trainer", "linear(5e-5, total=500)"),
        ("trl_grpo.yaml", "", "trl", f"cosine(1e-6, warmup=100, {WARM}, total=1000)"),
        ("two_stages.yaml", "--section dpo", "transformers", "linear(5e-7, total=200)"),
        ("torchtune.yaml", "--steps-per-epoch 100", "torchtune",
         f"cosine(2e-4, warmup=30, {WARM}, total=200)"),
        ("neox.yml", "", "gpt-neox", f"cosine(8e-4, warmup=100, {WARM}, end=8e-5, total=5000)"),
        ("megatron_tokens.sh", "", "megatron",
         f"cosine(3e-4, warmup=20, {WARM}, end=3e-5, total=1000).shift(-1).until(1000)"),
        ("trainer_flags.sh", "", "transformers", f"cosine(2e-5, warmup=30, {WARM}, total=1000)"),
        ("model_card.md", "--steps 400", "model-card",
         f"cosine(3e-4, warmup=20, {WARM}, total=400)"),
        ("timm_args.yaml", "--steps-per-epoch 200", "timm",
         "chain(ramp(1e-6, 2e-3, over=800), cosine(2e-3, end=1e-5, total=8000).shift(800))"
         ".stairs(200)"),
    ],
)  # fmt: skip
def test_a_config_is_read_by_its_tools_rules(name, flags, tool, text, cli):
    result = json.loads(cli("import", CONFIGS / name, *flags.split(), "--json").out)
    assert result["tool"] == tool
    assert_same_rates(lp.parse(result["text"]), text)


@pytest.mark.parametrize(
    ("name", "flags", "cause", "answer"),
    [
        ("both_warmups.json", "", r"\(10 steps\).*\(200 steps\)", "10"),
        ("two_stages.yaml", "", "'sft', 'dpo'", "sft"),
        ("timm_fork.yaml", "--steps-per-epoch 5", "'lr_ep'.*lrplan identify", None),
        ("axolotl_epochs.yaml", "--steps-per-epoch 32", "125 to 128", "125"),
        ("axolotl_ratio.yaml", "", "whichever is shorter", "200"),
        ("model_card.md", "", "in epochs", "200"),
    ],
)
def test_a_question_names_a_flag_that_works(name, flags, cause, answer, cli):
    asked = cli("import", CONFIGS / name, *flags.split())
    assert asked.code == 2
    assert re.search(cause, asked.err)
    flag, suggested = re.search(r"(--[\w-]+) (\S+)\.$", asked.err).groups()
    assert cli("import", CONFIGS / name, *flags.split(), flag, answer or suggested).code == 0


@pytest.mark.parametrize("name", ["nemo.yaml", "espnet.yaml", "maxtext.yml", "nanogpt_wandb.yaml"])
def test_an_unknown_tool_is_refused_with_no_other_advice(name, cli):
    refused = cli("import", CONFIGS / name, "--steps", 900, "--steps-per-epoch", 10)
    assert refused.code == 2
    assert "no tool that lrplan knows" in refused.err
    assert "lrplan identify" in refused.err
    assert " --" not in refused.err


def test_json_is_the_results_dict(cli):
    path = CONFIGS / "trl_grpo.yaml"
    imported = importers.convert(path)
    assert json.loads(cli("import", path, "--json").out) == imported.to_dict()
    assert repr(imported) == f"<Imported: {imported}, from trl>"
    assert "the default, 1e-6" in imported._repr_html_()
    assert imported.plot().axes[0].get_title("left") == "trl_grpo.yaml"


STEPS = {"learning_rate": 1e-3, "warmup_steps": 10, "max_steps": 100}


@pytest.mark.parametrize(
    "config",
    [
        STEPS | {"block_size": 1024},
        STEPS | {"per_device_train_batch_size": 8, "logging_steps": 5, "zero_stage": 2},
        STEPS | {"lr_scheduler_type": "cosine", "min_lr": 1e-5},
        STEPS | {"lr_scheduler_type": "cosine", "stage_two": {"warmup_epochs": 2}},
        {"lr_scheduler_type": "linear", "warmup_ratio": 0.03, "with_tracking": True},
        {"base_model": "m", "learning_rate": 1e-3, "num_epochs": 3},
        {"sched": "cosine", "lr": 5e-4, "warmup_lr": 1e-6, "dist_url": "env://"},
        {"lr0": 0.01, "lrf": 0.1, "warmup_epochs": 3},
    ],
)
def test_a_file_that_only_resembles_a_tools_is_asked_about(config):
    with pytest.raises(lp.ScheduleError, match=r"lrplan identify.*`tool="):
        importers.convert(config, steps_per_epoch=10)


def test_the_tool_can_be_named_outright(save, cli):
    path = save("args.json", STEPS | {"block_size": 1024})
    assert cli("import", path, "--from", "transformers").out.startswith("linear(1e-3")
    assert cli("import", path, "--from", "Axolotl").out.startswith("cosine(1e-3")
    assert "Did you mean 'axolotl'" in cli("import", path, "--from", "axolot").err
    command = cli("show", path).err.splitlines()[-1]
    assert cli(*shlex.split(command)[1:]).out.startswith("linear(1e-3")


def test_a_default_rate_is_taken_only_from_a_known_tool():
    plain = {"lr_scheduler_type": "linear", "max_steps": 10, "output_dir": "out"}
    assert importers.convert(plain).schedule.peak == 5e-5
    flags = {"do_train": True, "per_device_train_batch_size": 8, "max_steps": 10, "mlm": True}
    for extended in (plain | {"model_name_or_path": "m", "beta": 0.1}, flags):
        with pytest.raises(lp.ScheduleError, match="`learning_rate=`"):
            importers.convert(extended)


def test_the_default_of_three_epochs_is_taken_only_from_a_known_tool():
    plain = {"learning_rate": 1, "lr_scheduler_type": "linear"}
    assert importers.convert(plain, steps_per_epoch=10).schedule.total == 30
    for extra in ({"passes": 5}, {"num_train_epoch": 5, "save_strategy": "no"}):
        with pytest.raises(lp.ScheduleError, match="`steps=`"):
            importers.convert(plain | extra, steps_per_epoch=10)


def test_a_section_does_not_take_a_default_for_what_is_set_around_it():
    config = {"epochs": 2, "lr_scheduler": {"sched": "cosine", "lr": 0.1, "warmup_epochs": 0}}
    with pytest.raises(lp.ScheduleError, match="'epochs' is set outside"):
        importers.convert(config, steps_per_epoch=10)
    with pytest.raises(lp.ScheduleError, match="epochs is missing"):
        importers.convert(config, steps_per_epoch=10, section="lr_scheduler")


def test_what_warms_up_besides_the_rate_raises_no_doubt():
    others = {"cosine_max_len": 9, "kl_warmup_steps": 5, "profiler_warmup_steps": 1}
    found = importers.convert(STEPS | {"lr_scheduler_type": "linear"} | others)
    assert (found.schedule.total, found.notes) == (100, [])


def test_timms_flags_are_read_only_when_it_is_named(save):
    path = save("a.sh", "./train.sh 4 --sched step --lr 0.1 --epochs 4 --decay-epochs 2 --dr 0.5")
    with pytest.raises(lp.ScheduleError, match='`tool="timm"`'):
        importers.convert(path, steps_per_epoch=1)
    with pytest.raises(lp.ScheduleError, match="--decay-rate"):
        importers.convert(path, steps_per_epoch=1, tool="timm")
    path.write_text(path.read_text().replace("--dr", "--warmup-epochs 0 --decay-rate"))
    found = importers.convert(path, steps_per_epoch=1, tool="timm").schedule
    assert found.values().tolist() == [0.1, 0.1, 0.05, 0.05]


def test_axolotls_arguments_as_a_tracker_has_them():
    logged = STEPS | {"lr_scheduler_type": "cosine", "lr_quadratic_warmup": False}
    found = importers.convert(logged | {"cosine_min_lr_ratio": 0.1}).schedule
    assert_same_rates(found, f"cosine(1e-3, warmup=10, {WARM}, end=10%, total=100)")


def test_the_yolos_with_anchors_are_other_tools():
    with pytest.raises(lp.ScheduleError, match="no tool that lrplan knows"):
        importers.convert({"hyp": {"lr0": 0.01, "lrf": 0.1, "anchor_t": 4}, "epochs": 200})


@pytest.mark.parametrize("method", ["sft", "dpo", "grpo", "kto", "rloo", "reward", "async_grpo"])
def test_trls_defaults_are_those_of_its_config_classes(method, save):
    module = import_part(f"trl.trainer.{method}_config")
    wanted = f"{method.replace('_', '')}config"
    (config,) = (value for name, value in vars(module).items() if name.lower() == wanted)
    defaults = {field.name: field.default for field in dataclasses.fields(config)}
    family = getattr(lp, defaults["lr_scheduler_type"])
    expected = family(defaults["learning_rate"], total=10)
    assert importers.convert(save("a.sh", f"trl {method} --max_steps 10")).schedule == expected
    every_setting = dict.fromkeys(defaults) | {"max_steps": 10}
    assert importers.convert(every_setting).schedule == expected


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("swift sft --model m --dataset d --max_steps 9", "cosine(1e-4, total=9)"),
        ("srun python -m trl dpo --max_steps 9", "linear(1e-6, total=9)"),
        ("env/bin/swift sft --train_type full --max_steps 9", "cosine(1e-5, total=9)"),
        ("llamafactory-cli train --stage sft --finetuning_type lora --max_steps 9",
         "linear(5e-5, total=9)"),
        ("python run_glue_no_trainer.py --max_train_steps 9", "linear(5e-5, total=9)"),
        ("python run.py --do_train --per-device-train-batch-size=8 --learning-rate=1 "
         "--max-steps 9", "linear(1, total=9)"),
        ("train --learning_rate 1 --max_steps 9 --lr_scheduler_type cosine_with_min_lr "
         """--lr_scheduler_kwargs '{"min_lr": 0.1}' --bf16""", "cosine(1, end=0.1, total=9)"),
        ("pip install -q --upgrade x\nfor seed in 1 2; do\n"
         "train --learning_rate 1 --lr_scheduler_type cosine --max_steps 9 --seed $seed\ndone",
         "cosine(1, total=9)"),
    ],
)  # fmt: skip
def test_trainer_flags(script, text, save):
    assert importers.convert(save("train.sh", script)).schedule == lp.parse(text)


def test_flags_that_only_override_a_file_are_not_the_whole_schedule(save):
    script = save("a.sh", "trl sft --config recipe.yaml --learning_rate 1e-4 --max_steps 5")
    with pytest.raises(lp.ScheduleError, match=r"recipe\.yaml"):
        importers.convert(script)


def test_one_of_a_scripts_commands_can_be_chosen(save):
    command = "train --lr_scheduler_type cosine --max_steps 9 --learning_rate"
    script = save("a.sh", f"{command} 1\n{command} 2\n")
    assert importers.convert(script, section=2).schedule.peak == 2


CARD = """### Training hyperparameters
- learning_rate: 0.001
- lr_scheduler_type: {kind}
- num_epochs: 2

### Training results
| Training Loss | Epoch | Step |
|:---:|:---:|:---:|
"""


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ([(1.0, 1251), (2.0, 2502)], 2502),
        ([(0.3997, 500), (0.7994, 1000), (1.9984, 2500)], 2502),
        ([(0.4, 500), (0.8, 1000)], None),  # 1,243 to 1,257 steps an epoch would all fit
    ],
)
def test_a_cards_table_gives_the_epoch_only_if_it_is_certain(rows, total, save):
    table = "".join(f"| 0.5 | {epoch} | {step} |\n" for epoch, step in rows)
    path = save("README.md", CARD.format(kind="linear") + table)
    if total:
        assert importers.convert(path).schedule == lp.linear(1e-3, total=total)
    else:
        with pytest.raises(lp.ScheduleError, match="`steps_per_epoch=`"):
            importers.convert(path)


def test_what_a_card_leaves_out_is_asked_for_or_found(save, cli):
    path = save("README.md", CARD.format(kind="cosine_with_min_lr"))
    assert "--set lr_scheduler_kwargs=" in cli("import", path, "--steps", 9).err
    given = cli("import", path, "--steps", 9, "--set", 'lr_scheduler_kwargs={"min_lr": 1e-4}')
    assert given.out == "cosine(1e-3, end=1e-4, total=9)\n"
    recipe = "axolotl version: `0.9`\n```yaml\ncosine_min_lr_ratio: 0.1\n```\n"
    path = save("README.md", recipe + CARD.format(kind="cosine"))
    assert cli("import", path, "--steps", 9).out == given.out


def test_the_card_that_the_trainer_writes(save, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    named = {"lr_scheduler_type": "cosine", "warmup_steps": 0.1, "max_steps": 50}
    args = TrainingArguments(tmp_path, learning_rate=1e-3, report_to=[], **named)
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=2, vocab_size=4))
    Trainer(model, args).create_model_card(model_name="tiny")
    assert_same_rates(lp.load(tmp_path / "README.md"), f"cosine(1e-3, warmup=5, {WARM}, total=50)")


def test_the_version_of_transformers_is_followed_where_it_is_known():
    kwargs = {"num_stable_steps": 50, "num_decay_steps": 40, "min_lr_ratio": 0.1}
    config = STEPS | {"lr_scheduler_type": "warmup_stable_decay", "lr_scheduler_kwargs": kwargs}
    assert importers.convert(config, tool_version="4.48.3").schedule(0) == 0
    assert importers.convert(config, tool_version="4.49").schedule(0) == 1e-4
    config |= {"lr_scheduler_type": "inverse_sqrt", "lr_scheduler_kwargs": {"timescale": 90}}
    assert importers.convert(config, tool_version="4.57").schedule(40) == pytest.approx(5e-4)


def test_deepspeeds_version_is_asked_for_where_it_matters():
    optimizer = {"optimizer": {"params": {"lr": 2e-5}}}
    no_peak = optimizer | {"scheduler": {"type": "WarmupLR", "params": {}}}
    cycle = {"cycle_min_lr": 0, "cycle_max_lr": 1, "cycle_first_step_size": 100}
    stairs = {"scheduler": {"type": "OneCycle", "params": cycle | {"cycle_first_stair_count": 2}}}
    for config in (no_peak, stairs):
        with pytest.raises(lp.ScheduleError, match="`tool_version=`"):
            importers.convert(config)
    assert importers.convert(no_peak, tool_version="0.16.9").schedule.peak == 1e-3
    assert importers.convert(no_peak, tool_version="0.18").schedule.peak == 2e-5
    assert importers.convert(stairs, tool_version="0.17.6").schedule(25) == 0.25
    assert importers.convert(stairs, tool_version="0.20").schedule(25) == 0


def test_lengths_in_tokens_are_in_doubt_with_curriculum_learning(save):
    script = (CONFIGS / "megatron_tokens.sh").read_text().rstrip() + " --deepspeed_config ds.json"
    path = save("train.sh", script)
    save("ds.json", {"curriculum_learning": {"enabled": True}})
    with pytest.raises(lp.ScheduleError, match=r"curriculum.*`tokens_per_step=10000`"):
        importers.convert(path)
    assert importers.convert(path, tokens_per_step=10_000).schedule.total == 1000
    switched_off = '# curriculum learning\nCL_ENABLED="false"\n' + script.replace("ds.", "made.")
    assert importers.convert(save("train.sh", switched_off)).schedule.total == 1000


def test_ultralytics_asks_for_what_it_picks_itself():
    args = {"epochs": 20, "lr0": 0.01, "lrf": 0.01, "nbs": 64, "optimizer": "auto"}
    with pytest.raises(lp.ScheduleError, match=r"ignores lr0.*`learning_rate=`"):
        importers.convert(args, steps_per_epoch=40)
    found = importers.convert(args, steps_per_epoch=40, learning_rate=4e-3).schedule
    text = "linear(4e-3, end=1%, total=800).stairs(40) * "
    text += f"constant(1, warmup=120, {WARM}, total=800)"
    assert_same_rates(found, text)
    with pytest.raises(lp.ScheduleError, match=r"100 batches before.* 30 from"):
        importers.convert(args, steps_per_epoch=10, learning_rate=4e-3)


@pytest.mark.parametrize(
    ("newer_settings", "shares"),
    [({}, [0.85, 0.8, 0.8, 0.75]), ({"bgr": 0.0}, [0.85, 0.8, 0.75, 0.7])],
)
def test_an_ultralytics_runs_settings_show_whether_its_decay_was_late(newer_settings, shares):
    typed = {"epochs": 10, "optimizer": "SGD", "lr0": 1.0, "lrf": 0.5, "warmup_epochs": 4}
    typed |= {"nbs": 64, "save_dir": "runs/train"}
    saved = typed | {"flipud": 0.0, "overlap_mask": True} | newer_settings
    schedule = importers.convert(saved, steps_per_epoch=50).schedule
    assert schedule.total == 500
    assert [schedule(step) for step in (199, 249, 299, 349)] == pytest.approx(
        [shares[0] * 199 / 200, *shares[1:]]
    )
    assert importers.convert(typed, steps_per_epoch=50).schedule(299) == pytest.approx(0.75)


def test_timm_notes_a_missed_peak_only_if_the_figures_differ():
    args = {"sched": "cosine", "lr": 0.1, "warmup_epochs": 5, "lr_cycle_limit": 1}
    for epochs, is_noted in ((50, True), (2000, False)):
        notes = importers.convert(args | {"epochs": epochs}, steps_per_epoch=10).notes
        assert any("never reaches" in note for note in notes) == is_noted


def test_a_keras_model_that_holds_our_own_schedule(tmp_path):
    import keras

    schedule = lp.cosine(1e-3, warmup="10%", total=100)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(lp.keras.Schedule(schedule)), "mse")
    model.save(tmp_path / "model.keras")
    assert lp.load(tmp_path / "model.keras") == schedule
    for sample in (Path(__file__).parents[1] / "formats").glob("keras-*.json"):
        saved = json.loads(sample.read_text())["config"]["schedule"]
        assert lp.load(sample) == lp.from_dict(saved)


HYDRA = """
model:
  optimizer: {_target_: torch.optim.Adam, _partial_: true, lr: 0.1}
  scheduler:
    _target_: torch.optim.lr_scheduler.CosineAnnealingLR
    T_max: ${trainer.max_epochs}
trainer: {max_epochs: 10}
"""


def test_hydra_leaves_the_interval_to_the_code(save, cli):
    path = save("config.yaml", HYDRA)
    assert "--interval step|epoch" in cli("import", path, "--steps-per-epoch", 5).err
    found = cli("import", path, "--steps-per-epoch", 5, "--interval", "epoch")
    assert found.out == "cosine(0.1, total=50).stairs(5)\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("CosineAnnealingLR", "ReduceLROnPlateau"), "follows a metric"),
        (("CosineAnnealingLR", "LambdaLR"), "its curve is code"),
        (("T_max", "T_maximum"), "Did you mean"),
        (("${trainer.max_epochs}", "???"), r'"model\.scheduler\.T_max"'),
        (("model:", "model:\n  warmup_steps: 5"), "warmup_steps"),
        (("model:", "model:\n  use_scheduler: false"), "use_scheduler"),
        (("max_epochs: 10", "callbacks: [{class_path: StochasticWeightAveraging}]"), "callback"),
        ((", lr: 0.1", ""), "`learning_rate=`"),
    ],
)
def test_what_a_class_path_leaves_open(change, cause, save):
    path = save("config.yaml", HYDRA.replace(*change))
    with pytest.raises(lp.ScheduleError, match=cause):
        importers.convert(path, steps_per_epoch=5, interval="epoch")


def test_the_config_that_lightning_saves_gives_the_rates_that_it_ran(tmp_path, monkeypatch):
    import torch
    from lightning.pytorch import LightningModule
    from lightning.pytorch.cli import LightningCLI

    rates = []

    class Model(LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def training_step(self, batch):
            rates.append(self.optimizers().param_groups[0]["lr"])
            return self.weight.sum()

        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.zeros(3))

    monkeypatch.setattr("sys.argv", ["train.py"])
    monkeypatch.chdir(tmp_path)
    flags = "--optimizer SGD --optimizer.lr 0.1 --lr_scheduler CosineAnnealingLR"
    flags += " --lr_scheduler.T_max 4 --trainer.max_epochs 4 --trainer.enable_checkpointing false"
    LightningCLI(Model, args=["fit", *flags.split()])
    found = importers.convert(tmp_path, steps_per_epoch=3)
    assert (found.tool, found.file.name) == ("lightning", "config.yaml")
    np.testing.assert_allclose(found.schedule.values(), rates)
