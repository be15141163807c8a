"""What changes as a run goes on, free of any framework: the clock, resume rules, the plateau."""
