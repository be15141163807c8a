"""lrplan for PyTorch, and for Accelerate."""

from lrplan.core.extras import require

require("torch", extra="torch")

from lrplan.torch.scheduler import Scheduler  # noqa: E402

__all__ = ["Scheduler"]
