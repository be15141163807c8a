"""Schedules from files: lrplan's own forms, and the configs of other tools.

`syntax` turns a file into a `Config`, running nothing. A module in `formats` recognises its tool's
settings and says what curve they describe, quirks included. `arcs` turns that curve into the
shortest exact schedule.
"""

from lrplan.importers.imported import Imported
from lrplan.importers.loading import ImportNote, convert, load, read

__all__ = ["ImportNote", "Imported", "convert", "load", "read"]
