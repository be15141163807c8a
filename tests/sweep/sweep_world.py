"""Made-up sweeps with known best settings. The formula is not the one that is fitted."""

from dataclasses import dataclass
from itertools import product

import numpy as np

SIZES = (50_000_000, 100_000_000, 200_000_000)
LENGTHS = (2**31, 2**32, 2**33)
BATCHES = tuple(2**power for power in range(16, 21))
PEAKS = tuple(2.5e-4 * 2**doublings for doublings in range(7))


@dataclass(frozen=True)
class World:
    by_size: float = -0.5
    by_length: float = -0.1
    by_batch: float = 0.45
    cliff: float = np.inf  # at 100M parameters
    cliff_by_size: float = -0.9

    def best_batch(self, tokens):
        return 2**18 * (tokens / 2**32) ** 0.5

    def best_peak(self, params, tokens, batch):
        by_run = (tokens / 2**32) ** self.by_length * (batch / 2**18) ** self.by_batch
        return 2e-3 * (params / 1e8) ** self.by_size * by_run

    def cliff_at(self, params):
        return self.cliff * (params / 1e8) ** self.cliff_by_size

    def loss(self, params, tokens, batch, peak):
        if peak > self.cliff_at(params):
            return np.nan
        floor = 1.1 + ((3.3e8 / params) ** 0.55 + (8e9 / tokens) ** 0.45) ** 0.37
        off = np.log(peak / self.best_peak(params, tokens, batch))
        from_peak = 0.05 * (np.exp(off / 2) - 1 - off / 2)
        return floor * (
            1 + from_peak + 0.008 * (np.cosh(np.log(batch / self.best_batch(tokens))) - 1)
        )

    def run(self, params, tokens, batch, peak, noise=0.0):
        loss = float(self.loss(params, tokens, batch, peak) * (1 + noise))
        return {
            "params": params,
            "tokens": tokens,
            "batch_tokens": batch,
            "peak": peak,
            "loss": loss,
        }

    def grid(self, sizes=SIZES, lengths=LENGTHS, batches=BATCHES, peaks=PEAKS):
        random = np.random.default_rng(0)
        settings = product(sizes, lengths, batches, peaks)
        return [self.run(*setting, noise=random.normal(0, 7e-4)) for setting in settings]

    def regret(self, advice):
        """In parts per thousand."""
        params, tokens = advice.params, advice.tokens
        batch = self.best_batch(tokens)
        best = self.loss(params, tokens, batch, self.best_peak(params, tokens, batch))
        return 1000 * (self.loss(params, tokens, advice.batch_tokens, advice.peak) / best - 1)
