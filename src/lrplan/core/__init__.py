"""The schedule and its engine. Importing this loads the standard library only."""
