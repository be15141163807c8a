"""Real training runs, to find a peak and to try schedules out."""

from lrplan.lab.comparison import compare, standard_schedules
from lrplan.lab.finding import RangeTest, find
from lrplan.lab.loop import train
from lrplan.lab.ranking import Comparison, Result
from lrplan.lab.tasks import Outcome, Task
from lrplan.lab.tuning import Tuning, tune

__all__ = [
    "Comparison",
    "Outcome",
    "RangeTest",
    "Result",
    "Task",
    "Tuning",
    "compare",
    "find",
    "standard_schedules",
    "train",
    "tune",
]
