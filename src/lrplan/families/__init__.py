"""The public calls that build schedules. Each is a few lines of phases over the core's engine."""
