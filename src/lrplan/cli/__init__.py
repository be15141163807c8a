"""The command line: the only layer that joins files, analysis and output."""
