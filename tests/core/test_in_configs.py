"""A schedule in other people's configs, checkpoints and editors."""

import argparse
import base64
import json
import pydoc
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

import lrplan as lp
from lrplan import analysis

TEXT = "cosine(3e-4, warmup=1%, end=10%, total=100k)"
S = lp.cosine(3e-4, warmup="1%", end="10%", total=100_000)


def test_the_text_form_is_taken_wherever_a_schedule_is():
    assert lp.as_schedule(TEXT) == lp.as_schedule(S.to_dict()) == lp.Schedule(TEXT) == S
    assert lp.chain(TEXT, "hold(over=5)") == lp.chain(S, lp.hold(over=5))
    assert lp.warmup(5, then=TEXT) == lp.warmup(5, then=S)
    assert S * TEXT == TEXT * S == S * S
    assert analysis.sums("linear(1)", steps=4).rates == 2.5
    assert analysis.robbins_monro("inverse_time(1, timescale=9)") == (True, True)
    assert analysis.remarks(TEXT) == []
    assert analysis.difference(TEXT, S, 100) is None
    assert analysis.gradient_bound("constant(1, total=1)", smoothness=1, noise=0, gap=1) == 2
    assert analysis.Quadratic(1, 2, 0).expected_loss("constant(1, total=1)")[1].tolist() == [2, 0]


def test_exponents_as_pyyaml_reads_them():
    data = yaml.safe_load("{format: 1, call: cosine, peak: 3e-4, end: 3e-5, total: 1e5}")
    assert data["peak"] == "3e-4"
    assert lp.from_dict(data) == lp.cosine(3e-4, end=3e-5, total=100_000)
    data = yaml.safe_load("{format: 1, call: interpolate, steps: [0, 1e3], values: [0, 1E-3]}")
    assert lp.from_dict(data) == lp.interpolate([0, 1000], [0, 1e-3])


@pytest.mark.parametrize("reader", [lp.parse, lp.as_schedule, lp.Schedule])
def test_argparse_shows_our_error(reader, capsys):
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=reader)
    assert parser.parse_args(["--lr", TEXT]).lr == S
    with pytest.raises(SystemExit):
        parser.parse_args(["--lr", "cosin(1)"])
    assert "--lr: unknown family 'cosin'. Did you mean 'cosine'?" in capsys.readouterr().err


def test_pydantic():
    import pydantic

    class Config(pydantic.BaseModel):
        lr: lp.Schedule
        decay: lp.Schedule | None = lp.constant(0.1)

    config = Config(lr=TEXT)
    assert config.lr == Config(lr=S).lr == Config(lr=S.to_dict()).lr == S
    assert json.loads(config.model_dump_json()) == {"lr": TEXT, "decay": "constant(0.1)"}
    assert Config.model_validate_json(config.model_dump_json()) == config
    assert Config(**config.model_dump()) == config
    assert Config.model_json_schema()["properties"]["lr"]["type"] == "string"
    with pytest.raises(pydantic.ValidationError, match="Did you mean 'cosine'"):
        Config(lr="cosin(1)")


@dataclass
class Training:
    lr: lp.Schedule = S


@dataclass
class TrainingOrText:
    lr: lp.Schedule | str = S


def test_omegaconf():
    from omegaconf import OmegaConf

    config = OmegaConf.structured(Training)
    assert OmegaConf.to_object(config) == Training(S)
    assert OmegaConf.to_yaml(config) == f"lr:\n  text: {TEXT}\n"
    changed = OmegaConf.merge(config, OmegaConf.from_dotlist(["lr.text=linear(1, total=2h)"]))
    assert OmegaConf.to_object(changed).lr == lp.linear(1, total="2h")

    for text in (OmegaConf.create("lr: linear(1)"), OmegaConf.from_dotlist(["lr=linear(1)"])):
        assert lp.as_schedule(OmegaConf.merge(TrainingOrText, text).lr) == lp.linear(1)
    assert OmegaConf.to_object(OmegaConf.structured(TrainingOrText)).lr == S

    nested = lp.chain(S, lp.multistep(1, milestones=[2, "5%"], total=100))
    loose = OmegaConf.create({"object": S, "text": TEXT, "data": nested.to_dict()})
    assert [lp.as_schedule(value) for value in loose.values()] == [S, S, nested]


def test_lightning_cli_and_its_checkpoint(tmp_path, monkeypatch, capsys):
    import torch
    from lightning.pytorch import LightningModule, Trainer
    from lightning.pytorch.cli import LightningCLI

    class Model(LightningModule):
        def __init__(self, lr: lp.Schedule, decay: lp.Schedule = S):
            super().__init__()
            self.save_hyperparameters()
            self.lr, self.decay = lr, decay
            self.layer = torch.nn.Linear(1, 1)

        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.ones(1, 1))

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.lr(0))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    trainer = {"max_steps": 1, "enable_progress_bar": False, "accelerator": "cpu"}
    LightningCLI(Model, args=["fit", "--model.lr", "linear(1, total=9)"], trainer_defaults=trainer)
    (saved,) = tmp_path.rglob("config.yaml")
    assert yaml.safe_load(saved.read_text())["model"] == {"lr": "linear(1, total=9)", "decay": TEXT}
    (checkpoint,) = tmp_path.rglob("*.ckpt")
    again = Model.load_from_checkpoint(checkpoint, weights_only=True)
    assert (again.lr, again.decay) == (lp.linear(1, total=9), S)

    # With no CLI the hyperparameter is the schedule itself, in the logger and in the checkpoint.
    plain = Trainer(**trainer)
    plain.fit(Model(S))
    plain.save_checkpoint("plain.ckpt")
    assert Model.load_from_checkpoint("plain.ckpt", weights_only=True).hparams.lr == S

    with pytest.raises(SystemExit):
        LightningCLI(Model, args=["fit", "--model.lr", "cosin(1)"])
    assert "Did you mean 'cosine'" in capsys.readouterr().err


@pytest.mark.parametrize("imports", ["lrplan, torch", "torch, lrplan"])
def test_weights_only_in_a_new_process(imports, tmp_path):
    import torch

    s = (
        lp.chain(S, lp.interpolate([0, 10**12], [1, 0]))
        .cooldown(at=9, over=9)
        .extend(at=9, total=99)
    )
    torch.save({"hyper_parameters": {"lr": s}}, tmp_path / "a.pt")
    code = (
        f"import {imports}; print(torch.load('a.pt', weights_only=True)['hyper_parameters']['lr'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == f"{s}\n", done.stderr


def test_a_pickle_from_the_first_release_loads_under_weights_only():
    import io

    from torch._weights_only_unpickler import load

    sample = json.loads((Path(__file__).parents[1] / "formats" / "pickles-v1.json").read_text())[1]
    assert load(io.BytesIO(base64.b64decode(sample["pickle"]))) == lp.parse(sample["text"])


def test_help_explains_units_and_the_warmup():
    text = pydoc.render_doc(lp.cosine)
    for words in ("-> 'Schedule'", '"5ep"', '"2h"', "warmup_from=0", "most other libraries"):
        assert words in text


def test_an_editor_sees_schedules():
    import jedi

    project = jedi.Project(".", added_sys_path=[str(Path(lp.__file__).parents[1])])
    source = "import lrplan as lp\ns = lp.cosine(1).bind(steps=9).extend(at=1, total=20)\ns"
    script = jedi.Script(source, project=project, environment=jedi.InterpreterEnvironment())
    assert [name.name for name in script.infer(3, 1)] == ["Schedule"]
    (signature,) = script.get_signatures(2, 14)
    assert "warmup_from" in [parameter.name for parameter in signature.params]
