"""A transformers Trainer whose rates can be read from its updates.

Every gradient of the model is -1, so under SGD each parameter moves by exactly its rate.
"""

from itertools import pairwise

import pytest
import torch
import transformers as hf

TOKENS = 4  # in each sample


class Line(torch.nn.Module):
    """Its weight and its bias fall into the trainer's two groups."""

    main_input_name = "input_ids"

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(1, 1, dtype=torch.float64)
        torch.nn.init.zeros_(self.linear.weight)
        torch.nn.init.zeros_(self.linear.bias)

    def forward(self, input_ids, labels=None, attention_mask=None):
        output = self.linear(torch.ones(len(input_ids), 1, dtype=self.linear.weight.dtype))
        return {"loss": -output.mean(), "logits": output}


class Moves(hf.TrainerCallback):
    """Records how far each update moves each parameter. There is one record for each run."""

    def __init__(self, read=None):
        self.runs = []
        self.read = read or (
            lambda model, _: {n: p.sum().item() for n, p in model.named_parameters()}
        )

    def on_train_begin(self, *_, model, optimizer, **__):
        self.runs.append([self.read(model, optimizer)])

    def on_step_end(self, *_, model, optimizer, **__):
        self.runs[-1].append(self.read(model, optimizer))

    def of(self, name="linear.weight", run=-1):
        return [after[name] - before[name] for before, after in pairwise(self.runs[run])]


def samples(count):
    return [{"input_ids": [1] * TOKENS, "labels": 0}] * count


def quiet_arguments(folder, kind=hf.TrainingArguments, **arguments):
    defaults = {
        "per_device_train_batch_size": 1,
        "num_train_epochs": 1,
        "optim": "sgd",
        "max_grad_norm": 0,
        "logging_steps": 1,
        "save_strategy": "steps" if "save_steps" in arguments else "no",
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": [],
    }
    return kind(str(folder), **{**defaults, **arguments})


def make_trainer(folder, *, kind=hf.Trainer, data=None, trainer=None, moves=None, **arguments):
    """Ten updates, unless told otherwise. `trainer` holds further arguments for the Trainer."""
    moves, extra = moves or Moves(), dict(trainer or {})
    if "model_init" not in extra:
        extra.setdefault("model", Line())
    extra.setdefault("eval_dataset", samples(2))
    extra["callbacks"] = [*extra.get("callbacks", ()), moves]
    data = samples(10) if data is None else data
    return kind(args=quiet_arguments(folder, **arguments), train_dataset=data, **extra), moves


def falling(peak, total, start=0, stop=None, tolerance=1e-9):
    """The rates of a straight line from `peak` to 0, worked without lrplan."""
    rates = [peak * (1 - t / total) for t in range(total)]
    return pytest.approx(rates[start:stop], abs=tolerance)


def logged_rates(trainer):
    return [row["learning_rate"] for row in trainer.state.log_history if "learning_rate" in row]
