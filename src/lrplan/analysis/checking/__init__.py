"""Did a run use the rates that it was meant to?"""

from lrplan.analysis.checking.causes import Cause
from lrplan.analysis.checking.groups import check_groups
from lrplan.analysis.checking.verdict import Verdict, check

__all__ = ["Cause", "Verdict", "check", "check_groups"]
