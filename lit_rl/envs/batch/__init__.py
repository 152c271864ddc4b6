"""Environments that step together, in this process, in workers or as one vector."""
