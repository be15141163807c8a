"""Sequential Monte Carlo."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lrplan.lab.tuning.loss_model import Array

_PARTICLES, _STAGES, _MOVES = 300, 40, 2


def posterior_draws(log_likelihood: Callable[[Array], Array], size: int) -> Array:
    """A row for each draw, under a standard normal prior. The likelihood is tempered in."""
    random = np.random.default_rng(0)
    particles = random.standard_normal((_PARTICLES, size), np.float32)
    fit = log_likelihood(particles)
    powers = np.linspace(0, 1, _STAGES + 1) ** 2
    for power, added in zip(powers[1:], np.diff(powers), strict=True):
        weights = np.cumsum(np.exp(added * (fit - fit.max())))
        survivors = np.searchsorted(
            weights / weights[-1], (np.arange(_PARTICLES) + 0.5) / _PARTICLES
        )
        particles, fit = particles[survivors], fit[survivors]
        for _ in range(_MOVES):  # Metropolis steps, along the differences between particles
            direction = random.permutation(particles) - random.permutation(particles)
            moved = (
                particles
                + 0.3 * direction
                + 0.03 * random.standard_normal(particles.shape, np.float32)
            )
            moved_fit = log_likelihood(moved)
            prior_gain = (particles**2 - moved**2).sum(axis=1) / 2
            taken = -random.exponential(size=_PARTICLES) < power * (moved_fit - fit) + prior_gain
            particles[taken], fit[taken] = moved[taken], moved_fit[taken]
    return particles
