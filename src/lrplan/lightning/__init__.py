"""lrplan for Lightning."""

from lrplan.core.extras import require

require("torch", extra="lightning")

from lrplan.lightning.configuration import configure  # noqa: E402

__all__ = ["configure"]
