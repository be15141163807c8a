"""Watches the optimizers: their updates move the clock, and their checkpoints carry it."""
