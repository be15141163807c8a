"""Files as people have them: short forms, notes, missing facts, refusals and limits."""

import json
import pickle
import random
import re
import shlex
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest
from peer_runs import CASES
from tool_runs import TOOL_CASES

import lrplan as lp
from lrplan import importers
from lrplan.core.errors import MissingFact

ARGS = "learning_rate: 1e-4\nlr_scheduler_type: cosine\nwarmup_ratio: 0.1\nmax_steps: 1000\n"
TEXT = "cosine(1e-4, warmup=100, warmup_from=0, total=1000)"
AUTO = {
    "scheduler": {
        "type": "WarmupDecayLR",
        "params": dict.fromkeys(
            ["warmup_min_lr", "warmup_max_lr", "warmup_num_steps", "total_num_steps"], "auto"
        ),
    }
}
DECAY = {"initial_learning_rate": 0.1, "decay_steps": 100}
UNWARMED = DECAY | {"warmup_steps": 5}


def indented(text):
    return "".join(f"  {line}\n" for line in text.splitlines())


def deepspeed(kind, **params):
    return {"scheduler": {"type": kind, "params": params}}


@pytest.mark.parametrize(
    "content",
    [
        ARGS,
        ARGS.upper(),
        ARGS.replace("\n", "\r\n").encode("utf-16"),
        ARGS.encode("utf-8-sig"),
        "### model\nmodel_name_or_path: m\nstage: sft\n\n### train\n" + ARGS + "ddp_timeout: 18\n",
        "model: {name: m}\ntraining_args:\n" + indented(ARGS),
        "base: &base\n" + indented(ARGS.replace("1e-4", "1")) + "<<: *base\nlearning_rate: 1e-4",
        ARGS.replace(": ", ":\n  desc: null\n  value: "),
        "!!python/object:transformers.TrainingArguments\n" + ARGS,
        ARGS.replace("cosine", "SchedulerType.COSINE"),
        ARGS.replace("warmup_ratio", "warmup_steps"),
        ARGS + "warmup_steps: 0\nlr_scheduler_kwargs: '{}'\nnum_train_epochs: 3.0\ndeepspeed:\n",
        "rates: {peak: 1e-4}\n" + ARGS.replace("1e-4", "${rates.peak}"),
    ],
)
def test_yaml_as_people_write_it(content, save):
    assert str(importers.convert(save("args.yaml", content)).schedule) == TEXT


def test_what_transformers_itself_saves(save, tmp_path):
    from transformers import TrainingArguments

    named = {"lr_scheduler_type": "cosine", "warmup_steps": 0.1, "max_steps": 1000}
    args = TrainingArguments(tmp_path, learning_rate=1e-4, **named)
    imported = importers.convert(save("args.json", args.to_json_string()))
    assert (imported.schedule, imported.notes) == (lp.parse(TEXT), [])


def test_what_keras_itself_saves(save, tmp_path):
    import keras

    adam = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(**DECAY))
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(adam, "mse")
    model.save(tmp_path / "model.keras")
    files = [save("a.json", keras.optimizers.serialize(adam)), save("b.json", adam.get_config())]
    for path in [tmp_path / "model.keras", *files]:
        assert str(lp.load(path)) == "cosine(0.1, total=100)"


def test_a_full_size_timm_run_reads_back_from_its_text(save, cli):
    path = save("args.yaml", "sched: cosine\nlr: 0.1\nepochs: 300\nwarmup_epochs: 5\n")
    schedule = lp.parse(cli("import", path, "--steps-per-epoch", 2000).out)
    assert schedule.total == 600_000
    assert schedule(301_999) == pytest.approx(0.05)


def test_own_forms_are_bound_to_the_facts(save, cli):
    plan = lp.wsd(3e-4, warmup="1%")
    printed = cli("import", save("plan.txt", f"# a title\n{plan}\n"), "--json").out
    for path in (save("a", str(plan)), save("b.json", plan.to_dict()), save("c.json", printed)):
        assert lp.load(path, steps=1000) == plan.bind(steps=1000)
    assert "replaces" in cli("import", save("d", str(plan.bind(steps=5))), "--steps", 900).err


def test_the_command_prints_what_other_commands_take(save, cli, tmp_path):
    path = save("args.yaml", ARGS)
    assert cli("import", path, "--plot", tmp_path / "a.png") == (0, f"{TEXT}\n", "")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    result = json.loads(cli("import", path, "--json").out)
    assert (result["text"], result["total"], result["notes"]) == (TEXT, 1000, [])
    assert cli("show", path).code == 0


@pytest.mark.parametrize(
    ("name", "content", "facts", "note"),
    [
        ("a.json", deepspeed("WarmupLR", warmup_max_lr=0.1), {}, "logarithmic"),
        ("a.json", deepspeed("WarmupDecayLR", total_num_steps=5000), {}, "peaks at 1e-3"),
        ("a.json", deepspeed("WarmupDecayLR", total_num_steps=5000), {"steps": 9}, "plans 5,000"),
        ("a.json", deepspeed("OneCycle", cycle_min_lr=0, cycle_max_lr=1), {}, "cycle_momentum"),
        ("a.yaml", "sched: cosine\nlr: 0.1", {"steps_per_epoch": 9}, "never reaches its peak"),
        ("a.yaml", "sched: poly\nlr: 0.1", {"steps_per_epoch": 9}, "93%"),
        ("a.yaml", "sched: step\nlr: 1\nlayer_decay: 0.7", {"steps_per_epoch": 9}, "layer_decay"),
        ("a.yaml", ARGS.replace("cosine", "constant"), {}, "ignores the warmup"),
        ("a.yaml", ARGS + "embedding_lr: 1e-5", {}, "embedding_lr"),
        ("a.yaml", ARGS + "deepspeed: gone.json", {}, "was not found"),
        ("a.yaml", ARGS, {"world_size": 8}, "no use for it"),
        ("a.sh", "x --lr 1 --train-iters 9 --weight-decay-incr-style linear", {}, "weight decay"),
        ("a.sh", "x --lr 1 --train-iters 9 --decoupled-lr 2", {}, "--decoupled-lr"),
        ("a.sh", "x --lr ${LR:-1} --train-iters 9", {}, "'LR' is taken at its default"),
        ("a.sh", "x --lr 1 --train-iters 9 $MORE_ARGS", {}, "MORE_ARGS"),
        ("a.json", {"class_name": "CosineDecay", "config": UNWARMED}, {}, "ignores warmup_steps"),
    ],
)  # fmt: skip
def test_surprises_are_pointed_out(name, content, facts, note, save):
    with pytest.warns(importers.ImportNote) as warned:
        lp.load(save(name, content), **facts)
    assert any(note in str(warning.message) for warning in warned)


@pytest.mark.parametrize(
    ("name", "content", "facts", "cause"),
    [
        ("a.yaml", ARGS.replace("cosine", "reduce_lr_on_plateau"), {}, "reduce_lr_on_plateau"),
        ("a.yaml", ARGS + "lr_scheduler_kwargs: {min_lr: 1}", {}, "min_lr"),
        ("a.yaml", ARGS + "cosine_min_lr_ratio: 0.1", {}, "cosine_min_lr_ratio"),
        ("a.yaml", ARGS.replace("1e-4", "${lr}"), {}, "does not settle"),
        ("a.yaml", ARGS, {"steps": 2000}, "max_steps makes it 1,000"),
        ("a.yaml", ARGS, {"learning_rate": 1}, "was given as 1"),
        ("a.yaml", ARGS, {"step": 1}, "Did you mean 'steps'"),
        ("a.yaml", f"a:\n{indented(ARGS)}b: {{warmup_epochs: 2}}", {}, "warmup_epochs"),
        ("a.yaml", "sched: cosine\nlr_noise: [0.4, 0.9]", {}, "lr_noise"),
        ("a.yaml", "sched: plateau", {}, "plateau"),
        ("a.json", deepspeed("WarmupLR", warmup_steps=5), {}, "warmup_num_steps"),
        ("a.json", {"zero_optimization": {"stage": 3}}, {}, 'no "scheduler"'),
        ("a.json", {"class_name": "Mine", "config": DECAY}, {}, "'Mine'"),
        ("a.sh", "x --lr 1 --train-iters 9 --global-batch-size 8", {"samples_per_step": 4}, "8"),
        ("a.json", {"log_history": [], "max_steps": 5}, {}, "lrplan identify"),
        ("a.json", {"name": "x"}, {}, "no tool that lrplan knows"),
        ("a.json", '{"learning_rate": 1,}', {}, "line 1"),
        ("a.yaml", "a: [1\nb: 2", {}, "line 2"),
        ("a.txt", "cosin(1)", {}, "Did you mean 'cosine'"),
        ("a.txt", " \n", {}, "empty"),
        ("training_args.bin", b"PK\x03\x04", {}, "to_json_string"),
        ("args", pickle.dumps({"learning_rate": 1}), {}, "pickle"),
        ("a.keras", "text", {}, "Keras model"),
    ],
)
def test_refusals_name_their_cause(name, content, facts, cause, save):
    with pytest.raises(lp.ScheduleError, match=cause):
        lp.load(save(name, content), **facts)


def test_missing_facts_are_asked_for_by_flag_or_keyword(save, cli):
    epochs = save("args.yaml", ARGS.replace("max_steps: 1000", "num_train_epochs: 2.5"))
    with pytest.raises(MissingFact, match="Give `steps_per_epoch=`"):
        lp.load(epochs)
    assert "Give --steps-per-epoch" in cli("show", epochs).err
    assert cli("import", epochs, "--steps-per-epoch", 400).out == f"{TEXT}\n"
    assert cli("import", epochs, "--steps", 1000).out == f"{TEXT}\n"
    assert (
        "--world-size" in cli("import", save("t.yaml", "sched: step"), "--steps-per-epoch", 5).err
    )
    with pytest.raises(lp.ScheduleError, match="`warmup_steps=` and `learning_rate=`"):
        lp.load(save("ds.json", AUTO), steps=10)


def test_another_command_leads_to_an_import_that_works(save, cli):
    ran = cli("show", save("my ds.json", AUTO), "--steps", 1000)
    assert ran.code == 2
    command = ran.err.splitlines()[-1].replace("RATE", "0.1").replace(" N", " 10")
    imported = cli(*shlex.split(command)[1:])
    assert lp.parse(imported.out).peak == 0.1
    assert cli("show", save("schedule.txt", imported.out)).code == 0


def test_a_deepspeed_scheduler_replaces_that_of_the_training_arguments(save):
    save("ds.json", AUTO)
    expected = importers.convert(AUTO, steps=1000, learning_rate=1e-4, warmup_steps=100).schedule
    for value in ("ds.json", json.dumps(AUTO)):
        assert (
            importers.convert(save("runs/args.yaml", f"{ARGS}deepspeed: {value}")).schedule
            == expected
        )


def test_limits(save, tmp_path):
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)
    )
    with zipfile.ZipFile(tmp_path / "big.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", " " * 11_000_000)
    with open(tmp_path / "huge.json", "wb") as file:
        file.write(b'{"call": ')
        file.truncate(300_000_000)
    for path, cause in [
        (save("a.yaml", laughs), "alias"),
        (save("b.yaml", "a: " + "[" * 200), "100 deep"),
        (save("c.yaml", "a: b\n" * 300_000), "1 MB"),
        (save("d.json", '{"a":' * 100_000), "too deep"),
        (save("e.json", '{"a": "' + "x" * 11_000_000), "10 MB"),
        (save("f.yaml", ARGS + "lr_scheduler_kwargs: {num_cycles: 1e12}"), "20,000 phases"),
        (save("g.json", "[" + "[]," * 600_000), "500,000 lists"),
        (tmp_path / "big.keras", "10 MB"),
        (tmp_path / "huge.json", "200 MB"),
    ]:
        with pytest.raises(lp.ScheduleError, match=cause):
            lp.load(path)


def test_json_needs_no_extra(save):
    path = save("args.json", {"learning_rate": 1, "max_steps": 4})
    check = "import sys, lrplan; lrplan.load(sys.argv[1]); assert 'yaml' not in sys.modules"
    subprocess.run([sys.executable, "-c", check, path], check=True)


JUNK = [
    "0", "-1", "0.5", "1e-300", "1e29", "1e999", "9" * 5000, "NaN", "null", "true", '"auto"', "[]",
    "{}", "[[1]]", "[1, 1e9]", '{"value": []}', "1e15", "3", "", "\x1b[2J", "&a [*a]", "$X",
    "$((1/0))", "'", '"', "(", ")", "\\", "\n", "${", "if", "case", "<<E", "\1", "é", "!!int x",
    "? [a]",
]  # fmt: skip


def mutated(rng, text):
    for _ in range(rng.randint(1, 3)):
        spots = list(re.finditer(rng.choice([r"\d[\d.e-]*", r"\d[\d.e-]*", r"\w+|\W"]), text))
        if spots:
            start, end = rng.choice(spots).span()
            text = text[:start] + rng.choice(JUNK) + text[end:]
    return text


@pytest.mark.parametrize("peer", CASES | TOOL_CASES)
def test_only_our_own_errors_come_out(peer, save):
    rng, read = random.Random(0), 0
    for _ in range(12):
        name, text, facts, _ = (CASES | TOOL_CASES)[peer](rng)
        for _ in range(25):
            try:
                schedule = importers.convert(save(name, mutated(rng, text)), **facts).schedule
            except lp.ScheduleError:
                continue
            read += 1
            assert 0 <= schedule(0) < float("inf")
    assert read > 10


def test_mutated_scripts_give_only_our_own_errors(save):
    from test_launch_scripts import SCRIPTS

    rng, read = random.Random(0), 0
    for script in list(SCRIPTS.values()) * 30:
        with suppress(lp.ScheduleError):
            read += bool(importers.convert(save("train.sh", mutated(rng, script))))
    assert read > 10
