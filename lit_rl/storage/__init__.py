"""What a run keeps on disk: its folder, metrics and checkpoints, and what they may name."""

FORMAT_VERSION = 3
"""Of summary.json too, whose readers should not have to import torch."""
