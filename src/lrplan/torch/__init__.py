"""lrplan for PyTorch, and for Accelerate."""

from lrplan.core.extras import require

require("torch", extra="torch")

from lrplan.torch.convert import from_scheduler  # noqa: E402
from lrplan.torch.range_test import find_lr  # noqa: E402
from lrplan.torch.scheduler import Scheduler  # noqa: E402
from lrplan.torch.tuner import tune  # noqa: E402

__all__ = ["Scheduler", "find_lr", "from_scheduler", "tune"]
