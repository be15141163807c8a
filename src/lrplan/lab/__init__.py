"""Small real training runs, for trying schedules out."""

from lrplan.lab.comparison import Result, compare, standard_schedules
from lrplan.lab.loop import train
from lrplan.lab.tasks import Outcome, Task

__all__ = ["Outcome", "Result", "Task", "compare", "standard_schedules", "train"]
