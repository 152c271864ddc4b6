"""Joins a run to a Trainer: its hooks, loggers, checkpoints and progress bar."""
