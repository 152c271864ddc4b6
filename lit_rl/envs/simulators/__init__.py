"""Simulators that step many environments as torch tensors."""
