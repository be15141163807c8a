"""What is believed of a sweep before its runs are seen.

Each prior has heavy tails, so runs that clearly disagree overrule it.
"""

from __future__ import annotations

from math import log

from lrplan.forecast.sweep.surface import TYPICAL_STEEPNESS, Surface

# A round value from theory or custom, and how far one sweep may be expected to differ from another.
_TEXTBOOK = Surface(
    level=(0.0, 0.5),
    peak=(0.0, 1.5),
    batch=(0.0, 1.0),
    peak_by_size=(-0.5, 0.08),  # one over the width
    peak_by_length=(0.1, 0.06),  # down a little at a fixed batch, and up as the batch grows
    batch_by_size=(0.0, 0.06),
    batch_by_length=(0.5, 0.06),
    coupling=(0.0, 0.6),  # the square-root rule
    steepness=(log(TYPICAL_STEEPNESS), 0.8),
    steepness_by_length=(0.0, 0.1),
    peak_skew=(0.3, 0.5),
    batch_steepness=(0.0, 0.5),
    batch_skew=(0.0, 0.4),
    floor_slope=(log(0.1), 0.4),
    floor_balance=(0.0, 0.3),
    floor_by_size=(log(0.5), 0.15),
    floor_by_length=(log(0.5), 0.15),
    floor_power=(log(0.1), 0.15),
    noise=(log(0.001), 0.5),
    wall_noise=(log(0.25), 0.1),
)
TEXTBOOK = Surface(*(value for value, _ in _TEXTBOOK))
SPREAD = Surface(*(spread for _, spread in _TEXTBOOK))

# How far one cell's loss, peak and batch stray from the power laws.
CELL_SPREAD = (0.001, 0.15, 0.15)
# The same with what neighbouring cells share. It applies to a sweep whose laws look usual: whose
# floor's power, and powers of the peak and of the batch, are within `UNUSUAL` of the prior's.
SHARED_SPREAD = (0.006, 0.25, 0.25)
UNUSUAL = (1.1, 0.17, 0.17)
# The spread of the floor's power until then, so that an unusual floor can show itself.
OPEN_FLOOR_POWER = 0.8
# How far the three wander for each factor of e beyond the sweep, as power laws bend.
DRIFT = (0.005, 0.08, 0.08)
# How far from the best peak and batch a run is that its owner calls tuned.
TUNED_SPREAD = (0.35, 0.7)

# Pooled from the textbook and three public sweeps, by `benchmarks/scaling_accuracy.py --priors`.
PUBLIC = Surface(
    level=0.0,
    peak=0.0,
    batch=0.0,
    peak_by_size=-0.56,
    peak_by_length=0.12,
    batch_by_size=-0.01,
    batch_by_length=0.51,
    coupling=0.53,
    steepness=-5.24,
    steepness_by_length=-0.08,
    peak_skew=0.24,
    batch_steepness=-0.25,
    batch_skew=0.19,
    floor_slope=-2.27,
    floor_balance=0.05,
    floor_by_size=-0.64,
    floor_by_length=-0.72,
    floor_power=-2.03,
    noise=-7.07,
    wall_noise=-1.94,
)
