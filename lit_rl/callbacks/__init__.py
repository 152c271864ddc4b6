"""What happens around training: progress, saving, interrupts and video."""
