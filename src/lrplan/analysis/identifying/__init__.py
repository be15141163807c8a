"""Which schedule did a run follow?"""

from lrplan.analysis.identifying.search import Identified, identify

__all__ = ["Identified", "identify"]
