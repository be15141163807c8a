"""Any mix of updates, skips, repeats, saves, loads and added groups keeps the promise."""

import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from sgd_run import Run

import lrplan as lp

S = lp.restarts(1e-3, warmup=4, period=9, growth=2, end="10%")


class Training(RuleBasedStateMachine):
    @initialize(tensor=st.booleans())
    def start(self, tensor):
        self.tensor, self.rates, self.made, self.checkpoints = tensor, [1e-3], 0, []
        self.run = Run(S, tensor=tensor)

    @rule(calls=st.integers(1, 4), save_early=st.booleans())
    def update(self, calls, save_early):
        assert self.run.update() == pytest.approx([S(self.made) * r / 1e-3 for r in self.rates])
        self.made += 1
        if save_early:
            self.save()
        for _ in range(calls):
            self.run.scheduler.step()

    @rule()
    def overflow(self):
        scaler = torch.amp.GradScaler("cpu")
        scaler.scale(self.run.model[0].sum() * torch.inf).backward()
        scaler.step(self.run.optimizer)
        self.run.optimizer.zero_grad()
        self.run.scheduler.step()

    @rule(rate=st.sampled_from([1e-3, 1e-4, 5e-3]))
    def add_group(self, rate):
        self.run.optimizer.add_param_group(self.run.new_group(lr=rate))
        self.rates = [*self.rates, rate]

    @rule()
    def save(self):
        self.checkpoints.append((self.run.save(), self.made, self.rates))

    @precondition(lambda self: self.checkpoints)
    @rule(data=st.data(), order=st.sampled_from(["BOS", "BSO", "OBS", "BS", "BO", "OB"]))
    def resume(self, data, order):
        saved, self.made, self.rates = data.draw(st.sampled_from(self.checkpoints))
        self.run = Run(None, self.rates, self.tensor).resume(saved, order, S)

    @precondition(lambda self: self.checkpoints and self.checkpoints[-1][2] == self.rates)
    @rule(order=st.sampled_from(["OS", "SO", "O", "S"]))
    def roll_back(self, order):
        saved, self.made, _ = self.checkpoints[-1]
        self.run.resume(saved, order)


TestTraining = Training.TestCase
TestTraining.settings = settings(max_examples=120, stateful_step_count=40)
