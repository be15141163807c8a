"""The parameter groups: the scale of each, and the one place where their settings are written."""
