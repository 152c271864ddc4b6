"""Pure tensor maths: targets, losses and densities."""
