"""Did a run use the rates that it was meant to?"""

from lrplan.analysis.checking.causes import Cause
from lrplan.analysis.checking.checker import check
from lrplan.analysis.checking.doubts import CannotTell
from lrplan.analysis.checking.verdict import Verdict

__all__ = ["CannotTell", "Cause", "Verdict", "check"]
