"""A tiny SGD run in which each weight moves by exactly its group's rate."""

import io

import torch

from lrplan.torch import Scheduler


def roundtrip(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


class Run:
    def __init__(self, schedule, rates=(1e-3,), tensor=False, kind=torch.optim.SGD, **options):
        self.model = torch.nn.ParameterList()
        rates = [torch.tensor(rate, dtype=torch.float64) if tensor else rate for rate in rates]
        self.optimizer = kind([self.new_group(lr=rate) for rate in rates], lr=rates[0])
        self.scheduler = (
            None if schedule is None else Scheduler(self.optimizer, schedule, **options)
        )

    def new_group(self, **settings):
        self.model.append(torch.zeros(1, dtype=torch.float64))
        return {"params": [self.model[-1]], **settings}

    def update(self, keep_gradient=False):
        """One optimizer step. Returns the rate that each group really used."""
        for weight in self.model:
            weight.data.zero_()
            if not keep_gradient:
                weight.grad = -torch.ones_like(weight)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return [weight.item() for weight in self.model]

    def train(self, steps):
        used = []
        for _ in range(steps):
            used.append(self.update()[0])
            self.scheduler.step()
        return used

    def save(self):
        return roundtrip({"O": self.optimizer.state_dict(), "S": self.scheduler.state_dict()})

    def resume(self, saved, order, schedule=None, **options):
        """B builds the scheduler, O loads the optimizer, S loads the scheduler."""
        for action in order:
            if action == "B":
                self.scheduler = Scheduler(self.optimizer, schedule, **options)
            else:
                (self.optimizer if action == "O" else self.scheduler).load_state_dict(saved[action])
        return self
