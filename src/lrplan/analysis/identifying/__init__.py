"""Which schedule did a run follow?"""

from lrplan.analysis.identifying.identified import Identified
from lrplan.analysis.identifying.identifier import identify

__all__ = ["Identified", "identify"]
