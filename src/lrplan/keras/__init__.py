"""lrplan for Keras 3, on TensorFlow, JAX and torch."""

from lrplan.core.extras import require

require("keras", extra="keras")

from lrplan.keras.from_fit import FromFit  # noqa: E402
from lrplan.keras.optimizer_rate import Schedule  # noqa: E402

__all__ = ["FromFit", "Schedule"]
