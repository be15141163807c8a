"""The public calls that build schedules. Each is a few lines of phases over the core's engine."""

# Importing a family puts it in the registry that text and dict forms are read from.
from lrplan.families import annealed, cycles, endless, phases, recipes

__all__ = ["annealed", "cycles", "endless", "phases", "recipes"]
