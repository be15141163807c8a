"""Reads a schedule's text and dict forms. Both can call only what the core's registry holds."""

import lrplan.families  # noqa: F401 (fills the registry)
