"""Readers of training logs. Every format gives the same plain record, a `Log`."""

from lrplan.logs.reading import read
from lrplan.logs.record import Log, Series

__all__ = ["Log", "Series", "read"]
