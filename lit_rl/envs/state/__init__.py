"""What outlives a reset in an environment and its wrappers, and commands that change it."""
