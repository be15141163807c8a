"""lrplan for PyTorch, and for Accelerate."""

from lrplan.core.extras import require

require("torch", extra="torch")

from lrplan.torch.convert import from_scheduler  # noqa: E402
from lrplan.torch.scheduler import Scheduler  # noqa: E402

__all__ = ["Scheduler", "from_scheduler"]
