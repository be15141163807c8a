"""Any mix of updates, skips, stray calls, outside writes, added groups, saves and loads.

The model is two things: the updates made, and each group's ratio to the schedule.
"""

import pytest
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from sgd_run import Run

import lrplan as lp

S = lp.restarts(1e-3, warmup=4, period=9, growth=2, end="10%")


class Training(RuleBasedStateMachine):
    @initialize(tensor=st.booleans())
    def start(self, tensor):
        self.tensor, self.made, self.scales, self.checkpoints = tensor, 0, [1.0], []
        self.run = Run(S, tensor=tensor)
        self.early_calls = 0

    @rule(calls=st.integers(1, 3), between=st.sampled_from([None, "save", "halve"]))
    def update(self, calls, between):
        assert self.run.update() == pytest.approx([S(self.made) * scale for scale in self.scales])
        self.made += 1
        if between == "save":
            self.save()
        if between == "halve":
            self.write(0, 0.5)
        for _ in range(calls):
            self.run.scheduler.step()

    @precondition(
        lambda self: self.made or not self.early_calls
    )  # a second one would be asked about
    @rule()
    def stray_call(self):
        self.early_calls += 1
        self.run.scheduler.step()

    @precondition(lambda self: self.made or not self.early_calls)
    @rule()
    def overflow(self):
        scaler = torch.amp.GradScaler("cpu")
        scaler.scale(self.run.model[0].sum() * torch.inf).backward()
        scaler.step(self.run.optimizer)
        self.run.optimizer.zero_grad()
        self.stray_call()

    @rule(index=st.integers(0, 9), factor=st.sampled_from([0.5, 0.9, 0.0]))
    def write(self, index, factor):
        index %= len(self.scales)
        self.run.optimizer.param_groups[index]["lr"] *= factor
        self.scales = [s * factor if i == index else s for i, s in enumerate(self.scales)]

    @rule(share=st.sampled_from([0.1, 0.01]))
    def add_group(self, share):
        rate = share * S(self.made)
        self.run.optimizer.add_param_group(self.run.new_group(lr=rate))
        self.scales = [*self.scales, share]

    @rule()
    def save(self):
        self.checkpoints.append((self.run.save(), self.made, self.scales))

    @precondition(lambda self: self.checkpoints)
    @rule(data=st.data(), order=st.sampled_from(["BOS", "BSO", "OBS", "BS", "BO", "OB"]))
    def resume(self, data, order):
        saved, self.made, self.scales = data.draw(st.sampled_from(self.checkpoints))
        self.run = Run(None, [1e-3] * len(self.scales), self.tensor).resume(saved, order, S)
        self.early_calls = 0

    @precondition(
        lambda self: self.checkpoints and len(self.checkpoints[-1][2]) == len(self.scales)
    )
    @rule(order=st.sampled_from(["OS", "SO", "O"]))
    def roll_back(self, order):
        saved, self.made, self.scales = self.checkpoints[-1]
        self.run.resume(saved, order)
        self.early_calls = 0

    @rule()
    def take_over(self):
        self.run.resume(None, "B", S)
        self.early_calls = 0


TestTraining = Training.TestCase
TestTraining.settings = settings(max_examples=100, stateful_step_count=40, phases=[Phase.generate])
