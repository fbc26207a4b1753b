"""The run folder, and the commands that work on it."""
