"""Readers of training logs. Every format gives the same plain record, a `Log`."""

from lrplan.logs.reading import read, read_runs
from lrplan.logs.record import Log, Series

__all__ = ["Log", "Series", "read", "read_runs"]
