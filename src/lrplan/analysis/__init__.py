"""What a schedule implies, and whether a run followed it. Arrays in, results out."""
